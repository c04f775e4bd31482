//! A worker's runnable ULTs, and which of them runs next.
//!
//! New ULTs start oldest first and ahead of started ones, so that a yield after some spawns lets them all run. No queue
//! starves another.
//!
//! A joiner may *claim* a ULT that is deep in some deque. The entry is then *stale*, and is only a reference.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::queues::deque::Deque;
use super::queues::fifo::Fifo;
use super::remote::{OwnRemote, Remote};
use super::shared::Shared;
use super::spread::Spread;
use crate::task::{Runnable, Ult, UltRef};

/// How many ULTs start in a row while started ones are ready.
pub(super) const MAX_STREAK: u32 = 64;
const MAX_STALE: usize = 32;

pub(crate) struct RunQueue {
    /// Started ULTs that are pinned here, and new ones that were sent here.
    pub(super) ready: Fifo,
    /// False only if the deque is empty.
    has_offers: Cell<bool>,
    pub remote: OwnRemote,
    pub shared: Arc<Shared>,
    /// Whether the worker steals and is stolen from, as every worker does that the runtime started with.
    pub is_member: bool,
    /// ULTs that any member may run.
    pub(super) deque: Deque,
    streak: Cell<u32>,
    /// About how many entries in the deque are stale.
    stale: Cell<usize>,
    spread: Spread,
}

/// The ULT behind an entry that was taken from a deque, unless the entry is stale.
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

impl RunQueue {
    pub(super) fn new(shared: Arc<Shared>, remote: Arc<Remote>, deque: Deque) -> Self {
        let (ready, has_offers, streak, stale, spread) = Default::default();
        let is_member = shared.has_member(&remote);
        Self { ready, has_offers, remote: OwnRemote::new(remote), shared, is_member, deque, streak, stale, spread }
    }

    #[inline(always)]
    pub(super) fn has_offers(&self) -> bool {
        self.has_offers.get()
    }

    /// It may say no while the deque is empty, and does not look in the inbox.
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        !self.has_offers() && self.ready.is_empty()
    }

    /// Queues a ULT that any member may run. Only for a member.
    #[inline(always)]
    pub fn offer(&self, ult: Runnable) {
        self.deque.push(ult);
        self.announce_offers();
    }

    #[inline]
    pub(super) fn announce_offers(&self) {
        self.has_offers.set(true);
        if self.shared.members.len() > 1 {
            self.shared.announce_work();
        }
    }

    #[inline(always)]
    pub(super) fn take_mail(&self) {
        if self.remote.inbox.has_mail() {
            self.remote.inbox.drain_into(&self.ready);
        }
    }

    #[inline(always)]
    pub(super) fn pop(&self) -> Option<Runnable> {
        if self.has_offers()
            && let Some(ult) = self.pop_offer()
        {
            return Some(ult);
        }
        self.ready.pop()
    }

    /// The front of the ready list, if nothing could come before it.
    #[inline(always)]
    pub(super) fn sure_next(&self) -> Option<&Ult> {
        self.ready.front().filter(|_| !self.has_offers() && !self.remote.inbox.has_mail())
    }

    #[inline(never)]
    fn pop_offer(&self) -> Option<Runnable> {
        if self.streak.get() >= MAX_STREAK && !self.ready.is_empty() {
            self.streak.set(0);
            return None;
        }
        while !self.deque.is_empty() {
            if self.spread.holds_back(&self.shared, &self.remote, &self.deque) {
                return None;
            }
            if let Some(ult) = self.deque.take_oldest().and_then(claim) {
                // A migrating ULT that yields comes back here, and takes turns with the pinned ones.
                self.streak.set(if ult.has_started() { MAX_STREAK } else { self.streak.get().saturating_add(1) });
                return Some(ult);
            }
        }
        self.has_offers.set(false);
        self.streak.set(0);
        self.stale.set(0);
        self.spread.end_burst();
        None
    }

    /// Takes the newest entry that is not stale, if it is `wanted`.
    #[inline(always)]
    pub(super) fn pop_newest_if(&self, wanted: impl Fn(&Ult) -> bool) -> Option<Runnable> {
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
            self.stale.set(self.stale.get().saturating_sub(1));
            discard(newest);
            newest = self.deque.pop()?;
        }
        Some(newest)
    }

    /// Takes `target`, if it waits in a deque of this runtime to be started.
    ///
    /// # Safety
    ///
    /// The caller must hold the only handle to `target`, and call this at most once for it.
    #[inline(always)]
    pub(super) unsafe fn claim_for_joiner(&self, target: &Ult) -> Option<Runnable> {
        if !target.claimable.get() || !self.has_offers() || target.state.is_claimed() {
            return None;
        }
        self.pop_newest_if(|newest| ptr::eq(newest, target)).or_else(|| self.claim_buried(target))
    }

    #[inline(never)]
    fn claim_buried(&self, target: &Ult) -> Option<Runnable> {
        if target.runtime.get() != self.shared.id || !target.state.claim_past_entry() {
            return None;
        }
        self.stale.set(self.stale.get() + 1);
        if self.stale.get() >= MAX_STALE.max(self.deque.len() / 2) {
            self.discard_stale_entries();
        }
        // SAFETY: the claim took the right to run it from the entry.
        Some(unsafe { Runnable::from_raw(NonNull::from(target)) })
    }

    /// Rebuilds the deque without its stale entries, which would pile up under a ULT that never suspends.
    #[cold]
    pub(super) fn discard_stale_entries(&self) {
        self.stale.set(0);
        let mut live = Vec::new();
        while let Some(entry) = self.deque.pop() {
            if entry.state.is_claimed() { discard(entry) } else { live.push(entry) }
        }
        if !live.is_empty() {
            while let Some(entry) = live.pop() {
                self.deque.push(entry);
            }
            self.announce_offers();
        }
    }
}
