//! A table of conditions that any thread may add to.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use roving_pthread::lock;
use roving_sync::Progress;
use roving_sync::wait::host::caller_id;

use super::stir::Stir;
use super::table::{Condition, Table};
use crate::gate;

/// Conditions that any thread may post, and the progress domain that tests them.
pub(super) struct Board<C> {
    inbox: Arc<Inbox<C>>,
    pub progress: Progress,
}

/// The table is the poller's alone, so no lock is held while MPI runs. Newcomers wait for the next round here.
struct Inbox<C> {
    posted: Mutex<Vec<C>>,
    /// Whether `posted` is not empty. Written under its lock.
    has_post: AtomicBool,
    /// Who is inside a round, by `caller_id`, or zero.
    poller: AtomicUsize,
    /// Roughly how many conditions are in line: posted, and not yet overtaken.
    line: AtomicUsize,
    /// Among how many boards its poller divides the time for sweeping.
    shares: AtomicUsize,
}

impl<C: Condition + Send + 'static> Default for Board<C> {
    fn default() -> Self {
        let inbox = Arc::new(Inbox {
            posted: Mutex::default(),
            has_post: false.into(),
            poller: 0.into(),
            line: 0.into(),
            shares: 1.into(),
        });
        let (shared, mut table, mut stir) = (inbox.clone(), Table::default(), Stir::default());
        Self { inbox, progress: Progress::new(move || stir.watch(|| (shared.round(&mut table), table.warm_tests()))) }
    }
}

impl<C> Board<C> {
    #[inline]
    pub fn post(&self, condition: C) {
        let mut posted = lock(&self.inbox.posted);
        posted.push(condition);
        self.inbox.has_post.store(true, Relaxed);
        self.inbox.line.store(self.line() + 1, Relaxed);
    }

    /// Makes a round, for a caller that polls so many boards in turn. Returns the number of events.
    pub fn poll_as_one_of(&self, boards: usize) -> usize {
        if self.inbox.shares.load(Relaxed) != boards {
            self.inbox.shares.store(boards, Relaxed);
        }
        self.progress.poll()
    }

    #[inline]
    pub fn line(&self) -> usize {
        self.inbox.line.load(Relaxed)
    }

    /// Whether the caller is inside a round, as an error handler or a callback of MPI's can be.
    pub fn is_polled_by_caller(&self) -> bool {
        self.inbox.poller.load(Relaxed) == caller_id()
    }
}

impl<C: Condition> Inbox<C> {
    /// Returns how many conditions came or went.
    fn round(&self, table: &mut Table<C>) -> usize {
        if !gate::admits_caller() {
            return 0;
        }
        let mut events = 0;
        if self.has_post.load(Relaxed) {
            let mut posted = lock(&self.posted);
            self.has_post.store(false, Relaxed);
            events = posted.len();
            table.extend(posted.drain(..));
        }
        self.poller.store(caller_id(), Relaxed);
        events += table.round(self.shares.load(Relaxed));
        if table.has_backlog() {
            // Or the peer's queue fills up.
            // SAFETY: conditions have just been tested here, so MPI is initialised, and the level admits this thread.
            unsafe { super::drive_progress() };
        }
        self.poller.store(0, Relaxed);
        self.line.store(table.line(), Relaxed);
        events
    }
}
