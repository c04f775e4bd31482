//! When a later pool gets a turn, while ULTs that keep yielding in an earlier one shut it out.
//!
//! Argobots gives it none, so a ULT that polls for another pool's work hangs there. But a service may keep a progress
//! loop in a later pool, which blocks the stream whenever it runs. So a pool whose unit took long, and then only
//! yielded, waits many times as long for its next turn.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A loop in a later pool gets one part of the stream's time, for so many parts that it is shut out.
const SHARE: u32 = 16;
/// One long step must not keep a poller waiting for minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// The wait for the first turn, of whose length nothing is known.
const FIRST_WAIT: Duration = Duration::from_millis(1);

/// One pool's, under one scheduler. Only that scheduler's ULT and the units that it runs use it.
pub struct Turn {
    made: Instant,
    /// The nanoseconds from `made` to when the pool was found to be shut out, or zero if it has run since.
    shut_out_since: AtomicU64,
    /// In nanoseconds.
    wait: AtomicU64,
}

impl Turn {
    pub fn new() -> Self {
        Self { made: Instant::now(), shut_out_since: 0.into(), wait: (FIRST_WAIT.as_nanos() as u64).into() }
    }

    /// The earlier pools have made way by themselves.
    #[inline(always)]
    pub fn note_let_in(&self) {
        self.shut_out_since.store(0, Relaxed);
    }

    /// Notes that the pool has a unit and is shut out. Returns whether its turn has come.
    pub fn is_due(&self) -> bool {
        let now = self.made.elapsed().as_nanos() as u64;
        let since = self.shut_out_since.compare_exchange(0, now, Relaxed, Relaxed).err().unwrap_or(now);
        now - since >= self.wait.load(Relaxed)
    }

    /// `run` returns whether its unit wants another turn. Work that ends or waits is not held against the pool.
    pub fn give(&self, run: impl FnOnce() -> bool) {
        let start = Instant::now();
        let wait = if run() { LONGEST_WAIT.min(start.elapsed() * SHARE) } else { Duration::ZERO };
        self.wait.store(wait.as_nanos() as u64, Relaxed);
        self.note_let_in();
    }
}
