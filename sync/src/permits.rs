//! A count of permits that waiters take several at a time: the protocol of the semaphore and the reader-writer lock.
//!
//! Waiters are woken in order, as far as the permits go. Waking a blocking waiter *promises* it its permits, so that
//! nobody else is woken for them. A task is promised nothing, since it may never come.
//!
//! | Caller | May take |
//! |---|---|
//! | A newcomer | Any permit, promised or not, unless the first in the queue needs more than there are |
//! | A newcomer or a task, while a waiter is starving | Unpromised permits, if nobody is queued |
//! | A woken waiter otherwise, a `try_` call, a caller that stalls its worker | Any permit |
//!
//! So newcomers barge, but only until one blocking waiter has been woken in vain: it is then *starving*, and goes to the
//! front. A promise is not a hand-over, because the promised ULT may sit behind a caller that stalls its worker.

use std::mem;
use std::time::Instant;

use roving_pthread::const_fn;

use crate::operation::{Operation, Step, Wait};
use crate::wait::{CallerKind, Locked, Reason, WaitQueue};

/// The most permits that there can be.
pub(crate) const MAX: usize = u32::MAX as usize;

/// A pool of permits, which holds `WHEN_ZERO` of them when its memory is all zero.
#[derive(Default)]
pub(crate) struct Permits<const WHEN_ZERO: usize> {
    queue: WaitQueue<Ledger<WHEN_ZERO>>,
}

#[derive(Default)]
struct Ledger<const WHEN_ZERO: usize> {
    /// The free permits less `WHEN_ZERO`, wrapping.
    balance: usize,
    /// What the woken blocking waiters that are still on their way will take.
    promised: usize,
    /// How many waiters, queued or woken, hold newcomers back.
    starving: u32,
    /// How many of those stall their worker.
    stalling: u32,
}

impl<const WHEN_ZERO: usize> Permits<WHEN_ZERO> {
    const_fn! {
        pub fn new(free: usize) -> Self {
            let ledger = Ledger { balance: free.wrapping_sub(WHEN_ZERO), promised: 0, starving: 0, stalling: 0 };
            Self { queue: WaitQueue::new(ledger) }
        }
    }

    pub fn free(&self) -> usize {
        self.queue.lock().free()
    }

    /// Takes `count` permits if they are free, whoever is waiting.
    #[inline]
    pub fn try_take(&self, count: usize) -> bool {
        self.queue.lock().take(count)
    }

    /// Takes `count` permits, unless the deadline comes first.
    #[inline]
    pub fn take(&self, count: usize, reason: impl FnOnce() -> Reason, deadline: Option<Instant>) -> bool {
        self.take_as_newcomer(count) || Take::new(count).block(&self.queue, reason(), deadline).is_some()
    }

    pub async fn take_async(&self, count: usize) {
        if !self.take_as_newcomer(count) {
            Wait::new(&self.queue, Take::new(count)).await;
        }
    }

    /// Adds `count` permits, unless that would make more than [`MAX`]. Unlocking the queue is its last access.
    #[inline]
    pub fn give(&self, count: usize) -> bool {
        let mut ledger = self.queue.lock();
        if count > MAX - ledger.free() {
            return false;
        }
        ledger.balance = ledger.balance.wrapping_add(count);
        if !ledger.is_empty() {
            ledger.wake_those_that_fit();
        }
        true
    }

    #[inline]
    fn take_as_newcomer(&self, count: usize) -> bool {
        let mut ledger = self.queue.lock();
        ledger.admits(count, false) && ledger.take(count)
    }
}

impl<const WHEN_ZERO: usize> Ledger<WHEN_ZERO> {
    #[inline]
    fn free(&self) -> usize {
        self.balance.wrapping_add(WHEN_ZERO)
    }

    #[inline]
    fn unpromised(&self) -> usize {
        self.free().saturating_sub(self.promised)
    }

    #[inline]
    fn take(&mut self, count: usize) -> bool {
        let enough = count <= self.free();
        if enough {
            self.balance = self.balance.wrapping_sub(count);
        }
        enough
    }
}

impl<const WHEN_ZERO: usize> Locked<'_, Ledger<WHEN_ZERO>> {
    /// Whether a caller that has been promised nothing may try for `count` permits.
    #[inline]
    fn admits(&self, count: usize, woken: bool) -> bool {
        if self.starving > 0 {
            count == 0 || self.is_empty() && count <= self.unpromised()
        } else {
            count == 0 || woken || self.first_token().is_none_or(|needed| needed <= self.free())
        }
    }

    fn wake_those_that_fit(&mut self) {
        if self.stalling > 0 {
            // These wait neither for their turn nor for a promise to be kept: either may need the worker they hold up.
            let (free, mut promised) = (self.free(), 0);
            self.claim_stalling(|needed| (needed <= free).then(|| promised += needed).is_some());
            self.promised += promised;
        }
        while let Some(needed) = self.first_token().filter(|&needed| needed <= self.unpromised()) {
            if self.claim_first() == Some(true) {
                self.promised += needed;
            }
        }
    }
}

/// One wait for permits.
struct Take {
    count: usize,
    /// Known from the first attempt on.
    caller: CallerKind,
    woken: bool,
    starving: bool,
}

impl Take {
    fn new(count: usize) -> Self {
        Self { count, caller: CallerKind::Task, woken: false, starving: false }
    }

    /// Strikes this waiter from the ledger. Returns whether it had been woken.
    fn strike<const WHEN_ZERO: usize>(&mut self, ledger: &mut Ledger<WHEN_ZERO>) -> bool {
        if mem::take(&mut self.starving) {
            ledger.starving -= 1;
            ledger.stalling -= u32::from(self.caller == CallerKind::Stalling);
        }
        if self.woken && self.caller != CallerKind::Task {
            ledger.promised -= self.count;
        }
        mem::take(&mut self.woken)
    }
}

impl<const WHEN_ZERO: usize> Operation<Ledger<WHEN_ZERO>> for Take {
    type Output = ();

    fn token(&self) -> usize {
        self.count
    }

    fn attempt(&mut self, ledger: &mut Locked<'_, Ledger<WHEN_ZERO>>, caller: CallerKind) -> Step<()> {
        self.caller = caller;
        let woken = self.strike(ledger);
        let first_in_line = caller == CallerKind::Stalling || caller == CallerKind::Blocking && woken;
        if (first_in_line || ledger.admits(self.count, woken)) && ledger.take(self.count) {
            return Step::Done(());
        }
        if !first_in_line {
            return Step::WaitLast;
        }
        self.starving = true;
        ledger.starving += 1;
        ledger.stalling += u32::from(caller == CallerKind::Stalling);
        Step::WaitFirst
    }

    fn notified(&mut self) -> Option<()> {
        self.woken = true;
        None
    }

    fn withdraw(&mut self, ledger: &mut Locked<'_, Ledger<WHEN_ZERO>>) {
        self.strike(ledger);
        ledger.wake_those_that_fit();
    }
}
