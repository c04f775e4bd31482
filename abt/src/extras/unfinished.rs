//! Counts the ULTs that `roving_spawn` puts in a runtime of `ABT_init`'s, so that they end before `abt.h` stops working.
//!
//! Any other runtime waits for its ULTs first and finalises the library afterwards, so its spawns are not counted.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving_sync::{Condvar, Mutex};

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static COUNT: Mutex<usize> = Mutex::new(0);
static NONE_LEFT: Condvar = Condvar::new();

pub fn set_counting(is_counting: bool) {
    IS_COUNTING.store(is_counting, Relaxed);
}

pub fn wait_for_all() {
    NONE_LEFT.wait_while(&mut COUNT.lock(), |count| *count > 0);
}

/// One ULT's share of the count.
pub(super) struct Unfinished(());

impl Unfinished {
    #[inline]
    pub fn admit() -> Option<Self> {
        if !IS_COUNTING.load(Relaxed) {
            return None;
        }
        *COUNT.lock() += 1;
        Some(Self(()))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let mut count = COUNT.lock();
        *count -= 1;
        if *count == 0 {
            NONE_LEFT.notify_all();
        }
    }
}
