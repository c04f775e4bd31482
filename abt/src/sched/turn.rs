//! When a later pool gets a turn, while ULTs that keep yielding in an earlier one shut it out.
//!
//! Argobots gives it none, so a ULT that polls for another pool's work hangs there. But a service may keep a progress
//! loop in a later pool, which blocks the stream whenever it runs. So a pool whose unit took long, and then only
//! yielded, waits many times as long for its next turn.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A loop in a later pool gets one part of the stream's time, for so many parts that it is shut out.
const SHARE: u32 = 16;
/// One long step must not keep a poller waiting for minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// The wait for the first turn, of whose length nothing is known.
const FIRST_WAIT: Duration = Duration::from_millis(1);

/// One pool's.
pub struct Turn {
    /// When the pool was found to be shut out, if it has not run since.
    shut_out_since: Cell<Option<Instant>>,
    wait: Cell<Duration>,
}

impl Turn {
    pub fn new() -> Self {
        Self { shut_out_since: Cell::new(None), wait: Cell::new(FIRST_WAIT) }
    }

    /// The earlier pools have made way by themselves.
    #[inline(always)]
    pub fn note_let_in(&self) {
        self.shut_out_since.set(None);
    }

    /// Notes that the pool has a unit and is shut out. Returns whether its turn has come.
    pub fn is_due(&self) -> bool {
        let now = Instant::now();
        let since = self.shut_out_since.get().unwrap_or(now);
        self.shut_out_since.set(Some(since));
        now - since >= self.wait.get()
    }

    /// `run` returns whether its unit wants another turn. Work that ends or waits is not held against the pool.
    pub fn give(&self, run: impl FnOnce() -> bool) {
        let start = Instant::now();
        self.wait.set(if run() { LONGEST_WAIT.min(start.elapsed() * SHARE) } else { Duration::ZERO });
        self.note_let_in();
    }
}
