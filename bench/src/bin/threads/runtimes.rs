//! The sides that have blocking calls, each in its best configuration.
#![allow(unsafe_code)]

use std::time::Duration;

use crate::blocking::{self, Locks, Threads};
use crate::workload::Workload;

/// Implements [`Threads`] on a module that has `std::thread`'s names.
macro_rules! threads {
    ($name:ident, $($module:ident)::+, $spawn:expr $(, $more:item)?) => {
        pub struct $name;

        impl Threads for $name {
            type Handle = $($module)::+::JoinHandle<u64>;

            fn spawn(f: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle {
                $spawn(f)
            }

            fn join(handle: Self::Handle) -> u64 {
                handle.join().expect("no workload panics")
            }

            fn yield_now() {
                $($module)::+::yield_now();
            }

            fn sleep(duration: Duration) {
                $($module)::+::sleep(duration);
            }

            $($more)?
        }
    };
}

/// Implements [`Locks`] on a module's mutex and condition variable, given how it locks and waits.
macro_rules! locks {
    ($name:ident, $($module:ident)::+, $unwrap:expr, $wait:expr) => {
        #[derive(Default)]
        pub struct $name($($module)::+::Mutex<u64>, $($module)::+::Condvar);

        impl Locks for $name {
            type Guard<'a> = $($module)::+::MutexGuard<'a, u64>;

            fn lock(&self) -> Self::Guard<'_> {
                $unwrap(self.0.lock())
            }

            fn wait<'a>(&'a self, guard: Self::Guard<'a>) -> Self::Guard<'a> {
                let wait: fn(&'a $($module)::+::Condvar, Self::Guard<'a>) -> Self::Guard<'a> = $wait;
                wait(&self.1, guard)
            }

            fn notify_one(&self) {
                self.1.notify_one();
            }

            fn notify_all(&self) {
                self.1.notify_all();
            }
        }
    };
}

fn spawn_coroutine(f: impl FnOnce() -> u64 + Send + 'static) -> may::coroutine::JoinHandle<u64> {
    // SAFETY: the workloads use no thread-local, and fit their stacks.
    unsafe { may::coroutine::spawn(f) }
}

threads!(OsThreads, std::thread, std::thread::spawn);
threads!(Coroutines, may::coroutine, spawn_coroutine);
threads!(
    Ults,
    roving,
    roving::spawn,
    fn spawn_on(worker: usize, f: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle {
        roving::spawn_on(worker, f)
    }
);

locks!(StdLocks, std::sync, Result::unwrap, |condvar, guard| condvar.wait(guard).unwrap());
locks!(MayLocks, may::sync, Result::unwrap, |condvar, guard| condvar.wait(guard).unwrap());
locks!(ParkingLotLocks, parking_lot, std::convert::identity, |condvar, mut guard| (condvar.wait(&mut guard), guard).1);
locks!(RovingLocks, roving::sync, std::convert::identity, |condvar, mut guard| (condvar.wait(&mut guard), guard).1);

/// Default settings, but for the number of workers.
pub fn on_roving(workload: Workload) -> f64 {
    let _runtime = roving::Runtime::builder().workers(workload.workers()).start().expect("the runtime starts");
    blocking::measure::<Ults, RovingLocks>(workload)
}

/// From inside a coroutine, and with a pool of stacks as large as any workload needs.
pub fn on_may(workload: Workload) -> f64 {
    let stacks = if matches!(workload, Workload::ForkJoin { .. } | Workload::ParkedCost(_)) { 12_000 } else { 1000 };
    may::config().set_workers(workload.workers()).set_pool_capacity(stacks);
    let measure = move || blocking::measure::<Coroutines, MayLocks>(workload).to_bits();
    f64::from_bits(Coroutines::join(spawn_coroutine(measure)))
}
