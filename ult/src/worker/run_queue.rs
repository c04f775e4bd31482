//! Which of a worker's own ULTs runs next.
//!
//! New ULTs start oldest first and ahead of started ones, so that a yield after some spawns lets them all run. No queue
//! starves another.

use std::cell::Cell;
use std::time::{Duration, Instant};

use roving_pthread::Errno;
use roving_pthread::shim::MODEL;

use super::life::Worker;
use crate::inspect::advance_clock;
use crate::task::{Runnable, UltRef, observe};

/// How many ULTs start in a row while started ones are ready.
pub(super) const MAX_STREAK: u32 = 64;
/// Timers and outside work are looked at every so many picks, or at every pick while ULTs run for long.
const MAX_MAINTENANCE_INTERVAL: u32 = 255;
const MAINTENANCE_PERIOD: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct Fairness {
    /// False only if the deque is empty.
    has_offers: Cell<bool>,
    streak: Cell<u32>,
    maintenance_interval: Cell<u32>,
    last_maintenance: Cell<Option<Instant>>,
}

/// The ULT behind an entry that was taken from a deque, unless its joiner has claimed it.
#[inline]
pub(super) fn claim(entry: Runnable) -> Option<Runnable> {
    if !entry.claimable.get() || entry.state.claim_by_entry() {
        return Some(entry);
    }
    discard(entry);
    None
}

pub(super) fn discard(stale: Runnable) {
    // SAFETY: the joiner that claimed the ULT left its entry a reference.
    drop(unsafe { UltRef::from_raw(stale.into_raw()) });
}

impl Worker {
    /// Queues a ULT that any member may run. Only for a member.
    #[inline(always)]
    pub fn offer(&self, ult: Runnable) {
        self.deque.push(ult);
        self.announce_offers();
    }

    #[inline]
    pub(super) fn announce_offers(&self) {
        self.fairness.has_offers.set(true);
        if self.shared.members.len() > 1 {
            self.shared.announce_work();
        }
    }

    #[inline(always)]
    pub(super) fn next(&self) -> Option<Runnable> {
        self.collect();
        if self.fairness.has_offers.get()
            && let Some(ult) = self.next_offer()
        {
            return Some(ult);
        }
        self.ready.pop()
    }

    /// Counts a pick, if [`next`](Self::next) would have nothing to do but take from the ready list.
    #[inline(always)]
    pub(super) fn take_quiet_turn(&self) -> bool {
        !self.has_offers() && !self.remote.inbox.has_mail() && self.remote.budget.spend()
    }

    /// Brings in what has become runnable from outside. Returns whether the worker's own queues may hold anything.
    #[inline(always)]
    pub fn collect(&self) -> bool {
        if !self.remote.budget.spend() {
            self.maintain();
        }
        if self.remote.inbox.has_mail() {
            self.remote.inbox.drain_into(&self.ready);
        }
        self.has_offers() || !self.ready.is_empty()
    }

    #[inline(always)]
    pub(super) fn has_offers(&self) -> bool {
        self.fairness.has_offers.get()
    }

    /// What a worker that is never idle must still do: fire timers, and take work from those who cannot run it.
    #[cold]
    fn maintain(&self) {
        let fairness = &self.fairness;
        let refill = |picks| self.remote.budget.set(if observe::is_observed() { 0 } else { picks });
        self.close_lane();
        if MODEL {
            // The models are of the idle path, which does all this too.
            return refill(MAX_MAINTENANCE_INTERVAL);
        }
        self.vitals.maintenances.count();
        advance_clock();
        let now = Instant::now();
        let recent = fairness.last_maintenance.replace(Some(now)).is_some_and(|last| now - last < MAINTENANCE_PERIOD);
        let interval =
            if recent { (fairness.maintenance_interval.get() * 2 + 1).min(MAX_MAINTENANCE_INTERVAL) } else { 0 };
        fairness.maintenance_interval.set(interval);
        refill(interval);
        Errno::kept_during(|| {
            if self.next_timer.get().is_some_and(|next| next <= now) {
                self.fire_timers(|| now);
            }
            self.steal_while_busy();
        });
    }

    pub(super) fn last_maintenance(&self) -> Option<Instant> {
        self.fairness.last_maintenance.get()
    }

    #[inline(never)]
    fn next_offer(&self) -> Option<Runnable> {
        let fairness = &self.fairness;
        if fairness.streak.get() >= MAX_STREAK && !self.ready.is_empty() {
            fairness.streak.set(0);
            return None;
        }
        while !self.deque.is_empty() {
            if self.leaves_offers_to_others() {
                return None;
            }
            if let Some(ult) = self.deque.take_oldest().and_then(claim) {
                // A migrating ULT that yields comes back here, and takes turns with the pinned ones.
                let started = !ult.resident_on.get().is_null();
                fairness.streak.set(if started { MAX_STREAK } else { fairness.streak.get().saturating_add(1) });
                return Some(ult);
            }
        }
        fairness.has_offers.set(false);
        fairness.streak.set(0);
        self.helping.stale.set(0);
        self.courtesy.end_burst();
        None
    }
}
