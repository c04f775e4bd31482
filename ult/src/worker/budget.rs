//! How many more picks a worker may make before its next round of maintenance.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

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
    pub fn set(&self, picks: u32) {
        self.0.store(picks, Relaxed);
    }

    /// Counts a pick. Returns `false` if none is left.
    #[inline(always)]
    pub fn spend(&self) -> bool {
        let Some(left) = self.left().checked_sub(1) else {
            roving_pthread::cold_path();
            return false;
        };
        self.set(left);
        true
    }
}
