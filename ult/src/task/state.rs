//! A ULT's flags and reference count, in one word.
//!
//! | Bits | Meaning |
//! |---|---|
//! | `PARKED` | Suspended, with its switch complete. Whoever clears this must schedule it. |
//! | `NOTIFIED` | Woken while not parked. Its next park returns at once. |
//! | `DONE` | Finished, and off its stack. |
//! | `AWAITED` | A joiner may be queued. |
//! | `CLAIMED` | Taken to be started. A deque entry that finds this set is stale, and is only a reference. |
//! | `HAS_RESULT`, `DETACHED` | Whoever sets the second of the two drops the result. |
//! | The rest | References, plus `LIFE` until it is done. |
//!
//! A ULT makes wakers for itself out of `LIFE`, with a private count and no atomic operation, and settles up at its end.

use roving_pthread::shim::atomic::AtomicU64;
use roving_pthread::shim::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const PARKED: u64 = 1;
const NOTIFIED: u64 = 1 << 1;
pub(crate) const DONE: u64 = 1 << 2;
const AWAITED: u64 = 1 << 3;
const CLAIMED: u64 = 1 << 4;
const HAS_RESULT: u64 = 1 << 5;
const DETACHED: u64 = 1 << 6;
const REF: u64 = 1 << 7;
const LIFE: u64 = 1 << 62;

/// What a waker must do next.
pub(crate) enum Woken {
    Nothing,
    Schedule,
    Free,
}

/// What whoever finished a ULT must do next.
pub(crate) enum Finished {
    Nothing,
    /// Wake the joiners, and then drop the reference that was kept for the purpose.
    WakeJoiners,
    Free,
}

#[repr(transparent)]
pub(crate) struct State(AtomicU64);

impl State {
    pub fn unused() -> Self {
        Self(AtomicU64::new(DONE))
    }

    /// Brings an unused descriptor to life, with one reference if it `has_handle`.
    #[inline]
    pub fn begin(&self, has_handle: bool) {
        // Release: pairs with the acquire in `add_ref_if_alive`.
        self.0.store(LIFE + u64::from(has_handle) * REF, Release);
    }

    /// Brings a finished ULT back to life, keeping its references. A joiner that has announced itself may still come.
    pub fn revive(&self) {
        // Release: as in `begin`.
        self.change(Release, |state| (state & (!(REF - 1) | AWAITED)) + LIFE);
    }

    /// Returns the earlier state.
    #[inline]
    fn change(&self, order: std::sync::atomic::Ordering, change: impl Fn(u64) -> u64) -> u64 {
        let (Ok(earlier) | Err(earlier)) = self.0.fetch_update(order, Relaxed, |state| Some(change(state)));
        earlier
    }

    #[inline]
    pub fn add_ref(&self) {
        self.0.fetch_add(REF, Relaxed);
    }

    pub fn add_ref_if_alive(&self) -> bool {
        // Acquire: pairs with the release in `begin`.
        self.0.fetch_update(Acquire, Relaxed, |state| (state & DONE == 0).then_some(state + REF)).is_ok()
    }

    /// Returns whether that was the last reference.
    #[inline]
    pub fn drop_ref(&self) -> bool {
        // Once it is done, a new reference comes only from an existing one, so a sole owner need not write.
        // Acquire and AcqRel: pair with each other and with `wake` and `finish`, so that every use precedes the reuse.
        self.0.load(Acquire) < 2 * REF || self.0.fetch_sub(REF, AcqRel) < 2 * REF
    }

    /// Parks a ULT whose switch is complete. Returns `false` if a wake came first, and then it must be scheduled.
    #[inline]
    pub fn park(&self) -> bool {
        // AcqRel: pairs with `wake`. It releases the saved context, and acquires what an early waker wrote.
        let earlier =
            self.change(AcqRel, |state| if state & NOTIFIED == 0 { state | PARKED } else { state - NOTIFIED });
        earlier & NOTIFIED == 0
    }

    /// For the running ULT: uses up a wake that has come, if one has.
    #[inline]
    pub fn take_wake(&self) -> bool {
        // Acquire: pairs with `wake`.
        self.0.load(Relaxed) & NOTIFIED != 0 && self.0.fetch_and(!NOTIFIED, Acquire) & NOTIFIED != 0
    }

    /// Wakes the ULT, and with `by_value` drops a reference in the same step.
    #[inline]
    pub fn wake(&self, by_value: bool) -> Woken {
        let dropped = if by_value { REF } else { 0 };
        // AcqRel: pairs with `park`, and with `drop_ref`.
        let earlier =
            self.change(AcqRel, |state| if state & PARKED == 0 { state | NOTIFIED } else { state - PARKED } - dropped);
        match earlier {
            _ if earlier & PARKED != 0 => Woken::Schedule,
            _ if earlier - dropped < REF => Woken::Free,
            _ => Woken::Nothing,
        }
    }

    /// Marks the ULT done, turning the `lent` wakers that it made for itself into ordinary references.
    #[inline]
    pub fn finish(&self, lent: u64) -> Finished {
        let settle = |state| (state | DONE) + (lent + u64::from(state & AWAITED != 0)) * REF - LIFE;
        // AcqRel: releases the result to `is_done` and `await_done`, and pairs with `drop_ref`.
        let settled = settle(self.change(AcqRel, settle));
        match settled {
            _ if settled & AWAITED != 0 => Finished::WakeJoiners,
            _ if settled < REF => Finished::Free,
            _ => Finished::Nothing,
        }
    }

    /// Like [`finish`](Self::finish), for a caller that has a reference. Returns whether a joiner may be queued.
    #[inline(always)]
    pub fn finish_referenced(&self, lent: u64) -> bool {
        // Release: as in `finish`. The caller's reference is dropped later, which orders every use before the reuse.
        self.0.fetch_add((DONE + lent * REF).wrapping_sub(LIFE), Release) & AWAITED != 0
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        // Acquire: pairs with `finish`.
        self.0.load(Acquire) & DONE != 0
    }

    /// Announces a joiner. Returns whether the ULT is done already.
    pub fn await_done(&self) -> bool {
        // Acquire: pairs with `finish`.
        self.0.fetch_or(AWAITED, Acquire) & DONE != 0
    }

    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.0.load(Relaxed) & AWAITED != 0
    }

    #[inline]
    pub fn is_claimed(&self) -> bool {
        self.0.load(Relaxed) & CLAIMED != 0
    }

    /// Claims the ULT for whoever took its entry out of a deque. Returns `false` if the entry is stale.
    #[inline]
    pub fn claim_by_entry(&self) -> bool {
        self.0.fetch_or(CLAIMED, Relaxed) & CLAIMED == 0
    }

    /// Claims the ULT while its entry stays in a deque, and leaves that entry a reference.
    #[inline]
    pub fn claim_past_entry(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |state| (state & CLAIMED == 0).then_some(state + CLAIMED + REF)).is_ok()
    }

    /// Announces a result that has a destructor. Returns whether the handle is gone, which leaves it to the caller.
    pub fn offer_result(&self) -> bool {
        // Release: pairs with the acquire in `detach`.
        self.0.fetch_or(HAS_RESULT, Release) & DETACHED != 0
    }

    pub fn is_detached(&self) -> bool {
        self.0.load(Relaxed) & DETACHED != 0
    }

    /// Announces that the handle is gone. Returns whether there is a result, which the caller must then drop.
    pub fn detach(&self) -> bool {
        // Acquire: pairs with the release in `offer_result`.
        self.0.fetch_or(DETACHED, Acquire) & HAS_RESULT != 0
    }
}
