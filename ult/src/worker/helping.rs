//! A joiner runs its unstarted target itself, which makes fork-join depth-first.
//!
//! Such a *helper* never suspends, so now and then it gives each of the worker's other ULTs a turn, as their runner. If
//! it yielded, the worker would start the oldest ULT in the deque. In a fork-join that is the largest branch, and each
//! branch that is open holds a stack for each of its levels.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Worker;
use super::run_queue::{MAX_STREAK, claim};
use crate::task::{Placement, Runnable, Ult};

/// How long a helper keeps the worker before the others get a turn.
const SPELL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Helping {
    spell_began: Cell<Option<Instant>>,
    /// Whether a helper is giving the others their turns. One of those that is a helper too is a *rival*.
    is_sharing: Cell<bool>,
    rival_has_yielded: Cell<bool>,
    /// For how many more rounds of turns the last rival is remembered.
    rivals_remembered: Cell<u32>,
    /// When the oldest ULT in the deque was last started, and how long the next has to wait.
    oldest_started: Cell<Option<(Instant, Duration)>>,
}

impl Worker {
    /// Runs `target` until it first suspends, if it has not started. Returns `true` only if it is now done. `self` is
    /// not to be used afterwards.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, and the caller a ULT that may suspend. It must hold the only handle to
    /// `target`, and call this at most once for it.
    #[inline(always)]
    pub(crate) unsafe fn help(&self, target: &Ult) -> bool {
        // SAFETY: the caller's promise, and a ULT that can be claimed is one that any worker may start.
        unsafe {
            let Some(child) = self.queue.claim_for_joiner(target) else { return false };
            target.placement.set(Placement::On(self.id()));
            (self.run_inline(child) || self.yield_after_inline(target)) && self.count_help(true)
        }
    }

    /// Runs the newest unstarted ULT until it first suspends, if it belongs to `scope`. Returns whether to go on.
    ///
    /// One that suspends is a sign that the rest are long-lived too, and those are better left to be spread.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, and the caller a ULT that may suspend.
    pub(crate) unsafe fn help_scope(&self, scope: usize) -> bool {
        let Some(entry) = self.queue.pop_newest_if(|newest| newest.scope.load(Relaxed) == scope) else { return false };
        let Some(ult) = claim(entry) else { return true };
        let residents = self.remote().tally.residents.count();
        // SAFETY: the caller's promise.
        unsafe {
            self.run_alone(ult);
            self.count_help(self.remote().tally.residents.count() <= residents)
        }
    }

    /// Counts a ULT that a joiner has run, and returns `has_ended`. If it has not, the joiner is about to wait, which
    /// lets the others run anyway.
    #[inline(always)]
    unsafe fn count_help(&self, has_ended: bool) -> bool {
        if has_ended && !self.spend() {
            // SAFETY: our callers' promise. They were runners, and so are still on this worker.
            unsafe { self.maintain_while_helping() };
        }
        has_ended
    }

    /// # Safety
    ///
    /// As for [`help`](Self::help).
    #[cold]
    unsafe fn maintain_while_helping(&self) {
        let (helping, queued) = (&self.helping, self.queue.deque.len());
        self.collect();
        let Some(now) = self.maintenance.last() else { return };
        let began = helping.spell_began.get().unwrap_or(now);
        helping.spell_began.set(Some(began));
        let is_over = now - began >= SPELL;
        let was_sharing = helping.is_sharing.replace(true);
        // SAFETY: the caller's promise. A runner is resumed only on its own worker.
        unsafe {
            self.start_newcomers(queued);
            if is_over && !was_sharing {
                self.give_turns(now);
            }
        }
        helping.is_sharing.set(was_sharing);
        helping.spell_began.set(Some(began).filter(|_| !is_over));
        if is_over && was_sharing {
            helping.rival_has_yielded.set(true);
            // SAFETY: the caller's promise.
            unsafe { self.yield_running(false) };
        }
    }

    /// Gives a turn to each ULT that has started, and perhaps to the oldest that has not.
    ///
    /// That one may be a bystander that the helper waits for, or else another branch. Only running it tells. So each
    /// that proves to be a rival makes the next wait four times as long, until there are no rivals left.
    ///
    /// # Safety
    ///
    /// As for [`give_turn`](Self::give_turn).
    unsafe fn give_turns(&self, now: Instant) {
        let (helping, round) = (&self.helping, self.queue.ready.take());
        let run = |ult| {
            let queued = self.queue.deque.len();
            // SAFETY: the caller's promise.
            unsafe {
                let is_rival = self.give_turn(ult);
                if !is_rival {
                    self.start_newcomers(queued);
                }
                is_rival
            }
        };
        while let Some(ult) = round.pop() {
            run(ult);
        }
        match helping.rivals_remembered.get().checked_sub(1) {
            Some(rounds) => helping.rivals_remembered.set(rounds),
            None => helping.oldest_started.set(None),
        }
        let (since, wait) = helping.oldest_started.get().unwrap_or((now - SPELL, SPELL));
        if now - since >= wait
            && let Some(oldest) = self.queue.deque.take_oldest().and_then(claim)
            && run(oldest)
        {
            helping.oldest_started.set(Some((now, wait.saturating_mul(4))));
        }
    }

    /// Starts the ULTs that have come into the deque since it held `queued`. They are no part of the helper's work.
    ///
    /// # Safety
    ///
    /// As for [`give_turn`](Self::give_turn).
    unsafe fn start_newcomers(&self, queued: usize) {
        // They may spawn in turn, for ever.
        for _ in 0..self.queue.deque.len().saturating_sub(queued) + MAX_STREAK as usize {
            let newest = if self.queue.deque.len() > queued { self.queue.deque.pop() } else { None };
            // SAFETY: the caller's promise.
            if newest.is_none_or(|newest| claim(newest).is_some_and(|ult| unsafe { self.give_turn(ult) })) {
                return;
            }
        }
    }

    /// Runs `ult` until it suspends or ends, and returns whether it is a rival.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn give_turn(&self, ult: Runnable) -> bool {
        const MEMORY: u32 = 256;
        self.helping.spell_began.set(None);
        // SAFETY: the caller's promise.
        unsafe { self.run_alone(ult) };
        let is_rival = self.helping.rival_has_yielded.take();
        if is_rival {
            self.helping.rivals_remembered.set(MEMORY);
        }
        is_rival
    }

    #[inline(never)]
    unsafe fn run_alone(&self, ult: Runnable) {
        // SAFETY: our callers promise what `run` asks.
        unsafe { self.run(ult, None) };
    }
}
