//! A ban on suspending.

use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::worker::life::Worker;

/// Keeps the calling ULT running until the guard is dropped, so that no other ULT runs on its worker meanwhile.
///
/// Hold it beside something that belongs to the OS thread, such as a `std` mutex guard or a borrow of a thread-local.
/// Yields then do nothing, and a wait blocks the whole worker, so it must not be for another ULT of that worker.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::{no_suspend, spawn_local, yield_now};
/// let other = spawn_local(|| ());
/// let _guard = no_suspend();
/// yield_now();
/// assert!(!other.is_finished());
/// ```
#[inline]
pub fn no_suspend() -> NoSuspend {
    let Some(worker) = Worker::current() else { return NoSuspend { era: None, _thread: PhantomData } };
    worker.host.suspension_bans.set(worker.host.suspension_bans.get() + 1);
    NoSuspend { era: Some(worker.ban_era.get()), _thread: PhantomData }
}

/// The guard of [`no_suspend`]. The ban ends with its ULT, even if the guard lives on.
#[derive(Debug)]
#[must_use = "the ULT may suspend again as soon as the guard is dropped"]
pub struct NoSuspend {
    era: Option<Era>,
    _thread: PhantomData<*const ()>,
}

impl Drop for NoSuspend {
    #[inline]
    fn drop(&mut self) {
        if let Some(worker) = Worker::current()
            && self.era == Some(worker.ban_era.get())
        {
            worker.host.suspension_bans.set(worker.host.suspension_bans.get() - 1);
        }
    }
}

/// A stretch of one worker's life in which no ULT has ended under a ban. Only the guards of the present one count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Era(NonZeroU64);

impl Era {
    #[cold]
    pub fn new() -> Self {
        static ERAS: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(ERAS.fetch_add(1, Relaxed)))
    }
}

impl Worker {
    /// Lifts every ban, for a unit that is ending. All but `unguarded` of them have guards that it has left behind.
    #[inline(always)]
    pub(crate) fn lift_bans(&self, unguarded: u32) {
        if self.host.suspension_bans.replace(0) != unguarded {
            self.ban_era.set(Era::new());
        }
    }
}
