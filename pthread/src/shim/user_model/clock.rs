//! Time in a program's model: a deadline passes as soon as a thread sleeps until it.
//!
//! loom also tries running the other threads first, so a timed wait ends both ways. Each deadline passes by itself, and
//! not with all earlier ones. A program may take its deadlines from the real clock, and their order would then differ
//! from one execution to the next.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use super::{per_execution, thread, thread_local};
use crate::lock;

/// After so many timeouts a thread may be trying again for ever, and has to let the others run.
const TIMEOUTS_BEFORE_YIELDING: u32 = 3;

static PASSED: Mutex<BTreeSet<Instant>> = Mutex::new(BTreeSet::new());

/// A time that differs at each call, so that no two timeouts share a deadline. It is years ahead of the real clock.
pub fn now() -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(|| Instant::now() + Duration::from_secs(1 << 30));
    static CALLS: AtomicU64 = AtomicU64::new(0);
    *START + Duration::from_nanos(per_execution(&CALLS).fetch_add(1, Relaxed))
}

/// Whether a thread has slept until `deadline`.
pub fn is_due(deadline: Instant, _now: Instant) -> bool {
    lock(&per_execution(&PASSED)).contains(&deadline)
}

pub(super) fn sleep_until(deadline: Instant) {
    thread_local!(static TIMEOUTS: Cell<u32> = Cell::new(0));

    if TIMEOUTS.with(|timeouts| timeouts.replace(timeouts.get() + 1)) >= TIMEOUTS_BEFORE_YIELDING {
        thread::yield_now();
    }
    lock(&per_execution(&PASSED)).insert(deadline);
}
