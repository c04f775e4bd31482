//! Where a ULT goes when it becomes runnable.

use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::{Runnable, Ult};

/// A worker. Only the `worker` module can follow it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WorkerId(pub NonNull<()>);

/// A ULT's mobility, which the resume path enforces.
#[derive(Clone, Copy)]
pub(crate) enum Placement {
    /// To this worker and no other.
    On(WorkerId),
    /// To any worker, to which it is then pinned.
    FirstWorker,
    /// To any worker, each time.
    Anywhere,
    /// To a pool, whose schedulers decide.
    Pool(&'static PoolOps),
}

/// Why a ULT has become runnable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// It is new, or its wait is over.
    Woken,
    /// It yielded.
    Yielded,
}

/// Keeps runnable ULTs for schedulers outside the core. The ULT's [guest](Ult::guest) says in which pool.
pub trait Pools {
    /// Takes a ULT. Any thread may call this, with no lock held. It must neither suspend nor unwind.
    fn push(ult: Runnable, why: Why);

    /// Hears that a ULT has left its stack to wait. That ULT's next push is [`Why::Woken`].
    fn parking(_: &Ult) {}

    /// Whether several workers would take this ULT, which is the caller.
    fn is_shared(_: &Ult) -> bool {
        false
    }
}

/// [`Pools`], behind a thin pointer.
pub(crate) struct PoolOps {
    pub push: fn(Runnable, Why),
    pub parking: fn(&Ult),
    pub is_shared: fn(&Ult) -> bool,
}

impl Placement {
    #[inline(always)]
    pub fn pool<P: Pools>() -> Self {
        Self::Pool(&PoolOps { push: P::push, parking: P::parking, is_shared: P::is_shared })
    }
}

/// The worker that last ran a ULT on a stack. It is written like a plain cell, but any thread may read it.
#[derive(Default)]
pub(crate) struct Residence(AtomicPtr<()>);

impl Residence {
    #[inline(always)]
    pub fn get(&self) -> Option<WorkerId> {
        NonNull::new(self.0.load(Relaxed)).map(WorkerId)
    }

    #[inline(always)]
    pub fn is(&self, worker: WorkerId) -> bool {
        self.0.load(Relaxed) == worker.0.as_ptr()
    }

    #[inline(always)]
    pub fn set(&self, worker: Option<WorkerId>) {
        self.0.store(worker.map_or(ptr::null_mut(), |worker| worker.0.as_ptr()), Relaxed);
    }
}
