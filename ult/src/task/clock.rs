//! The time with which waits are stamped. Reading it is one load, where a real clock would add a fifth to a wait.
//!
//! Workers advance it during maintenance and round their sleep, and so does the watchdog.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::shim::MODEL;
use roving_pthread::{CachePadded, HAS_DIAGNOSIS};

/// In milliseconds. It wraps after 49 days.
static CLOCK: CachePadded<AtomicU32> = CachePadded::new(AtomicU32::new(0));

#[inline(always)]
pub(super) fn stamp() -> u32 {
    CLOCK.load(Relaxed)
}

/// Brings the clock up to date.
#[inline(never)]
pub fn advance_clock() {
    if MODEL || !HAS_DIAGNOSIS {
        return;
    }
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: fills in `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    let now = (time.tv_sec * 1000 + time.tv_nsec / 1_000_000) as u32;
    if stamp() != now {
        CLOCK.store(now, Relaxed);
    }
}
