//! How many more picks a worker may make before its next round of maintenance.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use roving_pthread::Watched;
use roving_pthread::shim::MODEL;

use crate::task::observe;

/// Maintenance comes after so many picks, or at every pick while ULTs run for longer than the period.
const MAX_PICKS: u32 = 255;
const PERIOD: Duration = Duration::from_micros(100);

/// Every way from one ULT to the next spends from this, and takes the general path once it is empty.
///
/// Any thread may empty it, to get the worker's attention. The worker counts with a plain load and store, so once in a
/// while it undoes that, and whoever needs it must ask again. Nothing else depends on it, so loom need not explore it.
#[derive(Default)]
pub(crate) struct Budget(AtomicU32);

impl Budget {
    #[inline(always)]
    pub fn left(&self) -> u32 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn empty(&self) {
        self.0.store(0, Relaxed);
    }

    /// Counts a pick. Returns `false` if none is left.
    #[inline(always)]
    pub fn spend(&self) -> bool {
        let Some(left) = self.left().checked_sub(1) else {
            roving_pthread::cold_path();
            return false;
        };
        self.0.store(left, Relaxed);
        true
    }
}

/// Decides the size of each budget.
#[derive(Default)]
pub(crate) struct Maintenance {
    picks: Cell<u32>,
    last: Cell<Option<Instant>>,
    /// With the budget, this moves at every pick, even one that switches nothing.
    pub rounds: Watched<usize>,
}

impl Maintenance {
    /// Refills the budget, and returns the time.
    pub fn begin(&self, budget: &Budget) -> Instant {
        let now = Instant::now();
        let is_recent = self.last.replace(Some(now)).is_some_and(|last| now - last < PERIOD);
        self.picks.set(match () {
            () if observe::is_observed() => 0,
            () if MODEL => MAX_PICKS,
            () if is_recent => MAX_PICKS.min(self.picks.get() * 2 + 1),
            () => 0,
        });
        budget.0.store(self.picks.get(), Relaxed);
        self.rounds.count();
        now
    }

    /// When the last round began. A model has no time.
    pub fn last(&self) -> Option<Instant> {
        self.last.get().filter(|_| !MODEL)
    }
}
