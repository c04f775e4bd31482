//! Notices that MPI is at work although nothing completes, so that the poller does not nap.
//!
//! A long message may move only a few fragments for each call at either end, and MPI does not say when it has moved
//! one. But a round that copies takes far longer than one that finds nothing. So does one that is interrupted, or finds
//! the cache cold, so it takes several in close succession to count. A mistake costs only time or CPU.

use std::time::{Duration, Instant};

/// Rounds are timed only after so many in a row have found nothing, so that a busy poller reads no clock.
const QUIET_ROUNDS: u32 = 64;
/// A round is slow if it takes this much longer than [`SLOWDOWN`] times its least.
const MARGIN: Duration = Duration::from_micros(1);
const SLOWDOWN: u32 = 3;
/// After a slow round the poller looks for another, for this many times as long, but at most [`LONGEST_WATCH`].
const WATCH: u32 = 4;
const LONGEST_WATCH: Duration = Duration::from_micros(50);
const SLOW_ROUNDS: u32 = 3;

#[derive(Default)]
pub(super) struct Stir {
    quiet_rounds: u32,
    /// The least time for one test, since the last event.
    quickest: Option<Duration>,
}

impl Stir {
    /// Runs `round`, which gives how many events it saw and how many tests to judge its time by, and more rounds if
    /// MPI seems to be at work. Returns the number of events, of which such work is one.
    #[inline]
    pub fn watch(&mut self, mut round: impl FnMut() -> (usize, u32)) -> usize {
        if self.quiet_rounds < QUIET_ROUNDS {
            let (events, _) = round();
            self.quiet_rounds = if events == 0 { self.quiet_rounds + 1 } else { 0 };
            return events;
        }
        self.watch_by(Instant::now, round)
    }

    fn watch_by(&mut self, clock: impl Fn() -> Instant, mut round: impl FnMut() -> (usize, u32)) -> usize {
        let mut now = clock();
        let (mut end, mut slow_rounds) = (now, 0);
        while now <= end && slow_rounds < SLOW_ROUNDS {
            let (events, tests) = round();
            if events > 0 || tests == 0 {
                *self = Self::default();
                return events;
            }
            let took = clock() - now;
            now += took.max(Duration::from_nanos(1));
            let quickest = *self.quickest.insert((took / tests).min(self.quickest.unwrap_or(took)));
            if took > MARGIN + quickest * tests * SLOWDOWN {
                (end, slow_rounds) = (now + (took * WATCH).min(LONGEST_WATCH), slow_rounds + 1);
            }
        }
        (slow_rounds == SLOW_ROUNDS).into()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// How many events are seen in rounds that take so many nanoseconds in turn.
    fn events(pattern: &[u64]) -> usize {
        let (now, mut stir, mut rounds) = (Cell::new(Instant::now()), Stir::default(), pattern.iter().cycle());
        let mut round = || (now.set(now.get() + Duration::from_nanos(*rounds.next().unwrap())), (0, 1)).1;
        (0..2000).map(|_| stir.watch_by(|| now.get(), &mut round)).sum()
    }

    #[test]
    fn a_stream_of_copies_is_work() {
        assert!(events(&[50, 50, 50, 4000]) > 100);
    }

    #[test]
    fn rounds_that_are_always_slow_or_seldom_slow_are_not() {
        assert_eq!(events(&[30_000]), 0);
        assert_eq!(events(&[&[100; 600][..], &[20_000]].concat()), 0);
    }
}
