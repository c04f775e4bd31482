//! The order in which a poller tests the waiters' conditions.
//!
//! MPI cannot say which request has completed, and testing them all makes every message pay for every blocked waiter.
//! But messages mostly complete in the order of their waits, and MPI matches fastest when waiters are woken, and so
//! post again, in that order. So the table keeps it, and each round looks in four places:
//!
//! | Place | Finds |
//! |---|---|
//! | The oldest waiter | A stream of completions in order |
//! | The frontier, just after the newest waiter to have completed | Such a stream, behind any number of blocked waiters |
//! | One of the newest waiters | An active waiter that has yet to move the frontier |
//! | A cursor that sweeps the whole table | Everything else, so that nobody starves |
//!
//! Each look goes on for as long as it finds completions. The sweep advances with the clock, and so takes a fixed
//! share of the worker's time however rarely the poller runs.

use std::time::{Duration, Instant};

/// A table with no more waiters than this is simply tested whole.
const SMALL: usize = 4;
/// The most waiters that one look wakes, so that they answer while the peer is still sending.
const BATCH: usize = 64;
/// How many places count as the newest.
const RECENT: usize = 32;
/// The sweep tests one more waiter for each such time since the last round.
const SWEEP_PACE: Duration = Duration::from_nanos(1024);

/// What a waiter waits for.
pub(super) trait Condition {
    /// Returns whether it holds, in which case its waiter has been told, and it must not be tested again.
    fn test(&mut self) -> bool;
}

/// Conditions in the order of their arrival.
pub(super) struct Table<C> {
    /// Those that have held leave gaps, until there are enough to be worth closing.
    places: Vec<Option<C>>,
    live: usize,
    /// Every place before this one is a gap.
    oldest: usize,
    frontier: usize,
    /// How far from the end the next look at the newest is.
    recent: usize,
    sweep: usize,
    last_round: Instant,
}

impl<C> Default for Table<C> {
    fn default() -> Self {
        Self { places: Vec::new(), live: 0, oldest: 0, frontier: 0, recent: 0, sweep: 0, last_round: Instant::now() }
    }
}

impl<C: Condition> Table<C> {
    pub fn extend(&mut self, conditions: impl ExactSizeIterator<Item = C>) {
        self.live += conditions.len();
        self.places.extend(conditions.map(Some));
    }

    /// Tests some of the conditions, and returns how many of them held.
    pub fn round(&mut self) -> usize {
        let before = self.live;
        if before <= SMALL {
            self.look(self.oldest, SMALL);
        } else {
            let now = Instant::now();
            let elapsed = now - std::mem::replace(&mut self.last_round, now);
            self.look_around(1 + (elapsed.as_nanos() as u64 / SWEEP_PACE.as_nanos() as u64) as usize);
        }
        if self.live < before {
            self.tidy();
        }
        before - self.live
    }

    fn look_around(&mut self, sweep_length: usize) {
        let before = self.live;
        let reached = self.look(self.oldest, 1);
        if before - self.live < BATCH {
            self.look(self.frontier.max(reached), 1);
        }
        if self.live == before {
            self.recent = self.recent % RECENT + 1;
            self.look(self.places.len().saturating_sub(self.recent), 1);
        }
        if self.sweep >= self.places.len() {
            self.sweep = 0;
        }
        self.sweep = self.look(self.sweep.max(self.oldest), sweep_length);
    }

    /// Tests from `place` on until it has had so many misses. Returns where it stopped.
    fn look(&mut self, mut place: usize, mut misses: usize) -> usize {
        let mut hits = 0;
        while misses > 0
            && hits < BATCH
            && let Some(slot) = self.places.get_mut(place)
        {
            place += 1;
            match slot.as_mut().map(C::test) {
                Some(true) => {
                    *slot = None;
                    hits += 1;
                    self.frontier = self.frontier.max(place);
                }
                Some(false) => misses -= 1,
                None => {}
            }
        }
        self.live -= hits;
        place
    }

    fn tidy(&mut self) {
        self.oldest += self.places[self.oldest..].iter().take_while(|slot| slot.is_none()).count();
        if self.places.len() > 2 * self.live + RECENT {
            let live_before = |place: usize| self.places.iter().take(place).flatten().count();
            (self.oldest, self.frontier, self.sweep) = (0, live_before(self.frontier), live_before(self.sweep));
            self.places.retain(Option::is_some);
        }
    }
}
