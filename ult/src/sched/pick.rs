//! Which of a worker's own ULTs runs next.
//!
//! New ULTs start oldest first and ahead of started ones, so that a yield after some spawns lets them all run. A joiner
//! runs its unstarted target itself, which makes fork-join depth-first. No queue starves another.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::time::{Duration, Instant};

use roving_pthread::Errno;
use roving_pthread::shim::MODEL;

use super::short_cuts::child::OwnBody;
use super::worker::Worker;
use crate::inspect::advance_clock;
use crate::unit::awaited::Group;
use crate::unit::{Placement, Runnable, Ult, UltRef, observe};

/// How many ULTs start in a row while started ones are ready.
const MAX_STREAK: u32 = 64;
/// Timers and outside work are looked at every so many picks, or at every pick while ULTs run for long.
const MAX_TEND_INTERVAL: u32 = 255;
const TEND_PERIOD: Duration = Duration::from_micros(100);
/// How long joiners run ULTs before one yields. Each such yield may start another branch of a fork-join, so it is rare.
const HELPING_SPELL: Duration = Duration::from_millis(4);
const MAX_STALE: usize = 32;

#[derive(Default)]
pub(super) struct Fairness {
    /// False only if the deque is empty.
    has_offers: Cell<bool>,
    streak: Cell<u32>,
    helping_since: Cell<Option<Instant>>,
    /// About how many entries in the deque were claimed by their joiners.
    stale: Cell<usize>,
    tend_interval: Cell<u32>,
    last_tend: Cell<Option<Instant>>,
}

/// The ULT behind an entry that was taken from a deque, unless its joiner has claimed it.
#[inline]
pub(super) fn claim(entry: Runnable) -> Option<Runnable> {
    if !entry.claimable.get() || entry.state.claim_by_entry() {
        return Some(entry);
    }
    discard(entry);
    None
}

fn discard(stale: Runnable) {
    // SAFETY: the joiner that claimed the ULT left its entry a reference.
    drop(unsafe { UltRef::from_raw(stale.into_raw()) });
}

impl Worker {
    /// Queues a ULT that any member may run. Only for a member.
    #[inline(always)]
    pub fn offer(&self, ult: Runnable) {
        self.deque.push(ult);
        self.announce_offers();
    }

    #[inline]
    pub(super) fn announce_offers(&self) {
        self.fairness.has_offers.set(true);
        if self.team.members.len() > 1 {
            self.team.announce_work();
        }
    }

    #[inline(always)]
    pub(super) fn next(&self) -> Option<Runnable> {
        self.collect();
        if self.fairness.has_offers.get()
            && let Some(ult) = self.next_offer()
        {
            return Some(ult);
        }
        self.ready.pop()
    }

    /// Counts a pick, if [`next`](Self::next) would have nothing to do but take from the ready list.
    #[inline(always)]
    pub(super) fn take_quiet_turn(&self) -> bool {
        !self.has_offers() && !self.port.inbox.has_mail() && self.port.budget.spend()
    }

    /// Brings in what has become runnable from outside. Returns whether the worker's own queues may hold anything.
    #[inline(always)]
    pub fn collect(&self) -> bool {
        if !self.port.budget.spend() {
            self.tend();
        }
        if self.port.inbox.has_mail() {
            self.port.inbox.drain_into(&self.ready);
        }
        self.has_offers() || !self.ready.is_empty()
    }

    #[inline(always)]
    pub(super) fn has_offers(&self) -> bool {
        self.fairness.has_offers.get()
    }

    /// What a worker that is never idle must still do: fire timers, and take work from those who cannot run it.
    #[cold]
    fn tend(&self) {
        let fairness = &self.fairness;
        let refill = |picks| self.port.budget.set(if observe::is_observed() { 0 } else { picks });
        self.close_lane();
        if MODEL {
            // The models are of the idle path, which does all this too.
            return refill(MAX_TEND_INTERVAL);
        }
        self.vitals.tends.count();
        advance_clock();
        let now = Instant::now();
        let recent = fairness.last_tend.replace(Some(now)).is_some_and(|last| now - last < TEND_PERIOD);
        let interval = if recent { (fairness.tend_interval.get() * 2 + 1).min(MAX_TEND_INTERVAL) } else { 0 };
        fairness.tend_interval.set(interval);
        refill(interval);
        Errno::kept_during(|| {
            if self.next_timer.get().is_some_and(|next| next <= now) {
                self.fire_timers(|| now);
            }
            self.steal_while_busy();
        });
    }

    #[inline(never)]
    fn next_offer(&self) -> Option<Runnable> {
        let fairness = &self.fairness;
        if fairness.streak.get() >= MAX_STREAK && !self.ready.is_empty() {
            fairness.streak.set(0);
            return None;
        }
        while !self.deque.is_empty() {
            if self.leaves_offers_to_others() {
                return None;
            }
            if let Some(ult) = self.deque.take_oldest().and_then(claim) {
                // A migrating ULT that yields comes back here, and takes turns with the pinned ones.
                let started = !ult.resident_on.get().is_null();
                fairness.streak.set(if started { MAX_STREAK } else { fairness.streak.get().saturating_add(1) });
                return Some(ult);
            }
        }
        fairness.has_offers.set(false);
        fairness.streak.set(0);
        fairness.stale.set(0);
        self.courtesy.end_burst();
        None
    }

    /// Runs `target` until it first suspends, if it has not started. Returns `true` only if it is now done. `self` is
    /// not to be used afterwards.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, and the caller a ULT that may suspend. It must hold the only handle to
    /// `target`, and call this at most once for it.
    #[inline(always)]
    pub unsafe fn help(&self, target: &Ult) -> bool {
        if !target.claimable.get() || !self.has_offers() || target.state.is_claimed() {
            return false;
        }
        let claimed = self.pop_newest_if(|newest| ptr::eq(newest, target)).or_else(|| self.claim_buried(target));
        let Some(child) = claimed else { return false };
        let stack = if observe::is_observed() { None } else { self.stacks.redeem_hot(target.stack().size) };
        // SAFETY: the caller's promise, and a claimable ULT is one that any worker may start.
        unsafe {
            let Some(stack) = stack else {
                self.run_one_slowly(child);
                return self.count_help(target.is_done());
            };
            target.placement.set(Placement::On(NonNull::from(self.port())));
            let has_returned = self.run_child::<OwnBody>(child, stack, || ());
            if has_returned {
                self.port.tally.count_finish();
            } else if self.yield_to_successor() {
                return false;
            }
            self.count_help(has_returned || target.is_done())
        }
    }

    /// Runs the newest unstarted ULT until it first suspends, if it belongs to `group`. Returns whether to go on.
    ///
    /// One that suspends is a sign that the rest are long-lived too, and those are better left to be spread.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, and the caller a ULT that may suspend.
    pub unsafe fn help_group(&self, group: &Group) -> bool {
        let Some(entry) = self.pop_newest_if(|newest| newest.awaited_by.is_group(group)) else { return false };
        let Some(ult) = claim(entry) else { return true };
        let residents = self.port.tally.residents.count();
        // SAFETY: the caller's promise.
        unsafe {
            self.run_one_slowly(ult);
            self.count_help(self.port.tally.residents.count() <= residents)
        }
    }

    /// Counts a ULT that a joiner has run, and returns `has_ended`. If it has not, the joiner is about to wait, which
    /// lets the others run anyway.
    #[inline(always)]
    unsafe fn count_help(&self, has_ended: bool) -> bool {
        if has_ended && !self.port.budget.spend() {
            // SAFETY: our callers' promise. They were runners, and so are still on this worker.
            unsafe { self.tend_while_helping() };
        }
        has_ended
    }

    /// A loop of spawns and joins never suspends, and would starve the rest of the worker.
    #[cold]
    unsafe fn tend_while_helping(&self) {
        let (has_others, since) = (self.collect(), &self.fairness.helping_since);
        let Some(now) = self.fairness.last_tend.get() else { return };
        since.set(since.get().or(Some(now)));
        if since.get().is_some_and(|since| now - since >= HELPING_SPELL) {
            since.set(None);
            if has_others {
                // SAFETY: our caller's promise.
                unsafe { self.yield_running() };
            }
        }
    }

    #[inline(always)]
    fn pop_newest_if(&self, wanted: impl Fn(&Ult) -> bool) -> Option<Runnable> {
        let newest = self.deque.pop()?;
        if wanted(&newest) { Some(newest) } else { self.pop_past_stale(newest, wanted) }
    }

    #[inline(never)]
    fn pop_past_stale(&self, mut newest: Runnable, wanted: impl Fn(&Ult) -> bool) -> Option<Runnable> {
        while !wanted(&newest) {
            if !newest.state.is_claimed() {
                // Announced again, since a worker may have gone to sleep on seeing the deque without it.
                self.offer(newest);
                return None;
            }
            self.fairness.stale.set(self.fairness.stale.get().saturating_sub(1));
            discard(newest);
            newest = self.deque.pop()?;
        }
        Some(newest)
    }

    /// Claims a ULT of this runtime whose entry is not on top of our deque.
    #[inline(never)]
    fn claim_buried(&self, target: &Ult) -> Option<Runnable> {
        if target.team.get() != self.team.id || !target.state.claim_past_entry() {
            return None;
        }
        let stale = self.fairness.stale.get() + 1;
        self.fairness.stale.set(stale);
        if stale >= MAX_STALE && stale * 2 >= self.deque.len() {
            self.discard_stale_entries();
        }
        // SAFETY: the claim took the right to run it from the entry.
        Some(unsafe { Runnable::from_raw(NonNull::from(target)) })
    }

    /// Rebuilds the deque without its stale entries, which would pile up under a ULT that never suspends.
    #[cold]
    pub(super) fn discard_stale_entries(&self) {
        self.fairness.stale.set(0);
        let mut live = Vec::new();
        while let Some(entry) = self.deque.pop() {
            if entry.state.is_claimed() { discard(entry) } else { live.push(entry) }
        }
        if !live.is_empty() {
            live.into_iter().rev().for_each(|entry| self.deque.push(entry));
            self.announce_offers();
        }
    }
}
