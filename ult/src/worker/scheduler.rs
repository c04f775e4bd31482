//! Starting a runtime of workers, and shutting it down.

use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use roving_pthread::lock;
use roving_pthread::shim::{self, thread};
use roving_sync::wait::host::Host;

use super::life::{Parts, pinned_unit};
use super::shared::{Config, PUBLISHED, Shared};
use super::{Worker, thread_end};
use crate::stack::bounds::Stack;
use crate::task::{Runnable, StackKind, Ult, UltRef};

/// Stackless units run on the stack of worker 0's scheduler too.
const SCHEDULER_STACK_SIZE: usize = 1 << 20;
/// How long shutdown waits when the primary ULT is panicking, and so may never do what the others wait for.
const PANIC_GRACE: Duration = Duration::from_secs(1);

static SHUTDOWN_HOOK: Mutex<Option<fn()>> = Mutex::new(None);

/// Sets what the primary ULT calls once its runtime has drained, while the workers still run raw units.
pub fn set_shutdown_hook(hook: Option<fn()>) {
    *lock(&SHUTDOWN_HOOK) = hook;
}

/// Running workers. The thread that starts them is worker 0, and what it was running is now the primary ULT.
///
/// Dropping it waits for every other ULT to finish, and ends the workers. Only the primary ULT may do that.
pub struct Scheduler {
    shared: Arc<Shared>,
    threads: Vec<thread::JoinHandle<()>>,
    worker: NonNull<Worker>,
    primary: UltRef,
    /// The primary ULT, and worker 0's scheduler, which runs as a coroutine. Both end only with the worker.
    own_units: Vec<Runnable>,
}

impl Scheduler {
    /// Starts the workers.
    pub fn start(config: Config) -> io::Result<Self> {
        let refuse = |cause: String| io::Error::new(io::ErrorKind::InvalidInput, cause);
        if Worker::current().is_some() {
            return Err(refuse("this thread already runs ULTs: use the runtime that it has".to_owned()));
        }
        if !(1..=Self::MAX_WORKERS).contains(&config.workers) {
            return Err(refuse(format!("{} workers: there must be 1 to {}", config.workers, Self::MAX_WORKERS)));
        }
        config
            .switch
            .probe()
            .map_err(|cause| refuse(format!("the switch {:?} is unusable: {cause}", config.switch)))?;

        let (shared, deques) = Shared::new(&config);
        let size = shared.stack_size_for(Some(SCHEDULER_STACK_SIZE));
        shared.stacks.promise(size, 1)?;
        let mut members = shared.members.iter().zip(deques);
        let (remote, deque) = members.next().expect("there is a worker");
        let (worker, (primary, running)) = Parts::new(&shared, remote, deque)?.install();
        primary.set_name(Some("main".into()));
        thread_end::watch();
        let mut scheduler =
            Self { shared: shared.clone(), threads: Vec::new(), worker, primary, own_units: vec![running] };

        let (_, unit) = pinned_unit(remote, schedule_for_ever, StackKind::Pooled, Stack { bottom: 0, size })?;
        // SAFETY: the worker is this thread's, and lives as long as `scheduler`.
        let worker = unsafe { worker.as_ref() };
        // This counts one resident, which stands for the primary ULT.
        worker.start_on_promised_stack(&unit);
        worker.switch.set_scheduler(&unit);
        scheduler.own_units.push(unit);

        for (remote, deque) in members {
            scheduler.threads.push(Parts::new(&shared, remote, deque)?.spawn(|| ())?);
        }
        Ok(scheduler)
    }

    /// The most workers that a runtime can start with.
    pub const MAX_WORKERS: usize = 1 << 14;

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// Whether dropping it here would shut it down. Otherwise it would keep running.
    pub fn can_stop(&self) -> bool {
        Worker::suspendable().is_some_and(|worker| {
            // A wait that has called the program back goes on using the primary ULT afterwards.
            let is_waiting = worker.current.host.is_first_ult_waiting() || self.primary.is_inside_wait();
            ptr::eq::<Ult>(worker.running(), &*self.primary) && !is_waiting
        })
    }

    /// Whether dropping it here would abandon its ULTs at once. The caller must then not wait for anything before.
    pub fn must_abandon(&self) -> bool {
        thread_end::is_too_late_to_resume()
    }

    /// Gives a neighbour that is unwinding time to finish. Until then, the caller cannot tell whether it is panicking too.
    pub fn await_neighbours_panic(&self) {
        let end = shim::now() + PANIC_GRACE;
        while std::thread::panicking() && !crate::ext::is_unwinding() && shim::now() < end {
            crate::sleep(Duration::from_millis(1));
        }
    }

    /// Waits until every other ULT has finished, or says why it cannot. Foreign threads can spawn none afterwards.
    fn drain(&self) -> Result<(), &'static str> {
        if self.must_abandon() {
            return Err("the runtime is dropped by a thread-local's destructor");
        }
        // A destructor may spawn, so these go first.
        self.primary.locals.clear();
        // Panics are counted per OS thread, so one that is over after the grace was a neighbour's.
        let drained = self.shared.drain(std::thread::panicking().then(|| shim::now() + PANIC_GRACE))
            || !std::thread::panicking() && self.shared.drain(None);
        if drained { Ok(()) } else { Err("the primary ULT is panicking") }
    }

    fn abandon(&self, cause: &str) {
        eprintln!("roving: {cause}, so the ULTs that have not finished are abandoned");
        thread_end::abandon();
        PUBLISHED.withdraw(&self.shared);
        // SAFETY: the worker is leaked, with everything that its ULTs use, and they are never resumed.
        unsafe { Host::install(ptr::null()) };
    }
}

unsafe fn schedule_for_ever(_: &Ult) -> Option<Runnable> {
    // SAFETY: this unit is worker 0's first runner. That worker's remote is never stopped.
    unsafe { Worker::current().unwrap_unchecked().run_scheduler() };
    None
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if !self.can_stop() {
            return eprintln!(
                "roving: only the primary ULT, outside `no_suspend` and outside the callbacks of a wait, can shut the \
                 runtime down. It keeps running."
            );
        }
        if let Err(cause) = self.drain() {
            return self.abandon(cause);
        }
        let hook = *lock(&SHUTDOWN_HOOK);
        if let Some(hook) = hook {
            hook();
        }
        PUBLISHED.withdraw(&self.shared);
        self.shared.timekeeper.stop();
        self.shared.members[1..].iter().for_each(|member| member.stop());
        for thread in self.threads.drain(..) {
            // A worker's own code does not panic, and a ULT's panic goes to its joiner.
            let _ = thread.join();
        }
        // SAFETY: we are the primary ULT, on the thread's own stack. The scheduler's coroutine owns nothing.
        unsafe { Worker::remove(self.worker) };
        self.own_units.drain(..).for_each(Runnable::finish);
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Scheduler").field("workers", &self.shared.members.len()).finish_non_exhaustive()
    }
}
