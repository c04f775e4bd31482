//! Keeps fruitless work to a small share of the time.

use std::time::{Duration, Instant};

/// Work may take one part in so many.
const SHARE: u32 = 32;
/// At most the share of so long a time can be saved up.
const SAVINGS: Duration = Duration::from_millis(2);

/// When some recurring work has next earned its time.
#[derive(Debug, Default)]
pub struct TimeShare {
    due: Option<Instant>,
    last_cost: Duration,
}

impl TimeShare {
    /// Whether the work may be done now.
    #[inline]
    pub fn is_due(&self, now: Instant) -> bool {
        self.due.is_none_or(|due| due <= now)
    }

    /// About how long the work took last time.
    #[inline]
    pub fn last_cost(&self) -> Duration {
        self.last_cost
    }

    /// Counts work that began at `start`, and returns the present time.
    pub fn charge(&mut self, start: Instant) -> Instant {
        let end = Instant::now();
        self.charge_span(start, end);
        end
    }

    fn charge_span(&mut self, start: Instant, end: Instant) {
        // Work that was preempted looks dear, so a rise is believed only as it repeats.
        self.last_cost = (end - start).min(self.last_cost * 4 + Duration::from_micros(1));
        let earliest = start.checked_sub(SAVINGS).unwrap_or(start);
        self.due = Some(self.due.unwrap_or(earliest).clamp(earliest, end) + self.last_cost * SHARE);
    }
}

#[cfg(all(test, not(roving_loom)))]
mod tests {
    use super::*;

    #[test]
    fn work_takes_its_share_whatever_it_and_the_rest_cost() {
        for (work, rest) in [(100, 50), (100, 20_000), (300_000, 1_000), (5_000, 1_000_000)] {
            let [work, rest] = [work, rest].map(Duration::from_nanos);
            let (mut time_share, start, mut spent) = (TimeShare::default(), Instant::now(), Duration::ZERO);
            let mut now = start;
            while now - start < Duration::from_millis(500) {
                while time_share.is_due(now) {
                    time_share.charge_span(now, now + work);
                    (now, spent) = (now + work, spent + work);
                }
                now += rest;
            }
            let parts = (now - start).div_duration_f64(spent);
            assert!((25.0..36.0).contains(&parts), "{parts} for {work:?} beside {rest:?}");
        }
    }

    #[test]
    fn one_preemption_brings_no_long_silence() {
        let (mut time_share, start) = (TimeShare::default(), Instant::now());
        let end = start + Duration::from_millis(10);
        time_share.charge_span(start, end);
        assert!(time_share.is_due(end + Duration::from_micros(50)));
    }
}
