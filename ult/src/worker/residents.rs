//! How many unfinished ULTs last ran on one worker.
//!
//! The worker counts those that come, and those that end there, with plain stores. Whoever takes one away counts that,
//! afterwards, so the worker never sees too few.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use roving_pthread::shim::atomic::AtomicUsize;

#[derive(Default)]
pub(crate) struct Residents {
    /// Only the worker writes it, so loom need not explore it.
    came: std::sync::atomic::AtomicUsize,
    departed: AtomicUsize,
}

impl Residents {
    /// Only for the worker itself.
    #[inline]
    pub fn add(&self, change: isize) {
        self.came.store(self.came.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }

    /// Counts one that another worker has taken. If this one has ended, it may be freed from then on.
    #[inline]
    pub fn depart(&self) {
        // Release: pairs with the acquire in `count`.
        self.departed.fetch_add(1, Release);
    }

    /// The caller then sees the move of each that is left out. For any thread but the worker's it is only a hint,
    /// until that worker has ended.
    #[inline]
    pub fn count(&self) -> isize {
        // Acquire: pairs with the release in `depart`.
        self.came.load(Relaxed).wrapping_sub(self.departed.load(Acquire)).cast_signed()
    }
}
