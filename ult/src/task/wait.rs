//! The record of what a ULT waits for, and since when. It is for diagnosis: no scheduler reads it.
//!
//! A wait is either one park, or a *span* that may hold any number of yields and parks, as a polling wait does.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::Duration;

use roving_sync::wait::{Reason, WaitKind};

use super::current::Current;
use super::{Ult, clock};

/// Only the ULT itself writes it.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Record {
    pub kind: AtomicPtr<WaitKind>,
    pub details: [AtomicUsize; 3],
}

impl Record {
    #[inline(always)]
    fn set(&self, reason: &Reason) {
        for (slot, detail) in self.details.iter().zip(reason.details) {
            slot.store(detail, Relaxed);
        }
        self.kind.store(ptr::from_ref(reason.kind).cast_mut(), Relaxed);
    }

    #[inline(always)]
    fn is_set(&self) -> bool {
        !self.kind.load(Relaxed).is_null()
    }

    #[inline(always)]
    pub fn clear(&self) {
        self.kind.store(ptr::null_mut(), Relaxed);
    }
}

/// A wait, as seen from outside.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// What it is for.
    pub reason: Reason,
    /// Tells it from the same ULT's other waits.
    pub stamp: u32,
    /// How long it had lasted when the clock was last advanced.
    pub age: Duration,
    /// Whether the ULT has been woken, and now only waits for its turn.
    pub is_over: bool,
}

impl Ult {
    /// What it waits for, if anything. From another thread the details may belong to an earlier or later wait.
    #[inline]
    pub fn reason(&self) -> Option<Reason> {
        // SAFETY: only `&'static WaitKind` is ever stored.
        let kind: &'static WaitKind = unsafe { self.wait.kind.load(Relaxed).as_ref() }?;
        Some(kind.with(self.wait.details.each_ref().map(|detail| detail.load(Relaxed))))
    }

    /// Its wait, if it is in one.
    pub fn current_wait(&self) -> Option<Wait> {
        let (reason, stamp) = (self.reason()?, self.wait_stamp.load(Relaxed));
        // Two threads can advance the clock at once, so it may step back a little.
        let age = Some(clock::stamp().wrapping_sub(stamp)).filter(|&age| age < u32::MAX - 60_000).unwrap_or(0);
        let is_over = !self.is_inside_wait() && !self.is_blocked();
        Some(Wait { reason, stamp, age: Duration::from_millis(age.into()), is_over })
    }

    /// Whether it is inside a span. Code that runs then was called by the wait, which has a waiter on the stack.
    #[inline(always)]
    pub fn is_inside_wait(&self) -> bool {
        self.is_inside_wait.load(Relaxed)
    }

    /// Begins a span. Returns `false`, having done nothing, inside another wait.
    #[inline]
    pub(crate) fn begin_span(&self, reason: &Reason) -> bool {
        let is_outermost = !self.wait.is_set();
        if is_outermost {
            self.is_inside_wait.store(true, Relaxed);
            self.begin_pause(reason);
        }
        is_outermost
    }

    #[inline]
    pub(crate) fn end_span(&self) {
        self.is_inside_wait.store(false, Relaxed);
        self.wait.clear();
    }

    /// Records that the calling ULT waits while `suspend` runs, and afterwards any wait that it was in already.
    #[inline(always)]
    pub fn wait_during(&self, reason: &Reason, suspend: impl FnOnce()) {
        if !self.begin_span(reason) {
            return self.inside_span(reason, suspend);
        }
        suspend();
        self.end_span();
        if let Some(current) = Current::get() {
            current.count_wait(false);
        }
    }

    /// Records `reason` for one park or yield, outside any span.
    #[inline(always)]
    pub(crate) fn begin_pause(&self, reason: &Reason) {
        self.wait_stamp.store(clock::stamp(), Relaxed);
        self.wait.set(reason);
    }

    /// Records that the park is over, which the watchdog takes for progress unless it has timed out.
    #[inline(always)]
    pub(crate) fn end_pause(&self, current: &Current, has_timed_out: bool) {
        self.wait.clear();
        current.count_wait(has_timed_out);
    }

    /// For a ULT that leaves its worker with nothing to do, and so can afford a look at the real clock.
    pub(crate) fn correct_stamp(&self) {
        clock::advance_clock();
        if !self.is_inside_wait() {
            self.wait_stamp.store(clock::stamp(), Relaxed);
        }
    }

    /// Shows `reason` in place of the span's while `park` runs.
    pub(crate) fn inside_span(&self, reason: &Reason, park: impl FnOnce()) {
        let outer = self.reason();
        self.wait.set(reason);
        park();
        if let Some(outer) = outer {
            self.wait.set(&outer);
        }
    }
}
