//! The part of a worker that ULTs need for themselves, whichever scheduler runs them.

use std::cell::Cell;
use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::Watched;
use roving_sync::wait::host::Host;

use super::Ult;
use super::allocator::DescriptorCache;

/// A worker begins with this.
#[repr(C)]
pub(crate) struct Current {
    /// First, so that the thread's host pointer is also the pointer to this.
    pub host: Host,
    ban_era: Cell<Era>,
    /// A wait that has only met its deadline counts among the timeouts instead.
    pub ended_waits: Watched<usize>,
    pub timeouts: Watched<usize>,
    pub descriptors: DescriptorCache,
}

impl Current {
    pub fn new(host: Host) -> Self {
        let (ended_waits, timeouts) = (Watched::new(0), Watched::new(0));
        Self { host, ban_era: Era::new().into(), ended_waits, timeouts, descriptors: DescriptorCache::new() }
    }

    #[inline(always)]
    pub fn count_wait(&self, has_timed_out: bool) {
        if has_timed_out { &self.timeouts } else { &self.ended_waits }.count();
    }

    /// The calling thread's. The reference must not be used after a suspension.
    #[inline(always)]
    pub fn get<'a>() -> Option<&'a Self> {
        // SAFETY: the only hosts are workers, and a worker is installed only while it is alive.
        unsafe { Host::installed().cast::<Self>().as_ref() }
    }

    /// The running ULT. Unlike `self`, the reference stays good across that ULT's suspensions.
    #[inline(always)]
    pub fn running<'a>(&self) -> &'a Ult {
        // SAFETY: the host always names the descriptor of a ULT that is not done.
        unsafe { &*self.host.current.get().cast() }
    }

    /// Lifts every ban, for a ULT that is ending. All but `unguarded` of them have guards that it has left behind.
    #[inline(always)]
    pub fn lift_bans(&self, unguarded: u32) {
        if self.host.suspension_bans.replace(0) != unguarded {
            self.ban_era.set(Era::new());
        }
    }
}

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
    let Some(current) = Current::get() else { return NoSuspend { era: None, _thread: PhantomData } };
    current.host.suspension_bans.set(current.host.suspension_bans.get() + 1);
    NoSuspend { era: Some(current.ban_era.get()), _thread: PhantomData }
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
        if let Some(current) = Current::get()
            && self.era == Some(current.ban_era.get())
        {
            current.host.suspension_bans.set(current.host.suspension_bans.get() - 1);
        }
    }
}

/// A stretch of one worker's life in which no ULT has ended under a ban. Only the guards of the present one count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Era(NonZeroU64);

impl Era {
    #[cold]
    fn new() -> Self {
        static ERAS: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(ERAS.fetch_add(1, Relaxed)))
    }
}
