//! What a worker does when it has nothing to run: steal, spin briefly, and sleep.

use std::cell::Cell;
use std::time::Instant;

use roving_pthread::{Backoff, Spinner, shim};

use super::life::Worker;
use super::remote::Remote;
use super::run_queue::claim;
use super::switch::Picker;
use crate::inspect::advance_clock;
use crate::task::Runnable;

/// How many deques one look covers, so that its cost does not grow with the runtime.
const VICTIMS_PER_LOOK: usize = 4;
/// A spinning worker watches its inbox all the time, but the others' deques only this often, since each look costs
/// their owners a cache miss. Until the first such look it does not count as searching, and so writes nothing shared.
const SPINS_PER_LOOK: u32 = 64;

pub(super) struct Search {
    spinner: Spinner,
    /// Whether the runtime counts this worker as searching.
    searching: Cell<bool>,
    last_victim: Cell<usize>,
    /// How many ULTs had finished here when it last fell asleep.
    finished_at_sleep: Cell<usize>,
}

impl Search {
    pub fn new(number: usize) -> Self {
        Self {
            spinner: Spinner::default(),
            searching: Cell::new(false),
            last_victim: Cell::new(number),
            finished_at_sleep: Cell::new(0),
        }
    }
}

impl Worker {
    /// Runs ULTs until the remote is stopped.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, and the running unit its first runner.
    pub(super) unsafe fn run_scheduler(&self) {
        self.dispatch.scheduler.set(self.running());
        // SAFETY: the caller's promise.
        unsafe {
            // Worker 0's scheduler is first entered by a ULT that may have left it a successor.
            self.run_deferred();
            if self.is_member() && self.remote.number != 0 {
                self.search.searching.set(self.shared.idle.wake_up(self.remote.number));
            }
            let mut next = self.wait_for_work();
            while let Some(ult) = next {
                self.run_one(ult, Picker::WORKER, None);
                next = self.next().or_else(|| self.wait_for_work());
            }
        }
    }

    #[inline(never)]
    fn wait_for_work(&self) -> Option<Runnable> {
        let mut backoff = Backoff::default();
        let found = loop {
            let deadline = self.fire_timers(shim::now);
            if let Some(ult) = self.next() {
                break Some(ult);
            }
            if self.has_offers() {
                // They are being left to another worker, for a moment.
                backoff.snooze();
            } else if let Some(ult) = self.steal(VICTIMS_PER_LOOK) {
                break Some(ult);
            } else if self.may_stop() {
                break None;
            } else if let Some(ult) = self.spin(deadline).unwrap_or_else(|| self.sleep(deadline)) {
                break Some(ult);
            }
        };
        if self.search.searching.replace(false) {
            self.shared.idle.end_search(self.remote.number);
            if self.shared.idle.needs_call() && self.shared.has_stealable_work() {
                self.shared.call_sleeper();
            }
        }
        found
    }

    /// With nothing else to run, a ULT watches for its wake-up for a moment before it parks, and returns whether it
    /// came. Its waker then has neither the inbox nor the links to fetch from this CPU.
    #[inline(never)]
    pub(super) fn linger(&self) -> bool {
        self.running().correct_stamp();
        let state = &self.running().state;
        let has_work = || self.remote.inbox.has_mail() || self.policy().is_some_and(|policy| policy.has_work());
        let watch = || if state.take_wake() { Some(true) } else { has_work().then_some(false) };
        self.search.spinner.glance(watch).unwrap_or(false)
    }

    /// The runtime has drained before a member is stopped. Any other worker first finishes its own ULTs.
    fn may_stop(&self) -> bool {
        self.remote.is_stopping() && (self.is_member() || self.remote.tally.spawned() == self.remote.tally.finished())
    }

    /// Returns `None` if nothing turned up, and `Some(None)` if there is mail.
    #[inline]
    fn spin(&self, deadline: Option<Instant>) -> Option<Option<Runnable>> {
        let mut spins = 0_u32;
        self.search.spinner.spin(deadline, || {
            if self.remote.inbox.has_mail() {
                return Some(None);
            }
            spins += 1;
            if !spins.is_multiple_of(SPINS_PER_LOOK) || !self.is_member() {
                return None;
            }
            if !self.search.searching.get() && !self.shared.idle.has_enough_searchers() {
                self.search.searching.set(true);
                self.shared.idle.begin_search(self.remote.number);
            }
            self.steal(VICTIMS_PER_LOOK).map(Some)
        })
    }

    /// Sleeps until there is mail, a call or the deadline. Returns a ULT if it then finds one to steal.
    #[cold]
    fn sleep(&self, deadline: Option<Instant>) -> Option<Runnable> {
        let (shared, remote) = (&self.shared, &self.remote);
        let park = || {
            self.stacks.clear_others();
            remote.inbox.sleep_if_empty(|| _ = remote.parker.park(deadline));
            advance_clock();
        };
        if !self.is_member() {
            park();
            return None;
        }
        shared.idle.fall_asleep(remote.number, self.search.searching.get());
        if self.search.finished_at_sleep.replace(remote.tally.finished()) != self.search.finished_at_sleep.get() {
            shared.prompt_drainer();
        }
        let overlooked = shared.has_stealable_work();
        if !overlooked && self.ready.is_empty() && !self.has_offers() {
            park();
        }
        let called = shared.idle.wake_up(remote.number);
        if overlooked && !called {
            // Whoever offered that work may have left it to us, so we owe the check that ends a search.
            shared.idle.begin_search(remote.number);
        }
        self.search.searching.set(called || overlooked);
        if called || overlooked { self.steal(shared.members.len()) } else { None }
    }

    /// The next `count` other members, going round from where the last look ended.
    fn victims(&self, count: usize) -> impl Iterator<Item = &Remote> {
        let (members, last) = (&self.shared.members, &self.search.last_victim);
        let advance = move || {
            last.set(if last.get() + 1 < members.len() { last.get() + 1 } else { 0 });
            &*members[last.get()]
        };
        std::iter::repeat_with(advance)
            .filter(|remote| remote.number != self.remote.number)
            .take(count.min(members.len() - 1))
    }

    /// Takes a batch from the injector or from one of `count` other members, and returns its first ULT.
    fn steal(&self, count: usize) -> Option<Runnable> {
        if !self.is_member() {
            return None;
        }
        self.take_injected().and_then(|first| self.keep_batch(first)).or_else(|| {
            let mut stocked = self.victims(count).filter(|victim| !victim.stealer.is_empty());
            let stolen = stocked.find_map(|victim| self.keep_batch(victim.stealer.steal_batch(&self.deque)?));
            stolen.inspect(|_| self.vitals.steals.count())
        })
    }

    /// Moves work into our deque: injected work, or else a member's. That is a batch if it has more ULTs than we do, and
    /// otherwise a single one, in case it is stuck in a long computation.
    ///
    /// All of it stays stealable, since whichever ULT runs next here may never give the worker back.
    pub(super) fn steal_while_busy(&self) {
        if !self.is_member() {
            return;
        }
        let entry = self.take_injected().or_else(|| {
            let victim = self.victims(1).find(|victim| !self.has_offers() && !victim.stealer.is_empty())?;
            let is_heavier = victim.tally.residents.count() > self.remote.tally.residents.count();
            let stolen = if is_heavier { victim.stealer.steal_batch(&self.deque) } else { victim.stealer.steal() };
            stolen.inspect(|_| self.vitals.steals.count())
        });
        if let Some(entry) = entry {
            self.offer(entry);
        }
    }

    fn take_injected(&self) -> Option<Runnable> {
        if self.shared.injector.is_empty() { None } else { self.shared.injector.steal_batch(&self.deque) }
    }

    fn keep_batch(&self, first: Runnable) -> Option<Runnable> {
        if !self.deque.is_empty() {
            self.announce_offers();
        }
        claim(first)
    }
}
