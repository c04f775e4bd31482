//! The order in which a poller tests the waiters' conditions, and wakes them.
//!
//! MPI cannot say which request has completed, and testing them all makes every message pay for every blocked waiter.
//! But messages mostly complete in *runs*, in the order of their waits. So a round looks in a few places only:
//!
//! | Place | Finds |
//! |---|---|
//! | Where the last two runs ended | More of those runs, behind any number of blocked waiters |
//! | The oldest waiter, and one of the newest | The start of most runs |
//! | One a little beyond the last run | Its sequel, behind a straggler |
//! | A cursor that sweeps the whole table | Everything else, so that nobody starves |
//!
//! MPI searches its posted receives in order, so waking waiters, who then post again, in any other order makes
//! matching quadratic, and for good. A find is therefore traced back to the start of its run before anybody is woken.
//!
//! The sweep advances with the clock, and so takes a fixed share of the worker's time however rarely the poller runs.

use std::time::{Duration, Instant};

/// A table with no more waiters than this is simply tested whole.
const SMALL: usize = 4;
/// How far a run is followed in one round, so that its waiters answer while the peer is still sending.
const BATCH: usize = 16;
/// The waiters of a table up to this size stay in the cache.
const WARM: usize = 64;
/// A round that finds so many in a row is working off a backlog.
const BACKLOG: usize = 12;
/// How many places ahead of a run its waiters are fetched into the cache.
const AHEAD: usize = 4;
/// How many places count as near another.
const NEAR: usize = 32;
/// So many misses in a row mark the start of a run.
const STRAGGLERS: usize = 3;
/// The sweep tests one more waiter for each such time since the last round. A cold test can take a third of it.
const SWEEP_PACE: Duration = Duration::from_nanos(2048);

/// What a waiter waits for.
pub(super) trait Condition {
    /// Returns whether it holds. If so it is not tested again.
    fn test(&mut self) -> bool;

    /// Tells the waiter that it has held.
    fn wake(self);

    /// Hears that it is likely to be tested and woken next but a few.
    fn prefetch(&self) {}
}

/// Conditions in the order of their arrival.
pub(super) struct Table<C> {
    /// Those that have held leave gaps, until there are enough to be worth closing.
    places: Vec<Option<C>>,
    live: usize,
    /// Every place before this one is a gap.
    oldest: usize,
    /// Where the last run ended, and whether it had more than one waiter.
    frontier: usize,
    is_proven: bool,
    /// Where the last such run before that one ended.
    earlier: usize,
    sweep: usize,
    rounds: usize,
    /// How many tests the last round made.
    tests: u32,
    has_backlog: bool,
    last_round: Instant,
    /// The run that is being traced, backwards.
    traced: Vec<C>,
}

impl<C> Default for Table<C> {
    fn default() -> Self {
        Self {
            places: Vec::new(),
            live: 0,
            oldest: 0,
            frontier: 0,
            is_proven: false,
            earlier: 0,
            sweep: 0,
            rounds: 0,
            tests: 0,
            has_backlog: false,
            last_round: Instant::now(),
            traced: Vec::new(),
        }
    }
}

impl<C: Condition> Table<C> {
    pub fn extend(&mut self, conditions: impl ExactSizeIterator<Item = C>) {
        self.live += conditions.len();
        self.places.extend(conditions.map(Some));
    }

    /// At most how many waiters came after the last one to be woken.
    pub fn line(&self) -> usize {
        self.live.min(self.places.len() - self.frontier)
    }

    /// How many tests the last round made, or zero if cache misses may have decided how long it took.
    pub fn warm_tests(&self) -> u32 {
        if self.live <= WARM { self.tests } else { 0 }
    }

    /// Whether the last round was in the middle of a long run, so that perhaps none of its tests failed.
    pub fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    /// Tests some of the conditions, and returns how many of them held. The poller has so many `tables` to sweep.
    pub fn round(&mut self, tables: usize) -> usize {
        let before = self.live;
        (self.tests, self.has_backlog) = (0, false);
        if before <= SMALL {
            (self.oldest..self.places.len()).for_each(|place| self.take(place).into_iter().for_each(C::wake));
            self.frontier = self.oldest;
        } else {
            self.search(tables);
        }
        if self.live < before {
            self.tidy();
        }
        before - self.live
    }

    fn search(&mut self, tables: usize) {
        let (before, end) = (self.live, self.places.len());
        self.rounds = self.rounds.wrapping_add(1);
        let near = self.rounds / 4 % NEAR;
        self.look(self.frontier, &mut 1);
        let is_moving = self.live < before;
        self.has_backlog = before - self.live >= BACKLOG;
        let elsewhere = [self.earlier, self.oldest, end.saturating_sub(1 + near), self.frontier + 1 + near];
        if self.has_backlog {
            // A find further on would be traced back, and wake the whole backlog at once.
            self.look_before(self.frontier, elsewhere[self.rounds % 2].max(self.oldest), &mut 1);
        } else {
            // This nearly always fails, which is of use too: only then does MPI read the network.
            self.look(elsewhere[self.rounds % if is_moving { 3 } else { 4 }], &mut 1);
        }

        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.last_round, now);
        let mut misses = 1 + (elapsed.as_nanos() as u64 / SWEEP_PACE.as_nanos() as u64) as usize / tables;
        // What lies ahead of a run that is moving will be reached in its turn.
        let end = if is_moving { self.frontier } else { end };
        self.sweep = self.sweep.max(self.oldest);
        while misses > 0 && self.sweep < end {
            self.sweep = self.look_before(end, self.sweep, &mut misses);
        }
        if self.sweep >= end {
            self.sweep = 0;
        }
        // Slow tests must not earn the next sweep as many again.
        if self.tests as usize > BATCH && self.live == before {
            self.last_round = Instant::now();
        }
    }

    fn look(&mut self, start: usize, misses: &mut usize) -> usize {
        self.look_before(self.places.len(), start.max(self.oldest), misses)
    }

    /// Tests from `place` until it finds a run, which it wakes, or has used up `misses`. Returns where it stopped.
    fn look_before(&mut self, end: usize, mut place: usize, misses: &mut usize) -> usize {
        let start = place;
        while place < end && *misses > 0 {
            let is_gap = self.places[place].is_none();
            if let Some(found) = self.take(place) {
                return self.wake_run(found, place, start == self.frontier.max(self.oldest));
            }
            *misses -= usize::from(!is_gap);
            place += 1;
        }
        place
    }

    /// Wakes, in order, the run in which `found` had `place`. Returns where it stopped.
    fn wake_run(&mut self, found: C, place: usize, is_sequel: bool) -> usize {
        let before = self.live;
        self.traced.push(found);
        let (mut back, mut last_find, mut misses) = (place, place, 0);
        while back > self.oldest && misses < STRAGGLERS && last_find - back < NEAR {
            back -= 1;
            misses += usize::from(self.places[back].is_some());
            if let Some(found) = self.take(back) {
                self.traced.push(found);
                (last_find, misses) = (back, 0);
            }
        }
        self.traced.drain(..).rev().for_each(C::wake);

        let (mut next, end) = (place + 1, self.places.len().min(place + BATCH));
        while next < end && (self.places[next].is_none() || self.take(next).map(C::wake).is_some()) {
            next += 1;
        }
        if !is_sequel && self.is_proven {
            self.earlier = self.frontier;
        }
        (self.frontier, self.is_proven) = (next, is_sequel || self.live < before);
        next
    }

    /// Takes out the condition at `place`, if there is one and it holds.
    #[inline]
    fn take(&mut self, place: usize) -> Option<C> {
        self.tests += u32::from(self.places[place].is_some());
        let taken = self.places[place].take_if(C::test)?;
        self.live -= 1;
        if self.live > WARM
            && let Some(Some(ahead)) = self.places.get(place + AHEAD)
        {
            ahead.prefetch();
        }
        Some(taken)
    }

    fn tidy(&mut self) {
        self.oldest += self.places[self.oldest..].iter().take_while(|slot| slot.is_none()).count();
        if self.places.len() > 2 * self.live + NEAR {
            for place in [&mut self.oldest, &mut self.frontier, &mut self.earlier, &mut self.sweep] {
                *place = self.places.iter().take(*place).flatten().count();
            }
            self.places.retain(Option::is_some);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    /// Conditions by number, and what the table has done with them.
    #[derive(Default)]
    struct World {
        holding: RefCell<std::collections::HashSet<usize>>,
        woken: RefCell<Vec<usize>>,
        tests: Cell<usize>,
    }

    impl Condition for (&World, usize) {
        fn test(&mut self) -> bool {
            let &mut (world, number) = self;
            world.tests.update(|tests| tests + 1);
            world.holding.borrow_mut().remove(&number)
        }

        fn wake(self) {
            self.0.woken.borrow_mut().push(self.1);
        }
    }

    /// A round in which no time has passed.
    fn quick_round<C: Condition>(table: &mut Table<C>) -> usize {
        table.last_round = Instant::now() + Duration::from_secs(3600);
        table.round(1)
    }

    #[test]
    fn the_tests_per_message_do_not_grow_with_the_blocked() {
        for (blocked, active) in [(0, 1), (0, 300), (100, 1), (50_000, 1), (50_000, 300)] {
            let (world, mut table) = (&World::default(), Table::default());
            table.extend((0..blocked + active).map(|number| (world, number)));
            let mut deliver = |messages| {
                world.tests.set(0);
                for number in (blocked..blocked + active).cycle().take(messages) {
                    world.holding.borrow_mut().insert(number);
                    while quick_round(&mut table) == 0 {}
                    table.extend([(world, number)].into_iter());
                }
                world.tests.get()
            };
            deliver(active);
            assert!(deliver(3000) <= 10 * 3000, "{} tests, {blocked} blocked, {active} active", world.tests.get());
        }
    }

    #[test]
    fn waiters_are_woken_in_the_order_of_their_waits() {
        let (world, mut table) = (&World::default(), Table::default());
        table.extend((0..1000).map(|number| (world, number)));
        (0..500).for_each(|_| assert_eq!(quick_round(&mut table), 0));
        world.holding.borrow_mut().extend(0..1000);
        while quick_round(&mut table) > 0 {}
        assert!(world.woken.take().into_iter().eq(0..1000));
    }

    #[test]
    fn tables_with_one_poller_share_its_sweep() {
        let (world, mut table) = (&World::default(), Table::default());
        table.extend((0..100_000).map(|number| (world, number)));
        let start = Instant::now() - SWEEP_PACE * 50_000;
        table.last_round = start;
        table.round(100);
        let earned = (start.elapsed().as_nanos() / SWEEP_PACE.as_nanos()) as usize;
        assert!((500..=3 + earned / 100).contains(&world.tests.get()), "{} tests", world.tests.get());
    }

    #[test]
    fn a_backlog_is_woken_a_batch_at_a_time() {
        let (world, mut table) = (&World::default(), Table::default());
        table.extend((0..1000).map(|number| (world, number)));
        world.holding.borrow_mut().extend(0..1000);
        for _ in 0..1000 / BATCH {
            assert_eq!((quick_round(&mut table), table.has_backlog()), (BATCH, true));
        }
    }

    #[test]
    fn a_stream_of_completions_starves_nobody() {
        for starving in [0, 1, 500, 999] {
            let (world, mut table) = (&World::default(), Table::default());
            table.extend((0..1000).map(|number| (world, number)));
            world.holding.borrow_mut().insert(starving);
            for round in 0..2000 {
                let stream = 1000 + round * 2 * BATCH..1000 + (round + 1) * 2 * BATCH;
                table.extend(stream.clone().map(|number| (world, number)));
                world.holding.borrow_mut().extend(stream);
                quick_round(&mut table);
            }
            assert!(world.woken.borrow().contains(&starving));
        }
    }
}
