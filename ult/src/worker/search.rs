//! What a worker does when it has nothing to run: steal, spin briefly, and sleep.

use std::cell::Cell;
use std::time::Instant;

use roving_pthread::{Spinner, Watched};

use super::remote::Remote;
use super::run_queue::{RunQueue, claim};
use crate::task::Runnable;
use crate::task::clock::advance_clock;

/// How many deques one look covers, so that its cost does not grow with the runtime.
const VICTIMS_PER_LOOK: usize = 4;
/// A spinning worker watches its inbox all the time, but the others' deques only this often, since each look costs
/// their owners a cache miss. Until the first such look it does not count as searching, and so writes nothing shared.
const SPINS_PER_LOOK: u32 = 64;

#[derive(Default)]
pub(crate) struct Search {
    pub(super) spinner: Spinner,
    /// Whether the runtime counts this worker as searching.
    searching: Cell<bool>,
    /// How far round the members the last look ended, counted from this one.
    last_victim: Cell<usize>,
    /// How many ULTs had finished here when it last fell asleep.
    finished_at_sleep: Cell<usize>,
    pub steals: Watched<usize>,
}

impl Search {
    /// For a member whose thread has just started. It has counted as asleep so far.
    pub(super) fn wake_up(&self, queue: &RunQueue) {
        self.searching.set(queue.shared.idle.wake_up(queue.remote.number));
    }

    /// For a worker that has found something to run, or is stopping.
    pub(super) fn end(&self, RunQueue { shared, remote, .. }: &RunQueue) {
        if self.searching.replace(false) {
            shared.idle.end_search(remote.number);
            if shared.idle.needs_call() && shared.has_stealable_work() {
                shared.call_sleeper();
            }
        }
    }

    /// Returns `None` if nothing turned up, and `Some(None)` if there is mail.
    #[inline]
    pub(super) fn spin(&self, queue: &RunQueue, deadline: Option<Instant>) -> Option<Option<Runnable>> {
        let (mut spins, idle) = (0_u32, &queue.shared.idle);
        self.spinner.spin(deadline, || {
            if queue.remote.inbox.has_mail() {
                return Some(None);
            }
            spins += 1;
            if !spins.is_multiple_of(SPINS_PER_LOOK) || !queue.is_member {
                return None;
            }
            if !self.searching.get() && !idle.has_enough_searchers() {
                self.searching.set(true);
                idle.begin_search(queue.remote.number);
            }
            self.look(queue).map(Some)
        })
    }

    /// Sleeps until there is mail, a call or the deadline. Returns a ULT if it then finds one to steal.
    #[cold]
    pub(super) fn sleep(&self, queue: &RunQueue, deadline: Option<Instant>) -> Option<Runnable> {
        let (shared, remote) = (&queue.shared, &queue.remote);
        let park = || {
            remote.inbox.sleep_if_empty(|| _ = remote.parker.park(deadline));
            advance_clock();
        };
        if !queue.is_member {
            park();
            return None;
        }
        shared.idle.fall_asleep(remote.number, self.searching.get());
        if self.finished_at_sleep.replace(remote.tally.finished()) != self.finished_at_sleep.get() {
            shared.prompt_drainer();
        }
        let overlooked = shared.has_stealable_work();
        if !overlooked && queue.is_empty() {
            park();
        }
        let called = shared.idle.wake_up(remote.number);
        if overlooked && !called {
            // Whoever offered that work may have left it to us, so we owe the check that ends a search.
            shared.idle.begin_search(remote.number);
        }
        self.searching.set(called || overlooked);
        if called || overlooked { self.steal(queue, shared.members.len()) } else { None }
    }

    /// The next `count` other members, going round from where the last look ended.
    fn victims<'q>(&self, queue: &'q RunQueue, count: usize) -> impl Iterator<Item = &'q Remote> {
        let members = &queue.shared.members;
        let advance = move || {
            self.last_victim.set(self.last_victim.get() % (members.len() - 1) + 1);
            &*members[(queue.remote.number + self.last_victim.get()) % members.len()]
        };
        std::iter::repeat_with(advance).take(count.min(members.len() - 1))
    }

    /// Tries to steal from a few others.
    pub(super) fn look(&self, queue: &RunQueue) -> Option<Runnable> {
        if queue.is_member { self.steal(queue, VICTIMS_PER_LOOK) } else { None }
    }

    /// Takes a batch from the injector or from one of `count` other members, and returns its first ULT.
    fn steal(&self, queue: &RunQueue, count: usize) -> Option<Runnable> {
        let keep_batch = |first| {
            if !queue.deque.is_empty() {
                queue.announce_offers();
            }
            claim(first)
        };
        if let Some(ult) = take_injected(queue).and_then(keep_batch) {
            return Some(ult);
        }
        let mut stocked = self.victims(queue, count).filter(|victim| !victim.stealer.is_empty());
        let stolen = stocked.find_map(|victim| keep_batch(victim.stealer.steal_batch(&queue.deque)?))?;
        self.steals.count();
        Some(stolen)
    }

    /// Moves work into our deque: injected work, or else a member's. That is a batch if it has more ULTs than we do, and
    /// otherwise a single one, in case it is stuck in a long computation.
    ///
    /// All of it stays stealable, since whichever ULT runs next here may never give the worker back.
    pub(super) fn steal_while_busy(&self, queue: &RunQueue) {
        if !queue.is_member {
            return;
        }
        let entry = take_injected(queue).or_else(|| {
            let victim = self.victims(queue, 1).find(|victim| !queue.has_offers() && !victim.stealer.is_empty())?;
            let is_heavier = victim.tally.residents.count() > queue.remote.tally.residents.count();
            let stolen = if is_heavier { victim.stealer.steal_batch(&queue.deque) } else { victim.stealer.steal() }?;
            self.steals.count();
            Some(stolen)
        });
        if let Some(entry) = entry {
            queue.offer(entry);
        }
    }
}

fn take_injected(RunQueue { shared, deque, .. }: &RunQueue) -> Option<Runnable> {
    if shared.injector.is_empty() { None } else { shared.injector.steal_batch(deque) }
}
