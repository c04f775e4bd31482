//! A worker's life: its start, its loop and its end.

use std::io;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::Backoff;
use roving_pthread::shim::thread;
use roving_sync::wait::host::Host;

use super::belongings::Belongings;
use super::deadlines::Deadlines;
use super::park::HOST_OPS;
use super::queues::deque::Deque;
use super::queues::timers::Firing;
use super::remote::Remote;
use super::run_queue::RunQueue;
use super::shared::Shared;
use super::switch::Switcher;
use super::{Worker, overflow, roster};
use crate::stack::bounds::Stack;
use crate::stack::cache::StackCache;
use crate::stack::faults::SignalStack;
use crate::task::current::{Current, no_suspend};
use crate::task::{Body, Placement, Runnable, StackKind, Ult, UltRef};

/// What a worker is made from. Making it is the step that can fail, and happens before its thread starts.
pub(super) struct Parts {
    shared: Arc<Shared>,
    remote: Arc<Remote>,
    deque: Deque,
    signal_stack: SignalStack,
    os_stack: (UltRef, Runnable),
}

impl Parts {
    pub fn new(shared: &Arc<Shared>, remote: &Arc<Remote>, deque: Deque) -> io::Result<Self> {
        let signal_stack = SignalStack::new()?;
        let os_stack = pinned_unit(remote, |_| None, StackKind::OsStack, Stack::default())?;
        os_stack.0.context.adopt_os_stack();
        os_stack.0.resident_on.set(Some(remote.id()));
        os_stack.0.worker_number.store(remote.number as u32, Relaxed);
        Ok(Self { shared: shared.clone(), remote: remote.clone(), deque, signal_stack, os_stack })
    }

    /// Makes the calling thread a worker. Its stack becomes the running ULT, which is returned.
    pub fn install(self) -> (NonNull<Worker>, (UltRef, Runnable)) {
        let Self { shared, remote, deque, mut signal_stack, os_stack } = self;
        signal_stack.install(report_if_in_guard);
        let (is_crowded, switches, parks, maintenance, search, helping) = Default::default();
        let number = remote.number;
        let mut host = Host::new(&HOST_OPS, number, ptr::from_ref::<Ult>(&os_stack.0).cast());
        host.is_tied = super::openmp::watch_thread();
        let worker = Box::new(Worker {
            current: Current::new(host),
            switch: Switcher::new(shared.switch, &os_stack.0),
            belongings: Belongings::of_thread(),
            deadlines: Deadlines::new(&remote, &shared.timekeeper),
            stacks: StackCache::new(shared.stacks.clone(), shared.stack_size),
            queue: RunQueue::new(shared, remote, deque),
            is_crowded,
            switches,
            parks,
            maintenance,
            search,
            helping,
            _signal_stack: signal_stack,
        });
        let worker = NonNull::from(Box::leak(worker));
        // SAFETY: the worker lives until `Worker::remove`, and its host always names a descriptor.
        unsafe { Host::install(worker.as_ptr().cast()) };
        roster::enrol(worker, number, &os_stack.0);
        (worker, os_stack)
    }

    /// Runs a worker on a new OS thread until its remote is stopped. `on_exit` is that thread's last act.
    pub fn spawn(self, on_exit: impl FnOnce() + Send + 'static) -> io::Result<thread::JoinHandle<()>> {
        let number = self.remote.number;
        let life = move || {
            let (worker, (_, scheduler)) = self.install();
            // SAFETY: the worker is this thread's, and its scheduler is what runs on this stack.
            unsafe {
                worker.as_ref().run_scheduler();
                Worker::remove(worker);
            }
            scheduler.finish();
            on_exit();
        };
        // Stackless units run on this stack, so it is as large as a main thread's. loom's threads are coroutines.
        let stack_size = if roving_pthread::shim::MODEL { 1 << 15 } else { 8 << 20 };
        thread::Builder::new().name(format!("roving-{number}")).stack_size(stack_size).spawn(life).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot start the OS thread of worker {number}: {error}"))
        })
    }
}

/// A unit of the runtime's own, which shutdown does not count.
pub(super) fn pinned_unit(
    remote: &Remote,
    body: Body,
    stack_kind: StackKind,
    stack: Stack,
) -> io::Result<(UltRef, Runnable)> {
    UltRef::create(None, |ult| {
        ult.assign(body, stack_kind, stack, Placement::On(remote.id()));
        ult.modes.save();
    })
    .ok_or_else(|| io::Error::new(io::ErrorKind::OutOfMemory, "no memory for a worker"))
}

fn report_if_in_guard(address: usize) {
    let Some(worker) = Worker::current() else { return };
    // During a switch the running ULT has changed already, while the one that is leaving still uses its stack.
    // A stackless ULT uses its runner's.
    // SAFETY: a ULT that is leaving is not done.
    let leaving = unsafe { worker.switch.leaving.get().as_ref() };
    overflow::report_if_in_guard(address, [worker.running(), worker.runner()].into_iter().chain(leaving));
}

impl Worker {
    /// Runs ULTs until the worker is stopped.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, and the caller its scheduler.
    pub(super) unsafe fn run_scheduler(&self) {
        if self.queue.is_member && self.remote().number != 0 {
            self.search.wake_up(&self.queue);
            // It may have been called, and so must end a search before it runs anything.
            self.switch.deferred.set(self.wait_for_work());
        }
        loop {
            // Worker 0's scheduler is first entered by a ULT that may have left it a successor.
            // SAFETY: the scheduler is the runner whenever it runs.
            unsafe { self.run_deferred() };
            let Some(ult) = self.next().or_else(|| self.wait_for_work()) else { return };
            self.switch.deferred.set(Some(ult));
        }
    }

    #[inline(never)]
    fn wait_for_work(&self) -> Option<Runnable> {
        let (queue, search, mut backoff) = (&self.queue, &self.search, Backoff::default());
        let sleep = |deadline| {
            self.stacks.clear_others();
            search.sleep(queue, deadline)
        };
        let found = loop {
            let deadline = self.next_deadline();
            if let Some(ult) = self.next() {
                break Some(ult);
            }
            if queue.has_offers() {
                // They are being left to another worker, for a moment.
                backoff.snooze();
            } else if let Some(ult) = search.look(queue) {
                break Some(ult);
            } else if self.may_stop() {
                break None;
            } else if let Some(ult) = search.spin(queue, deadline).unwrap_or_else(|| sleep(deadline)) {
                break Some(ult);
            }
        };
        search.end(queue);
        found
    }

    /// The runtime has drained before a member is stopped. Any other worker first finishes its own ULTs.
    fn may_stop(&self) -> bool {
        let remote = self.remote();
        remote.is_stopping() && (self.queue.is_member || remote.tally.spawned() == remote.tally.finished())
    }

    /// Makes the calling thread an ordinary one again.
    ///
    /// # Safety
    ///
    /// `this` must be this thread's worker, running on the thread's own stack, and have nothing left to resume.
    pub(super) unsafe fn remove(this: NonNull<Worker>) {
        // SAFETY: `Parts::install` leaked the box, and with the host gone nothing reaches it.
        unsafe {
            let worker = this.as_ref();
            // Wakers and observers borrow the locals of whichever ULT arrives, a scheduler too.
            let ban = no_suspend();
            worker.running().locals.clear();
            worker.runner().locals.clear();
            drop(ban);
            worker.queue.discard_stale_entries();
            // Only ULTs that can migrate are left here. Waking them early makes them set their timers elsewhere.
            worker.remote().timers.fire(Firing::ByWorker, |_| true);
            if !worker.queue.is_member {
                worker.shared().keep_vacated(worker.queue.remote.share());
            }
            Host::install(ptr::null());
            roster::depart(worker);
            drop(Box::from_raw(this.as_ptr()));
        }
    }
}
