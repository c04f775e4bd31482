//! Firing a worker's timers on time.
//!
//! An idle worker sleeps until its earliest timer, and a busy one looks at the clock when its budget runs out. A budget
//! is a count of picks, and may last any time. So when a timer is overdue the timekeeper empties the budget, and the
//! worker fires the timer at its next pick. If another worker could run the ULT, the timekeeper fires the timer itself.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::{Duration, Instant};

use roving_pthread::shim;

use super::queues::timers::{Firing, Key};
use super::remote::Remote;
use crate::timekeeper::{Duty, Timekeeper};

/// How long a timer is left to its worker. The timekeeper wakes at most about twice in this time.
const GRACE: Duration = Duration::from_micros(700);

/// The worker's side of its timers.
pub(super) struct Deadlines {
    /// No timer is due before this. There is none if this is `None`.
    next: Cell<Option<Instant>>,
    remote: Arc<Remote>,
    timekeeper: Arc<Timekeeper>,
}

/// A timer that has been set. It stays with its worker if the ULT moves.
#[must_use = "it is to be cancelled"]
pub(super) struct Timer(Arc<Remote>, Firing, Key);

impl Timer {
    /// Returns `false` if it has fired already.
    pub fn cancel(self) -> bool {
        self.0.timers.cancel(self.1, self.2)
    }
}

impl Deadlines {
    pub fn new(remote: &Arc<Remote>, timekeeper: &Arc<Timekeeper>) -> Self {
        timekeeper.add(Arc::<Remote>::downgrade(remote));
        Self { next: Cell::new(None), remote: remote.clone(), timekeeper: timekeeper.clone() }
    }

    pub fn set(&self, deadline: Instant, firing: Firing, waker: Waker) -> Timer {
        // Addresses differ between a model's executions, and the order of timers must not.
        static TICKETS: AtomicUsize = AtomicUsize::new(0);
        let id =
            if shim::USER_MODEL { shim::per_execution(&TICKETS).fetch_add(1, Relaxed) } else { waker.data().addr() };
        let key = (deadline, id);
        self.remote.timers.add(firing, key, waker);
        self.expect(deadline);
        Timer(self.remote.clone(), firing, key)
    }

    pub fn fire_if_due(&self, now: Instant) {
        if self.next.get().is_some_and(|next| next <= now) {
            self.fire(|| now);
        }
    }

    /// Fires the timers that are due, and returns the earliest deadline left.
    #[inline]
    pub fn fire(&self, now: impl FnOnce() -> Instant) -> Option<Instant> {
        self.next.take()?;
        let now = now();
        let next = self.remote.timers.fire(Firing::ByWorker, |deadline| shim::is_due(deadline, now))?;
        self.expect(next);
        Some(next)
    }

    fn expect(&self, deadline: Instant) {
        self.next.set(Some(self.next.get().map_or(deadline, |next| next.min(deadline))));
        if let Some(overdue) = deadline.checked_add(GRACE) {
            self.timekeeper.attend_by(overdue);
        }
    }
}

impl Duty for Remote {
    fn attend(&self, now: Instant) -> Option<Instant> {
        let shared = self.timers.fire(Firing::ByAnybody, |deadline| deadline <= now);
        let earliest = self.timers.earliest()?;
        let lateness = now.saturating_duration_since(earliest);
        if lateness.is_zero() {
            return earliest.checked_add(GRACE);
        }
        self.budget.empty();
        // The worker may miss that, so ask again, but ever more seldom: it may be blocked for hours.
        let again = now + lateness.max(GRACE);
        Some(shared.and_then(|shared| shared.checked_add(GRACE)).map_or(again, |shared| shared.min(again)))
    }
}
