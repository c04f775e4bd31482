//! The place where a joiner leaves itself, so that the ULT that it waits for can switch straight to it.
//!
//! Closing the place takes an atomic operation, which a ULT that ends inline saves by leaving it open. So a joiner that
//! could be racing with such an end announces itself first, and then the inline joiner closes the place.

use std::ptr::{self, NonNull};

use roving_pthread::likely;
use roving_pthread::shim::atomic::AtomicPtr;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use roving_ult::ext::{Runnable, Ult, Worker};

const CLOSED: *mut Ult = ptr::without_provenance_mut(1);

/// Empty, or holding one suspended ULT, or closed.
#[derive(Default)]
pub struct JoinSlot(AtomicPtr<Ult>);

impl JoinSlot {
    /// Whether an offer might succeed.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.0.load(Relaxed).is_null()
    }

    /// For a joiner on `worker`: whether it may go on to make an offer to `owner`, whose place this is.
    #[inline(always)]
    pub fn invites(&self, owner: &Ult, worker: &Worker) -> bool {
        // One that last ran here is not running inline on another worker, and never will.
        self.is_open() && if worker.is_resident(owner) { !owner.is_done() } else { !owner.await_done() }
    }

    /// For the place's owner, which is running on `worker` and about to return: the joiner, if there is one.
    #[inline(always)]
    pub fn take_at_end(&self, worker: &Worker) -> Option<Runnable> {
        if worker.ends_inline() && self.is_open() { None } else { self.close() }
    }

    /// For a joiner under which `owner` has ended inline: another joiner, if one came meanwhile.
    #[inline(always)]
    pub fn take_after_inline(&self, owner: &Ult) -> Option<Runnable> {
        if likely(!owner.is_awaited()) { None } else { self.close() }
    }

    /// Leaves `ult` for whoever closes the place. It comes back if the place is taken or closed.
    #[inline(always)]
    pub fn offer(&self, ult: Runnable) -> Result<(), Runnable> {
        let ult = ult.into_raw();
        // Release: pairs with the acquire in `close`.
        let offered = self.0.compare_exchange(ptr::null_mut(), ult.as_ptr(), Release, Relaxed);
        // SAFETY: if the exchange failed, the right to run it is still ours.
        offered.map(drop).map_err(|_| unsafe { Runnable::from_raw(ult) })
    }

    /// Refuses further offers, and returns the ULT that was left.
    #[inline(always)]
    pub fn close(&self) -> Option<Runnable> {
        // Acquire: pairs with the release in `offer`.
        let left = self.0.swap(CLOSED, Acquire);
        // SAFETY: `offer` left the right to run it here.
        NonNull::new(left).filter(|_| left != CLOSED).map(|ult| unsafe { Runnable::from_raw(ult) })
    }

    /// Makes a closed place empty again. One that is taken is about to be closed by an inline joiner.
    pub fn reopen(&self) {
        let _ = self.0.compare_exchange(CLOSED, ptr::null_mut(), Relaxed, Relaxed);
    }
}
