//! Parking with a deadline, and firing timers on time.
//!
//! An idle worker sleeps until its earliest timer, and a busy one looks at the clock when its budget runs out. A budget
//! is a count of picks, and may last any time. So when a timer is overdue the timekeeper empties the budget, and the
//! worker fires the timer at its next pick. If another worker could run the ULT, the timekeeper fires the timer itself.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::life::Worker;
use super::queues::timers::Firing;
use super::remote::Remote;
use super::waker;
use crate::task::{Placement, UltRef};
use crate::timekeeper::Duty;

/// How long a timer is left to its worker. The timekeeper wakes at most about twice in this time.
const GRACE: Duration = Duration::from_micros(700);

impl Worker {
    /// Suspends the running ULT until its waker is woken or the deadline comes.
    pub(super) fn park_until(&self, deadline: Instant) {
        let ult = self.running();
        ult.correct_stamp();
        let firing = match ult.placement.get() {
            // SAFETY: whoever set the pool promised that it outlives the ULT.
            Placement::Pool(pool) if unsafe { pool.as_ref() }.is_shared(ult) => Firing::ByAnybody,
            _ => Firing::ByWorker,
        };
        let (remote, key) = (self.remote.share(), (deadline, ult.id()));
        // SAFETY: a waker's data is a descriptor with a reference of its own.
        let waker = unsafe { Waker::new(UltRef::to(ult).into_raw().as_ptr().cast(), &waker::VTABLE) };
        remote.timers.add(firing, key, waker);
        self.expect_timer(self.next_timer.get().map_or(deadline, |next| next.min(deadline)), deadline);
        self.park();
        remote.timers.cancel(firing, key);
    }

    /// Fires the timers that are due, and returns the earliest deadline left.
    #[inline]
    pub fn fire_timers(&self, now: impl FnOnce() -> Instant) -> Option<Instant> {
        self.next_timer.take()?;
        let now = now();
        let next = self.remote.timers.fire(Firing::ByWorker, |deadline| deadline <= now)?;
        self.expect_timer(next, next);
        Some(next)
    }

    fn expect_timer(&self, earliest: Instant, watched: Instant) {
        self.next_timer.set(Some(earliest));
        if let Some(overdue) = watched.checked_add(GRACE) {
            self.shared.timekeeper.attend_by(overdue);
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
        self.budget.set(0);
        // The worker may miss that, so ask again, but ever more seldom: it may be blocked for hours.
        let again = now + lateness.max(GRACE);
        Some(shared.and_then(|shared| shared.checked_add(GRACE)).map_or(again, |shared| shared.min(again)))
    }
}
