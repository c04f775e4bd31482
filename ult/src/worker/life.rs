//! A worker's private state, and its life.

use std::cell::Cell;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Instant;

use roving_pthread::Errno;
use roving_pthread::shim::thread;
use roving_sync::wait::Reason;
use roving_sync::wait::host::{Host, HostOps};
use roving_sync::{Condvar, RawMutex};

use super::belongings::Belongings;
use super::helping::Helping;
use super::queues::deque::Deque;
use super::queues::fifo::Fifo;
use super::queues::timers::Firing;
use super::remote::{OwnRemote, Remote};
use super::run_queue::Fairness;
use super::search::Search;
use super::shared::Shared;
use super::short_cuts::lane::Lane;
use super::spread::Courtesy;
use super::switch::{Action, Dispatch, Pick};
use super::waker;
use crate::inspect::workers::{self, Vitals};
use crate::stack::bounds::Stack;
use crate::stack::cache::StackCache;
use crate::stack::faults::SignalStack;
use crate::task::allocator::DescriptorCache;
use crate::task::ban::{Era, no_suspend};
use crate::task::{Body, Placement, Runnable, StackKind, Ult, UltRef};

static HOST_OPS: HostOps = HostOps { waker: &waker::VTABLE, park, hand_over, yield_waiting, begin_span, end_span };

/// An OS thread that runs ULTs. Only that thread touches this.
///
/// A ULT may resume on another worker, so no reference to one is used after a suspension.
#[repr(C)]
pub(crate) struct Worker {
    /// First, so that the thread's host pointer is also the pointer to its worker.
    pub host: Host,
    pub(super) dispatch: Dispatch,
    pub belongings: Belongings,
    /// Started ULTs that are pinned here, and new ones that were sent here.
    pub ready: Fifo,
    pub(super) fairness: Fairness,
    pub(super) lane: Lane,
    pub vitals: Vitals,
    pub(super) remote: OwnRemote,
    /// The remote's.
    pub(super) number: u32,
    pub shared: Arc<Shared>,
    member: bool,
    pub ban_era: Cell<Era>,
    /// ULTs that any member may run.
    pub(super) deque: Deque,
    /// No timer of its own is due before this. It has none if this is `None`.
    pub(super) next_timer: Cell<Option<Instant>>,
    pub(super) search: Search,
    pub(super) courtesy: Courtesy,
    pub(super) helping: Helping,
    pub stacks: StackCache,
    pub descriptors: DescriptorCache,
    _signal_stack: SignalStack,
}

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
        let os_stack = pinned_unit(remote, |_| (), StackKind::OsStack, Stack::default())?;
        os_stack.0.context.adopt_os_stack();
        os_stack.0.resident_on.set(&**remote);
        os_stack.0.worker_number.store(remote.number as u32, std::sync::atomic::Ordering::Relaxed);
        Ok(Self { shared: shared.clone(), remote: remote.clone(), deque, signal_stack, os_stack })
    }

    /// Makes the calling thread a worker. Its stack becomes the running unit, which is returned.
    pub fn install(mut self) -> (NonNull<Worker>, (UltRef, Runnable)) {
        self.signal_stack.install(super::overflow::report_if_in_guard);
        self.shared.timekeeper.add(Arc::<Remote>::downgrade(&self.remote));
        let worker = Box::new(Worker {
            host: Host::new(&HOST_OPS, self.remote.number),
            dispatch: Dispatch::new(self.shared.switch, &self.os_stack.0),
            belongings: Belongings::of_thread(),
            ban_era: Cell::new(Era::new()),
            ready: Fifo::default(),
            fairness: Fairness::default(),
            lane: Lane::default(),
            vitals: Vitals::default(),
            member: self.shared.has_member(&self.remote),
            deque: self.deque,
            next_timer: Cell::new(None),
            search: Search::new(self.remote.number),
            courtesy: Courtesy::default(),
            helping: Helping::default(),
            stacks: StackCache::new(self.shared.stacks.clone(), self.shared.stack_size),
            descriptors: DescriptorCache::new(),
            _signal_stack: self.signal_stack,
            number: self.remote.number as u32,
            remote: OwnRemote::new(self.remote),
            shared: self.shared,
        });
        worker.host.current.set(ptr::from_ref::<Ult>(&self.os_stack.0).cast());
        let worker = NonNull::from(Box::leak(worker));
        // SAFETY: the worker lives until `Worker::remove`, and `current` is always a descriptor.
        unsafe { Host::install(worker.as_ptr().cast()) };
        workers::enrol(worker, &self.os_stack.0);
        (worker, self.os_stack)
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
        ult.assign(body, stack_kind, stack, Placement::On(NonNull::from(remote)));
        ult.modes.save();
    })
    .ok_or_else(|| io::Error::new(io::ErrorKind::OutOfMemory, "no memory for a worker"))
}

impl Worker {
    /// The calling thread's worker. The reference must not be used after a suspension.
    #[inline(always)]
    pub fn current<'a>() -> Option<&'a Worker> {
        // SAFETY: the only hosts are workers, and a worker is installed only while it is alive.
        unsafe { Host::installed().cast::<Worker>().as_ref() }
    }

    /// The calling thread's worker, if the caller is a ULT that may suspend.
    #[inline(always)]
    pub fn suspendable<'a>() -> Option<&'a Worker> {
        Self::current().filter(|worker| worker.host.may_suspend())
    }

    /// Makes the calling thread an ordinary one again.
    ///
    /// # Safety
    ///
    /// `worker` must be this thread's, running on the thread's own stack, and have nothing left to resume.
    pub(super) unsafe fn remove(worker: NonNull<Worker>) {
        // SAFETY: `Parts::install` leaked the box, and with the host gone nothing reaches it.
        unsafe {
            // Wakers and observers borrow the locals of whichever unit arrives, a scheduler too.
            let ban = no_suspend();
            worker.as_ref().running().locals.clear();
            worker.as_ref().dispatch.runner.get().as_ref().locals.clear();
            drop(ban);
            worker.as_ref().discard_stale_entries();
            // Only ULTs that can migrate are left here. Waking them early makes them set their timers elsewhere.
            worker.as_ref().remote.timers.fire(Firing::ByWorker, |_| true);
            if !worker.as_ref().is_member() {
                worker.as_ref().shared.keep_vacated(worker.as_ref().share_remote());
            }
            Host::install(ptr::null());
            workers::depart(worker.as_ref());
            drop(Box::from_raw(worker.as_ptr()));
        }
    }

    #[inline(always)]
    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    pub fn share_remote(&self) -> Arc<Remote> {
        self.remote.share()
    }

    /// Whether it steals and is stolen from, as every worker does that the runtime started with.
    #[inline(always)]
    pub fn is_member(&self) -> bool {
        self.member
    }

    /// The running unit. Unlike the worker, the reference stays good across that unit's suspensions.
    #[inline(always)]
    pub fn running<'a>(&self) -> &'a Ult {
        // SAFETY: `current` is always the descriptor of a unit that is not done.
        unsafe { &*self.host.current.get().cast() }
    }

    /// Suspends the running ULT until its waker is woken.
    #[inline(always)]
    pub(super) fn park(&self) {
        let next = match self.pick() {
            Pick::Nothing if self.linger() => return,
            pick => pick.into_next(),
        };
        self.vitals.parks.count();
        // SAFETY: our callers are the host's operations, which only a ULT that may suspend calls.
        unsafe { self.suspend(Action::Park, next) };
    }

    #[inline(always)]
    fn park_by(&self, deadline: Option<&Instant>) {
        match deadline {
            None => self.park(),
            Some(&deadline) => self.park_keeping_errno(deadline),
        }
    }

    #[inline(never)]
    fn park_keeping_errno(&self, deadline: Instant) {
        Errno::kept_during(|| self.park_until(deadline));
    }
}

unsafe fn worker_of(host: &Host) -> &Worker {
    // SAFETY: only a worker's host has `HOST_OPS`, and it is the worker's first field.
    unsafe { &*ptr::from_ref(host).cast() }
}

unsafe fn park(host: &Host, reason: &Reason, deadline: Option<&Instant>) {
    // SAFETY: this is one of `HOST_OPS`.
    let worker = unsafe { worker_of(host) };
    let ult = worker.running();
    if ult.wait.is_set() {
        return park_in_span(worker, reason, deadline);
    }
    ult.begin_pause(reason);
    worker.park_by(deadline);
    ult.end_wait();
}

#[inline(never)]
fn park_in_span(worker: &Worker, reason: &Reason, deadline: Option<&Instant>) {
    worker.running().inside_span(reason, || worker.park_by(deadline));
}

unsafe fn hand_over(host: &Host, condvar: &Condvar, mutex: &RawMutex) -> bool {
    // SAFETY: this is one of `HOST_OPS`, which only a ULT that may suspend and holds the mutex calls.
    unsafe { worker_of(host).hand_over(condvar, mutex) }
}

unsafe fn begin_span(host: &Host, reason: &Reason) -> bool {
    // SAFETY: this is one of `HOST_OPS`.
    let ult = unsafe { worker_of(host) }.running();
    (!ult.wait.is_set()).then(|| ult.begin_wait(reason)).is_some()
}

unsafe fn end_span(host: &Host) {
    // SAFETY: this is one of `HOST_OPS`.
    unsafe { worker_of(host) }.running().end_wait();
}

unsafe fn yield_waiting(host: &Host, reason: &Reason) -> bool {
    // SAFETY: this is one of `HOST_OPS`, which only a ULT that may suspend calls.
    unsafe {
        let worker = worker_of(host);
        let ult = worker.running();
        let is_in_span = ult.wait.is_set();
        if !is_in_span {
            ult.begin_pause(reason);
        }
        let others_ran = worker.yield_to_neighbour() || worker.turn_lane() == Some(true) || worker.yield_running();
        if !is_in_span {
            // One turn of a loop is not the end of a wait.
            ult.wait.clear();
        }
        others_ran
    }
}
