//! What other threads can see of a worker.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use roving_pthread::shim::atomic::{AtomicBool, AtomicUsize};
use roving_pthread::{CachePadded, Parker};

use super::budget::Budget;
use super::queues::deque::{Deque, Stealer};
use super::queues::inbox::Inbox;
use super::queues::timers::Timers;
use super::residents::Residents;
use crate::task::Runnable;
use crate::task::placement::WorkerId;

/// The shared half of a worker. It always lives in an `Arc`.
pub(crate) struct Remote {
    pub inbox: CachePadded<Inbox>,
    pub tally: CachePadded<Tally>,
    pub budget: CachePadded<Budget>,
    pub number: usize,
    pub stealer: Stealer,
    pub parker: Parker,
    pub timers: Timers,
    stopping: AtomicBool,
}

impl Remote {
    pub fn new(number: usize, has_thieves: bool) -> (Arc<Self>, Deque) {
        let (deque, stealer) = Deque::new(has_thieves);
        let remote = Self {
            inbox: Inbox::new().into(),
            tally: CachePadded::default(),
            budget: CachePadded::default(),
            number,
            stealer,
            parker: Parker::new(),
            timers: Timers::default(),
            stopping: AtomicBool::new(false),
        };
        (Arc::new(remote), deque)
    }

    #[inline(always)]
    pub fn id(&self) -> WorkerId {
        WorkerId(NonNull::from(self).cast())
    }

    /// # Safety
    ///
    /// The worker's remote must stay alive while the result is in use.
    #[inline(always)]
    pub unsafe fn of<'a>(worker: WorkerId) -> &'a Self {
        // SAFETY: the caller's promise, and `id` made the pointer.
        unsafe { worker.0.cast().as_ref() }
    }

    /// Gives a ULT to the worker, and wakes it if it sleeps.
    ///
    /// # Safety
    ///
    /// The remote must stay alive at least until `ult` has finished, which may be before this returns.
    #[inline]
    pub unsafe fn send(worker: WorkerId, ult: Runnable) {
        let remote = worker.0.cast::<Self>().as_ptr().cast_const();
        // SAFETY: the remote is alive up to the push, and from there on only the new reference is used.
        let sleeper = unsafe {
            (*remote).inbox.push(ult, || {
                Arc::increment_strong_count(remote);
                Arc::from_raw(remote)
            })
        };
        if let Some(sleeper) = sleeper {
            sleeper.parker.unpark();
        }
    }

    /// Tells the worker to end once it has nothing to run.
    pub fn stop(&self) {
        // The parker's release and acquire carry this to a worker that is about to sleep.
        self.stopping.store(true, Relaxed);
        self.parker.unpark();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }
}

/// A worker's `Arc` of its remote, kept as the remote's own address, which every switch compares.
pub(crate) struct OwnRemote(NonNull<Remote>);

impl OwnRemote {
    pub fn new(remote: Arc<Remote>) -> Self {
        // SAFETY: an `Arc` does not point to null.
        Self(unsafe { NonNull::new_unchecked(Arc::into_raw(remote).cast_mut()) })
    }

    pub fn share(&self) -> Arc<Remote> {
        // SAFETY: the pointer came from an `Arc`, whose count we go on holding.
        Arc::clone(&ManuallyDrop::new(unsafe { Arc::from_raw(self.0.as_ptr()) }))
    }
}

impl Deref for OwnRemote {
    type Target = Remote;

    #[inline(always)]
    fn deref(&self) -> &Remote {
        // SAFETY: we hold a count.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for OwnRemote {
    fn drop(&mut self) {
        // SAFETY: this gives up the count that `new` took.
        drop(unsafe { Arc::from_raw(self.0.as_ptr()) });
    }
}

/// Counts that each worker keeps for itself, so that no line is written by every worker.
#[derive(Default)]
pub(crate) struct Tally {
    spawned: AtomicUsize,
    finished: AtomicUsize,
    pub residents: Residents,
    /// Those of the residents that wait for the end of other ULTs, with no deadline.
    pub joiners: Residents,
}

impl Tally {
    #[inline]
    pub fn count_spawn(&self) {
        self.spawned.store(self.spawned.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    pub fn count_finish(&self) {
        // Release: pairs with the acquire in `finished`, which then sees the spawn of this ULT and those that it made.
        self.finished.store(self.finished.load(Relaxed) + 1, Release);
    }

    pub fn spawned(&self) -> usize {
        self.spawned.load(Relaxed)
    }

    pub fn finished(&self) -> usize {
        // Acquire: pairs with the release in `count_finish`.
        self.finished.load(Acquire)
    }
}
