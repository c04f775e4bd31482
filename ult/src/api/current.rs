//! What the calling ULT can do to itself, and ask about itself. All of it works on an OS thread too.
#![allow(unsafe_code)]

use std::task::Poll;
use std::time::{Duration, Instant};

use roving_pthread::shim::{self, deadline_after};
use roving_sync::wait::{WaitClass, WaitKind, block_on};

use super::os_threads;
use crate::task::StackKind;
use crate::worker::Worker;

static SLEEPING: WaitKind = WaitKind::plain("sleep", WaitClass::Idle);

/// Lets the worker's other ULTs run. An OS thread offers its CPU to other threads.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::{spawn_local, yield_now};
/// let other = spawn_local(|| ());
/// yield_now();
/// assert!(other.is_finished());
/// ```
#[inline(never)]
pub fn yield_now() {
    match Worker::suspendable() {
        // SAFETY: the worker is ours, and its ULT may suspend.
        Some(worker) => _ = unsafe { worker.yield_running(false) },
        None => shim::thread::yield_now(),
    }
    if shim::USER_MODEL
        && let Some(worker) = Worker::suspendable()
    {
        // The caller may be spinning until a neighbour's timer fires or another worker acts. Neither happens by itself.
        if let Some(deadline) = worker.next_deadline() {
            roving_pthread::sleep_until(deadline);
            worker.next_deadline();
        }
        shim::thread::yield_now();
    }
}

/// Waits for at least `duration`, using no CPU.
///
/// ```
/// # use roving_ult::sleep;
/// # use std::time::{Duration, Instant};
/// let start = Instant::now();
/// sleep(Duration::from_millis(2));
/// assert!(start.elapsed() >= Duration::from_millis(2));
/// ```
pub fn sleep(duration: Duration) {
    sleep_by(deadline_after(duration));
}

/// Waits until `deadline` at the earliest, using no CPU.
pub fn sleep_until(deadline: Instant) {
    sleep_by(Some(deadline));
}

fn sleep_by(deadline: Option<Instant>) {
    let mut waited = false;
    block_on(&SLEEPING.with([0; 3]), deadline, |_| {
        waited |= !shim::has_passed(deadline);
        Poll::<()>::Pending
    });
    // A loop of very short sleeps must still let the others run.
    if !waited && is_ult() {
        yield_now();
    }
}

/// Whether the caller is a ULT.
#[inline]
pub fn is_ult() -> bool {
    Worker::current().is_some()
}

/// Whether the caller is the very ULT that started the runtime, or on the `pthread` backend, that OS thread.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::{is_primary, spawn_local};
/// assert!(is_primary());
/// assert!(!spawn_local(is_primary).join().unwrap());
/// ```
pub fn is_primary() -> bool {
    match Worker::current() {
        Some(worker) => worker.remote().number == 0 && worker.running().stack_kind.get() == StackKind::OsStack,
        None => roving_pthread::is_thread_main() && os_threads::PUBLISHED.get().is_some(),
    }
}

/// The number of the worker that runs the caller, or `None` on any other OS thread.
#[inline]
pub fn current_worker() -> Option<usize> {
    Worker::current().map(|worker| worker.remote().number)
}

/// The name of the calling ULT, or else OS thread.
#[inline(never)]
pub fn current_name() -> Option<String> {
    match Worker::current() {
        Some(worker) => worker.running().name(),
        None => shim::thread::current().name().map(String::from),
    }
}
