//! The record of what a ULT waits for, and since when.
//!
//! A wait is either one park, or a *span* that may hold any number of yields and parks, as a polling wait does.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use std::time::Duration;

use roving_sync::wait::{Reason, WaitKind};

use super::clock;
use crate::task::Ult;
use crate::worker::life::Worker;

/// In a stamp: the ULT waits even while it is not parked.
const SPAN: u32 = 1;
const _: () = assert!(SPAN < clock::STEP);

/// Only the ULT itself writes it.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Record {
    kind: AtomicPtr<WaitKind>,
    details: [AtomicUsize; 3],
}

/// When the recorded wait began. It stands apart from the record, in what would be padding.
pub(crate) type Stamp = AtomicU32;

impl Record {
    #[inline(always)]
    fn set(&self, reason: &Reason) {
        for (slot, detail) in self.details.iter().zip(reason.details) {
            slot.store(detail, Relaxed);
        }
        self.kind.store(ptr::from_ref(reason.kind).cast_mut(), Relaxed);
    }

    #[inline(always)]
    pub fn is_set(&self) -> bool {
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

impl Worker {
    #[inline(always)]
    pub(crate) fn end_wait_of(&self, running: &Ult) {
        running.wait.clear();
        self.vitals.ended_waits.count();
    }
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
        let age = Some(clock::stamp().wrapping_sub(stamp & !SPAN)).filter(|&age| age < u32::MAX - 60_000).unwrap_or(0);
        let is_over = stamp & SPAN == 0 && !self.is_parked();
        Some(Wait { reason, stamp, age: Duration::from_millis(age.into()), is_over })
    }

    /// Records the start of a wait that lasts until [`end_wait`](Self::end_wait), however the ULT spends it.
    #[inline]
    pub(crate) fn begin_wait(&self, reason: &Reason) {
        self.wait_stamp.store(clock::stamp() | SPAN, Relaxed);
        self.wait.set(reason);
    }

    /// Records that the calling ULT's wait is over, which the watchdog takes for progress.
    #[inline]
    pub(crate) fn end_wait(&self) {
        match Worker::current() {
            Some(worker) => worker.end_wait_of(self),
            None => self.wait.clear(),
        }
    }

    /// Records that the calling ULT waits while `suspend` runs, and afterwards any wait that it was in already.
    #[inline(always)]
    pub fn wait_during(&self, reason: &Reason, suspend: impl FnOnce()) {
        if self.wait.is_set() {
            return self.inside_span(reason, suspend);
        }
        self.begin_wait(reason);
        suspend();
        self.end_wait();
    }

    /// Records `reason` for one park or yield. No wait may be recorded.
    #[inline(always)]
    pub(crate) fn begin_pause(&self, reason: &Reason) {
        self.restamp_pause();
        self.wait.set(reason);
    }

    #[inline(always)]
    fn restamp_pause(&self) {
        self.wait_stamp.store(clock::stamp(), Relaxed);
    }

    /// For a ULT that leaves its worker with nothing to do, and so can afford a look at the real clock.
    pub(crate) fn correct_stamp(&self) {
        clock::advance_clock();
        if self.wait_stamp.load(Relaxed) & SPAN == 0 {
            self.restamp_pause();
        }
    }

    /// Shows `reason` in place of the span's while `park` runs.
    pub(crate) fn inside_span(&self, reason: &Reason, park: impl FnOnce()) {
        let outer = self.reason();
        self.wait.set(reason);
        park();
        outer.inspect(|outer| self.wait.set(outer));
    }
}
