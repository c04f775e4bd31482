//! All that Roving's other crates see of the scheduler. It is not a stable interface.
//!
//! There are two seams. [`Pools`] keeps ULTs that are runnable, and a [`Policy`] picks among them. Both work through the
//! methods of [`Worker`].
//!
//! A *raw* ULT is one from [`create`]. Shutdown does not wait for it: whoever made it must see to it that it is done, or
//! never touched again, by then.
#![allow(unsafe_code)]

use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::{likely, likely_some};
use roving_sync::wait::Reason;

pub use crate::api::unjoinable::{on_unjoinable_panic, report_unjoinable_panic};
pub use crate::context::modes::Rounding;
pub use crate::stack::bounds::Stack;
pub use crate::task::placement::{Pools, Why};
pub use crate::task::{Payload, Runnable, Ult, UltRef};
pub use crate::worker::Worker;
pub use crate::worker::extra::ExtraWorker;
pub use crate::worker::join::{Joining, has_worker_to_itself};
pub use crate::worker::scheduler::set_shutdown_hook;
pub use crate::worker::switch::{Pick, Policy};

use crate::api::error::SpawnError;
use crate::task::observe::Event;
use crate::task::state::Woken;
use crate::task::{Body, Placement, StackKind};
use crate::worker::nearest_runtime;
use crate::worker::remote::Remote;
use crate::worker::roster::Roster;

/// Calls `f` with the calling ULT, if the caller is one.
#[inline(always)]
pub fn with_current<R>(f: impl FnOnce(&Ult) -> R) -> Option<R> {
    Worker::current().map(|worker| f(worker.running()))
}

/// Runs `f` with the caller recorded as waiting, for `reason` unless it is already. The end does not count as progress.
#[inline]
pub fn as_waiting<R>(reason: &Reason, f: impl FnOnce() -> R) -> R {
    let waiter = Worker::current().map(Worker::running).filter(|ult| ult.begin_span(reason));
    let result = f();
    if let Some(ult) = waiter {
        ult.end_span();
    }
    result
}

/// `std::thread::panicking`, less the panic of a neighbour that has suspended while it unwinds.
pub fn is_unwinding() -> bool {
    Worker::current().map_or_else(std::thread::panicking, |worker| worker.belongings.is_unwinding(worker.running()))
}

/// Has each ULT on the caller's worker keep its own floating-point modes. Rust may not change them, and C may.
pub fn keep_modes() {
    if let Some(worker) = Worker::current() {
        worker.belongings.keep_modes();
    }
}

/// Lets each worker of the nearest runtime cache at most so many free stacks of one size.
pub fn limit_stack_caches(count: usize) {
    if let Some(shared) = nearest_runtime() {
        shared.stacks.set_most_kept(count);
    }
}

/// Whether the caller is on the only worker of the process.
pub fn is_on_only_worker() -> bool {
    Worker::current().is_some_and(|worker| worker.shared().members.len() == 1) && ExtraWorker::count() == 0
}

/// Has the caller's worker go on in a forked child. It must be the only one, and the fork must have been [prepared].
///
/// [prepared]: roving_pthread::fork::hold_services
pub fn go_on_after_fork() {
    if let Some(worker) = Worker::current() {
        Roster::get().renew_thread_numbers();
        worker.shared().timekeeper.forget_thread();
    }
}

/// Whether shutdown waits for no ULT but the caller. A ULT that only serves others polls this, and then ends.
pub fn is_last_at_shutdown() -> bool {
    Worker::current().is_some_and(|worker| worker.shared().drains_its_last())
}

impl Worker {
    /// The caller's worker, if the caller is a ULT that may suspend.
    ///
    /// # Safety
    ///
    /// The reference must not be used once the caller has suspended, other than as a runner.
    #[inline(always)]
    pub unsafe fn of_caller<'a>() -> Option<&'a Self> {
        Self::suspendable()
    }
}

/// A worker, as something to pin a ULT to.
#[derive(Clone)]
pub struct WorkerRef(Arc<Remote>);

impl WorkerRef {
    /// The caller's worker.
    pub fn current() -> Option<Self> {
        Worker::current().map(|worker| Self(worker.queue.remote.share()))
    }

    /// Its number, as [`current_worker`](crate::current_worker) gives it.
    pub fn number(&self) -> usize {
        self.0.number
    }

    /// Empties its budget, so that its policy is soon asked in earnest.
    pub fn interrupt(&self) {
        self.0.budget.empty();
    }
}

impl ExtraWorker {
    /// Adds a worker to the caller's runtime, or else to the published one.
    pub fn add() -> io::Result<Self> {
        Self::start(&nearest_runtime().ok_or(SpawnError::NoRuntime)?)
    }

    /// The worker, as something to pin a ULT to.
    pub fn worker(&self) -> WorkerRef {
        WorkerRef(self.remote.clone())
    }

    /// Its OS thread.
    #[cfg(not(any(roving_loom, all(loom, feature = "loom"))))]
    pub fn os_thread(&self) -> libc::pthread_t {
        std::os::unix::thread::JoinHandleExt::as_pthread_t(&self.thread)
    }
}

/// Where a ULT goes whenever it becomes runnable.
#[derive(Clone, Copy)]
pub struct Home(Placement);

impl Home {
    /// To the worker's own queue.
    pub fn worker(worker: &WorkerRef) -> Self {
        Self(Placement::On(worker.0.id()))
    }

    /// To one of those pools.
    #[inline(always)]
    pub fn pools<P: Pools>() -> Self {
        Self(Placement::pool::<P>())
    }
}

/// What a ULT runs on.
#[derive(Clone, Copy)]
pub enum StackSpec {
    /// A guarded stack of at least this size, or of the runtime's, bound at the first run.
    Pooled(Option<usize>),
    /// The caller's memory, with no guard.
    Borrowed(Stack),
    /// Its runner's stack. It cannot suspend, so a wait in it blocks the worker.
    None,
}

/// What a ULT is to run, on what, and where.
#[derive(Clone, Copy)]
pub struct Spec {
    /// What it runs.
    pub body: Body,
    /// What it runs on.
    pub stack: StackSpec,
    /// Where it runs.
    pub home: Home,
}

impl Spec {
    /// Gets the promise of a stack, if one is needed, and returns what assigns a descriptor.
    #[inline(always)]
    fn reserve(self, worker: Option<&Worker>) -> Result<impl FnOnce(&Ult), SpawnError> {
        if roving_pthread::fork::is_stranded() {
            return Err(SpawnError::Forked);
        }
        let (stack_kind, stack) = match self.stack {
            StackSpec::Pooled(requested) => (StackKind::Pooled, Stack { bottom: 0, size: promise(worker, requested)? }),
            StackSpec::Borrowed(stack) => (StackKind::Borrowed, stack),
            StackSpec::None => (StackKind::Stackless, Stack::default()),
        };
        Ok(move |ult: &Ult| {
            ult.assign(self.body, stack_kind, stack, self.home.0);
            if stack_kind != StackKind::Stackless {
                ult.modes.save();
            }
        })
    }
}

/// Returns the size of the promised stack.
#[inline(always)]
fn promise(worker: Option<&Worker>, requested: Option<usize>) -> Result<usize, SpawnError> {
    #[cold]
    fn from_outside(requested: Option<usize>) -> Result<usize, SpawnError> {
        let shared = nearest_runtime().ok_or(SpawnError::NoRuntime)?;
        let size = shared.stack_size_for(requested);
        shared.stacks.promise(size, 1).map(|_| size).map_err(SpawnError::Resources)
    }
    let Some(worker) = worker else { return from_outside(requested) };
    if likely(requested.is_none()) {
        let size = worker.stacks.default_size();
        return worker.stacks.promise(size).map(|()| size).map_err(SpawnError::Resources);
    }
    let size = worker.shared().stack_size_for(requested);
    worker.stacks.promise(size).map(|()| size).map_err(SpawnError::Resources)
}

/// Makes a ULT with `payload` in its descriptor, which the caller must in time take out. It is not yet scheduled.
///
/// If it `has_handle`, the caller also owns one reference, for [`UltRef::from_raw`].
///
/// # Safety
///
/// The body must be sound to run with that payload wherever the home sends it. The home and a borrowed stack must
/// outlive the ULT's run.
#[inline(always)]
pub unsafe fn create<P>(spec: Spec, payload: P, has_handle: bool) -> Result<Runnable, SpawnError> {
    let worker = likely_some(Worker::current());
    let assign = spec.reserve(worker)?;
    let created = Runnable::create(
        worker.map(|worker| &worker.current),
        has_handle,
        #[inline(always)]
        |ult| {
            assign(ult);
            // SAFETY: nobody else has the descriptor yet.
            unsafe { ult.payload().put(payload) };
        },
    );
    let ult = created.ok_or_else(SpawnError::no_memory)?;
    ult.note(Event::Created);
    Ok(ult)
}

/// Brings a ULT back to life, with its payload and name. It is not yet scheduled.
///
/// # Safety
///
/// As for [`create`]. The ULT must be a raw one that is done, and nobody else may be reviving it.
pub unsafe fn revive(ult: &Ult, spec: Spec) -> Result<Runnable, SpawnError> {
    spec.reserve(Worker::current())?(ult);
    ult.state.revive();
    ult.note(Event::Created);
    // SAFETY: it is alive again, and nobody else has the right to run it.
    Ok(unsafe { Runnable::from_raw(NonNull::from(ult)) })
}

impl Runnable {
    /// Ends the ULT from outside, with no unwinding.
    ///
    /// # Safety
    ///
    /// It must be a raw ULT, and nothing on its stack may need dropping. If it has started, it must have last run on
    /// the caller's worker.
    pub unsafe fn abandon(self) {
        self.locals.clear();
        if let Some(worker) = Worker::current().filter(|_| self.has_started()) {
            return worker.retire(self);
        }
        if let Some(shared) = nearest_runtime().filter(|_| self.has_pooled_stack()) {
            shared.stacks.release(self.stack().size, 1);
        }
        self.finish();
    }
}

impl Ult {
    /// Ends its park early, as a signal handler may: with no lock, no allocation and no observer.
    ///
    /// # Safety
    ///
    /// The ULT must be pinned to a worker, and the caller must keep a reference to it.
    pub unsafe fn wake_from_signal(&self) {
        if let Woken::Schedule = self.state.wake(false) {
            self.is_blocked.store(false, Relaxed);
            // SAFETY: the transition gave us the right to run it, and a ULT that has parked has a worker. The inbox
            // is used even on that worker, since the handler may have interrupted a change to its own queue.
            unsafe { Remote::send(self.resident_on.get().unwrap_unchecked(), Runnable::from_raw(self.into())) };
        }
    }

    /// Changes where the ULT goes when it next becomes runnable.
    ///
    /// # Safety
    ///
    /// The caller must be the ULT itself or hold its [`Runnable`], and the home must outlive that use. A running ULT
    /// may be pinned only to its own worker. A ULT from the safe interface must not be moved, the primary one apart.
    #[inline]
    pub unsafe fn set_home(&self, home: Home) {
        self.placement.set(home.0);
    }

    /// Its stack. The bottom is zero until a pooled one is bound, and both are zero on an OS thread's own stack.
    ///
    /// # Safety
    ///
    /// The ULT must not be starting or being revived meanwhile.
    pub unsafe fn stack_bounds(&self) -> Stack {
        self.stack()
    }
}
