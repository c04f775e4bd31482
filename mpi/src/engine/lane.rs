//! The waiters of one worker, or of all threads that are not workers.
//!
//! Lanes share nothing, so workers do not contend, and a worker that is stuck in a long computation holds up only
//! waiters that could not run anyway.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use roving_sync::wait::host::{caller_id, can_suspend, worker_number, yield_waiting};
use roving_sync::{Idle, Progress, WaitSync};

use super::table::{Condition, Table};
use crate::gate;
use crate::reason::Reason;

/// Workers beyond this many share lanes.
const WORKER_LANES: usize = 512;
/// How many calls in a row may complete at once before their ULT lets the others, and the poller, run.
const STREAK: u32 = 32;

static LANES: [OnceLock<Box<Lane>>; 1 + WORKER_LANES] = [const { OnceLock::new() }; _];

/// Every lane that has been used.
pub(crate) fn lanes() -> impl Iterator<Item = &'static Lane> {
    // A lane that is made during the walk has a caller who will find the gate closed.
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    LANES.iter().filter_map(|lane| lane.get().map(|lane| &**lane))
}

#[repr(align(128))]
pub(crate) struct Lane {
    /// How many of the gate's passes were taken here and are still held.
    pub passes: AtomicUsize,
    /// Who last had to wait, by `caller_id`. Like `streak`, it only steers a choice between two correct paths.
    last_waiter: AtomicUsize,
    /// Calls that completed at once since the last wait.
    streak: AtomicU32,
    board: Board<Blocked>,
}

impl Lane {
    #[inline]
    pub fn current() -> &'static Self {
        LANES[worker_number().map_or(0, |worker| 1 + worker % WORKER_LANES)].get_or_init(|| {
            Box::new(Self { passes: 0.into(), last_waiter: 0.into(), streak: 0.into(), board: Board::new() })
        })
    }

    /// Counts a call that did not have to wait. A ULT that only makes such calls must not keep the worker for ever.
    #[inline]
    pub fn share_worker(&self, reason: &Reason) {
        let streak = self.streak.load(Relaxed) + 1;
        self.streak.store(streak % STREAK, Relaxed);
        if streak == STREAK {
            yield_waiting(reason);
        }
    }

    /// # Safety
    ///
    /// As for [`wait_until`](super::wait_until).
    #[inline(never)]
    pub unsafe fn wait(&self, reason: &Reason, condition: &mut dyn FnMut() -> bool) {
        let me = caller_id();
        // An error handler or a callback can wait from inside a round, and a ULT that may not yield can wait while the
        // round's ULT is suspended inside MPI. Neither can count on another round.
        if self.board.inbox.poller.load(Relaxed) == me || (worker_number().is_some() && !can_suspend()) {
            return super::poll_alone(reason, condition);
        }
        self.streak.store(0, Relaxed);
        let was_last = self.last_waiter.load(Relaxed) == me;
        self.last_waiter.store(me, Relaxed);
        // The lane's only active caller does best to test for itself, until it has company or its wait grows long.
        if was_last {
            let mut idle = Idle::default();
            while idle.pause(0, reason).is_none() && self.last_waiter.load(Relaxed) == me {
                if gate::admits_caller() && condition() {
                    return;
                }
            }
        }
        let sync = WaitSync::new(1);
        // SAFETY: this erases only the lifetime. The entry is gone once it has completed `sync`, which we wait for.
        let condition = unsafe { std::mem::transmute::<&mut dyn FnMut() -> bool, *mut dyn FnMut() -> bool>(condition) };
        let listed = AbortOnUnwind;
        self.board.post(Blocked { condition, sync: &sync });
        let _ = sync.all().because(*reason).polling(&self.board.progress).wait();
        std::mem::forget(listed);
    }
}

/// Stops a panic from freeing a stack that the table, and MPI, still point into.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        eprintln!("roving: a panic interrupted an MPI wait whose buffer MPI still holds; aborting");
        std::process::abort();
    }
}

/// A blocking waiter, by pointers into its stack.
struct Blocked {
    condition: *mut dyn FnMut() -> bool,
    sync: *const WaitSync,
}

// SAFETY: `Lane::wait` demands that the condition may be called on another thread.
unsafe impl Send for Blocked {}

impl Condition for Blocked {
    #[inline]
    fn test(&mut self) -> bool {
        // SAFETY: the waiter keeps both alive, and leaves the condition alone, until `sync` is completed.
        unsafe { (*self.condition)() && WaitSync::complete_raw(self.sync, 0) }
    }
}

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
}

impl<C: Condition + Send + 'static> Board<C> {
    pub fn new() -> Self {
        let inbox = Arc::new(Inbox { posted: Mutex::default(), has_post: false.into(), poller: 0.into() });
        let (shared, mut table) = (inbox.clone(), Table::default());
        Self { inbox, progress: Progress::new(move || shared.round(&mut table)) }
    }

    #[inline]
    pub fn post(&self, condition: C) {
        let mut posted = self.inbox.posted.lock().unwrap_or_else(PoisonError::into_inner);
        posted.push(condition);
        self.inbox.has_post.store(true, Relaxed);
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
            let mut posted = self.posted.lock().unwrap_or_else(PoisonError::into_inner);
            self.has_post.store(false, Relaxed);
            events = posted.len();
            table.extend(posted.drain(..));
        }
        self.poller.store(caller_id(), Relaxed);
        events += table.round();
        self.poller.store(0, Relaxed);
        events
    }
}
