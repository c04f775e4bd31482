//! Making raw units, and saying where they run.

use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::{Pool, Why};
use crate::api::error::SpawnError;
use crate::stack::bounds::Stack;
use crate::task::observe::{self, Event};
use crate::task::state::Woken;
use crate::task::{Body, Placement, Runnable, StackKind, Ult, UltRef};
use crate::worker::extra::ExtraWorker;
use crate::worker::life::Worker;
use crate::worker::remote::Remote;
use crate::worker::shared::Shared;

/// A worker, as something to pin a unit to.
#[derive(Clone)]
pub struct WorkerRef(Arc<Remote>);

impl WorkerRef {
    /// The caller's worker.
    pub fn current() -> Option<Self> {
        Worker::current().map(|worker| Self(worker.share_remote()))
    }

    /// Its number, as [`current_worker`](crate::current_worker) gives it.
    pub fn number(&self) -> usize {
        self.0.number
    }
}

impl ExtraWorker {
    /// The worker, as something to pin a unit to.
    pub fn worker(&self) -> WorkerRef {
        WorkerRef(self.remote.clone())
    }

    /// Its OS thread.
    #[cfg(not(roving_loom))]
    pub fn os_thread(&self) -> libc::pthread_t {
        std::os::unix::thread::JoinHandleExt::as_pthread_t(&self.thread)
    }
}

/// Adds a worker to the caller's runtime, or else to the published one.
pub fn add_worker() -> io::Result<ExtraWorker> {
    ExtraWorker::start(&Shared::nearest().ok_or(SpawnError::NoRuntime)?)
}

/// Where a unit goes whenever it becomes runnable.
#[derive(Clone, Copy)]
pub enum Home<'a> {
    /// To the worker's own queue.
    Worker(&'a WorkerRef),
    /// To the pool.
    Pool(NonNull<dyn Pool>),
}

impl Home<'_> {
    #[inline]
    fn placement(self) -> Placement {
        match self {
            Self::Worker(worker) => Placement::On(NonNull::from(&*worker.0)),
            Self::Pool(pool) => Placement::Pool(pool),
        }
    }
}

/// What a unit runs on.
#[derive(Clone, Copy)]
pub enum StackSpec {
    /// A guarded stack of at least this size, or of the runtime's, bound at the first run.
    Pooled(Option<usize>),
    /// The caller's memory, with no guard.
    Borrowed(Stack),
    /// Its runner's stack. It cannot suspend, so a wait in it blocks the worker.
    None,
}

/// What a unit is to run, on what, and where.
#[derive(Clone, Copy)]
pub struct Spec<'a> {
    /// What it runs.
    pub body: Body,
    /// What it runs on.
    pub stack: StackSpec,
    /// Where it runs.
    pub home: Home<'a>,
}

impl Spec<'_> {
    /// Gets the promise of a stack, if one is needed, and returns what assigns a descriptor.
    #[inline(always)]
    fn reserve(self) -> Result<impl FnOnce(&Ult), SpawnError> {
        if roving_pthread::fork::is_stranded() {
            return Err(SpawnError::Forked);
        }
        let (stack_kind, stack) = match self.stack {
            StackSpec::Pooled(requested) => (StackKind::Pooled, Stack { bottom: 0, size: promise(requested)? }),
            StackSpec::Borrowed(stack) => (StackKind::Borrowed, stack),
            StackSpec::None => (StackKind::Stackless, Stack::default()),
        };
        Ok(move |ult: &Ult| {
            ult.assign(self.body, stack_kind, stack, self.home.placement());
            if stack_kind != StackKind::Stackless {
                ult.modes.save();
            }
        })
    }
}

/// Returns the size of the promised stack.
#[inline(always)]
fn promise(requested: Option<usize>) -> Result<usize, SpawnError> {
    #[cold]
    fn from_outside(requested: Option<usize>) -> Result<usize, SpawnError> {
        let shared = Shared::nearest().ok_or(SpawnError::NoRuntime)?;
        let size = shared.stack_size_for(requested);
        shared.stacks.promise(size, 1).map(|_| size).map_err(SpawnError::Resources)
    }
    let Some(worker) = Worker::current() else { return from_outside(requested) };
    let size = worker.shared.stack_size_for(requested);
    worker.stacks.promise(size).map(|()| size).map_err(SpawnError::Resources)
}

/// Makes a unit with `payload` in its descriptor, which the caller must in time take out. It is not yet scheduled.
///
/// # Safety
///
/// The body must be sound to run with that payload wherever the home sends it. The home and a borrowed stack must
/// outlive the unit's run.
#[inline(always)]
pub unsafe fn create<P>(spec: Spec<'_>, payload: P) -> Result<(UltRef, Runnable), SpawnError> {
    let assign = spec.reserve()?;
    let created = UltRef::create(
        Worker::current(),
        #[inline(always)]
        |ult| {
            assign(ult);
            // SAFETY: nobody else has the descriptor yet.
            unsafe { ult.payload().put(payload) };
        },
    );
    created.inspect(|(ult, _)| observe::emit(Event::Created, ult)).ok_or_else(SpawnError::no_memory)
}

/// Like [`create`] for a pooled unit on a default stack, if the caller's worker has all it takes and nobody observes.
///
/// # Safety
///
/// As for `create`.
#[inline(always)]
pub unsafe fn create_at_hand<P>(body: Body, home: Home<'_>, payload: impl FnOnce() -> P) -> Option<(UltRef, Runnable)> {
    let worker = Worker::current().filter(|worker| !observe::is_observed() && worker.descriptors.is_stocked())?;
    let stack = Stack { bottom: 0, size: worker.stacks.promise_at_hand()? };
    UltRef::create(
        Some(worker),
        #[inline(always)]
        |ult| {
            ult.assign(body, StackKind::Pooled, stack, home.placement());
            ult.modes.save();
            // SAFETY: nobody else has the descriptor yet.
            unsafe { ult.payload().put(payload()) };
        },
    )
}

/// Brings a unit back to life, with its payload and name. It is not yet scheduled.
///
/// # Safety
///
/// As for [`create`]. The unit must be a raw one that is done, and nobody else may be reviving it.
pub unsafe fn revive(ult: &Ult, spec: Spec<'_>) -> Result<Runnable, SpawnError> {
    spec.reserve()?(ult);
    ult.state.revive();
    observe::emit(Event::Created, ult);
    // SAFETY: it is alive again, and nobody else has the right to run it.
    Ok(unsafe { Runnable::from_raw(NonNull::from(ult)) })
}

impl Runnable {
    /// Queues the unit at its home.
    #[inline]
    pub fn schedule(self, why: Why) {
        crate::worker::schedule(self, why);
    }

    /// Ends the unit from outside, with no unwinding.
    ///
    /// # Safety
    ///
    /// It must be a raw unit, and nothing on its stack may need dropping. If it has started, the caller must be on a
    /// worker of its runtime.
    pub unsafe fn abandon(self) {
        self.locals.clear();
        match Worker::current() {
            Some(worker) if !self.resident_on.get().is_null() => return worker.retire(self),
            _ if self.has_pooled_stack() => {
                _ = Shared::nearest().inspect(|shared| shared.stacks.release(self.stack().size, 1))
            }
            _ => {}
        }
        self.finish();
    }
}

impl Ult {
    /// What the C library keeps about it, or null.
    #[inline(always)]
    pub fn guest(&self) -> *mut () {
        // Acquire: pairs with the release in `set_guest`.
        self.guest.load(Acquire)
    }

    /// Like [`guest`](Self::guest), in a form that the compiler need not repeat.
    ///
    /// # Safety
    ///
    /// Nobody may be setting it meanwhile.
    #[inline(always)]
    pub unsafe fn settled_guest(&self) -> *mut () {
        #[cfg(roving_loom)]
        return self.guest();
        // SAFETY: the caller's promise.
        #[cfg(not(roving_loom))]
        unsafe {
            self.guest.as_ptr().read()
        }
    }

    /// Sets that pointer, until the descriptor is reused.
    #[inline(always)]
    pub fn set_guest(&self, guest: *mut ()) {
        // Release: pairs with the acquire in `guest`.
        self.guest.store(guest, Release);
    }

    /// Ends its park early, as a signal handler may: with no lock, no allocation and no observer.
    ///
    /// # Safety
    ///
    /// The unit must be pinned to a worker, and the caller must keep a reference to it.
    pub unsafe fn wake_from_signal(&self) {
        if let Woken::Schedule = self.state.wake(false) {
            // SAFETY: the transition gave us the right to run it, and a unit that has parked has a worker. The inbox
            // is used even on that worker, since the handler may have interrupted a change to its own queue.
            unsafe { Remote::send(self.resident_on.get(), Runnable::from_raw(self.into())) };
        }
    }

    /// Changes where the unit goes when it next becomes runnable.
    ///
    /// # Safety
    ///
    /// The caller must be the unit itself or hold its [`Runnable`], and the home must outlive that use. A running unit
    /// may be pinned only to its own worker. A ULT from the safe interface must not be moved, the primary one apart.
    #[inline]
    pub unsafe fn set_home(&self, home: Home<'_>) {
        self.placement.set(home.placement());
    }

    /// Its stack. The bottom is zero until a pooled one is bound, and both are zero on an OS thread's own stack.
    ///
    /// # Safety
    ///
    /// The unit must not be starting or being revived meanwhile.
    pub unsafe fn stack_bounds(&self) -> Stack {
        self.stack()
    }
}
