//! A time at which one thread wakes, and which any thread can bring forward.

use std::time::{Duration, Instant};

use crate::Parker;
use crate::shim::atomic::AtomicU64;
use crate::shim::atomic::Ordering::Relaxed;
use crate::shim::{self, has_passed};

const NEVER: u64 = u64::MAX;

/// Wakes a thread that watches deadlines which others set.
///
/// A setter records its deadline under some lock, and then calls [`ring_by`](Self::ring_by). The sleeper clears the
/// alarm, and then reads the deadlines under those locks. So the sleeper sees the deadline, or the setter sees the alarm
/// cleared.
#[derive(Debug)]
pub struct Alarm {
    /// In nanoseconds from the origin.
    due: AtomicU64,
    origin: Instant,
    parker: Parker,
}

impl Default for Alarm {
    fn default() -> Self {
        Self { due: AtomicU64::new(NEVER), origin: shim::now(), parker: Parker::new() }
    }
}

impl Alarm {
    /// Returns whether that has brought it forward.
    fn lower(&self, deadline: Instant) -> bool {
        let due = deadline.saturating_duration_since(self.origin).as_nanos().try_into().unwrap_or(NEVER);
        self.due.fetch_update(Relaxed, Relaxed, |set| (due < set).then_some(due)).is_ok()
    }

    /// Makes the sleeper wake by the deadline. Returns `false`, having written nothing, if it was going to.
    pub fn ring_by(&self, deadline: Instant) -> bool {
        let is_sooner = self.lower(deadline);
        if is_sooner {
            self.parker.unpark();
        }
        is_sooner
    }

    /// For the sleeper, before it reads the deadlines.
    pub fn clear(&self) {
        self.due.swap(NEVER, Relaxed);
    }

    /// For a forked child, in which the sleeper does not exist. Another may then take its place.
    pub fn forget_sleeper(&self) {
        self.clear();
        self.parker.unpark();
    }

    /// Sleeps until `deadline`, or an earlier one that has been asked for since the alarm was cleared.
    pub fn sleep(&self, deadline: Option<Instant>) {
        if let Some(deadline) = deadline {
            self.lower(deadline);
        }
        loop {
            let due = Some(self.due.load(Relaxed)).filter(|&due| due != NEVER);
            let due = due.map(|due| self.origin + Duration::from_nanos(due));
            if has_passed(due) {
                return;
            }
            self.parker.park(due);
        }
    }
}
