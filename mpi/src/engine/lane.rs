//! The waiters of one worker, or of all threads that are not workers.
//!
//! Lanes share nothing, so workers do not contend, and a worker that is stuck in a long computation holds up only
//! waiters that could not run anyway. How a caller waits depends on its company:
//!
//! | Company | The caller | Why |
//! |---|---|---|
//! | None that is active | Tests for itself, and yields in between | No wake-up stands between a message and its answer |
//! | A few hundred at most | Yields and tests a few times, then joins the line | Most waits end within one turn of the worker |
//! | A crowd | Joins the line at once, even if it could go on | Any overtaking would upset the order that `table` keeps |
//!
//! In the line it sleeps, so in the end a blocked waiter costs the others nothing. The counters here only steer the
//! choice between these correct paths, so their updates may race.
#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use roving_sync::Idle;
use roving_sync::wait::host::{caller_id, can_suspend, worker_number, yield_waiting};
use roving_sync::wait::is_inside_poll;

use super::blocked::Blocked;
use super::board::Board;
use super::habit::Habits;
use super::nudge::Nudge;
use super::pace::{INSISTENCE, PATIENCE, Pace, Turn};
use crate::gate;
use crate::reason::Reason;

/// Workers beyond this many share lanes.
const WORKER_LANES: usize = 512;
/// How many calls in a row may complete at once before their ULT lets the others, and the poller, run.
const STREAK: usize = 32;
/// A line longer than this is not to be overtaken.
const SHORT_LINE: usize = 16;
/// More active waiters than this are a crowd.
const CROWD: usize = 384;
/// How many waits must pass with no crowd before one is no longer expected. A crowd has to form in order too.
const CALM: usize = 2 * CROWD;
/// How often a waiter that has company yields and tests before it joins the line.
const TURNS: usize = 8;

static LANES: [OnceLock<Box<Lane>>; 1 + WORKER_LANES] = [const { OnceLock::new() }; _];

/// Every lane that has been used.
pub(super) fn lanes() -> impl Iterator<Item = &'static Lane> {
    LANES.iter().filter_map(|lane| lane.get().map(|lane| &**lane))
}

#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct Lane {
    /// Who made the last call, by `caller_id`, and how many of its calls in a row have not had to wait.
    last_caller: AtomicUsize,
    streak: AtomicUsize,
    /// Who last had to wait.
    last_waiter: AtomicUsize,
    /// How many callers are waiting for a turn to send.
    held_back: AtomicUsize,
    /// How many waiters are taking their turns.
    yielders: AtomicUsize,
    /// Waits in company since there was last a crowd, up to `CALM`.
    calm: AtomicUsize,
    habits: Habits,
    board: Board<Blocked>,
    paces: [[Pace; 8]; 8],
    pub(super) nudge: Nudge,
}

impl Lane {
    #[inline]
    pub fn current() -> &'static Self {
        LANES[worker_number().map_or(0, |worker| 1 + worker % WORKER_LANES)].get_or_init(Box::default)
    }

    /// # Safety
    ///
    /// As for [`wait_until`](super::wait_until).
    #[inline(always)]
    pub(super) unsafe fn wait<T>(&self, reason: &Reason, mut test: impl FnMut() -> Option<T>) -> T {
        let me = caller_id();
        let habit = self.habits.of(reason);
        let tests_first = !habit.expects_to_wait() || (habit.is_due_for_retry() && self.queued() <= SHORT_LINE);
        if tests_first && let Some(result) = test() {
            habit.note_prompt();
            self.share_worker(reason);
            return result;
        }
        while habit.may_insist() {
            if let Some(result) = test() {
                return result;
            }
        }
        self.streak.store(0, Relaxed);
        let is_alone = self.last_waiter.load(Relaxed) == me;
        self.last_waiter.store(me, Relaxed);
        if !is_alone && self.is_calm() {
            self.yielders.store(self.yielders.load(Relaxed) + 1, Relaxed);
            let (mut result, mut turns) = (None, 0);
            while result.is_none() && turns < TURNS && yield_waiting(reason) && gate::admits_caller() {
                (result, turns) = (test(), turns + 1);
            }
            self.yielders.store(self.yielders.load(Relaxed).saturating_sub(1), Relaxed);
            if let Some(result) = result {
                return result;
            }
        }
        // SAFETY: the caller vouches for it.
        unsafe { self.wait_on(reason, &|| is_alone && self.last_waiter.load(Relaxed) == me, test) }
    }

    /// Waits for a small send that has a turn, and has found its peer's queue full.
    ///
    /// # Safety
    ///
    /// As for [`wait_until`](super::wait_until).
    #[cold]
    pub(super) unsafe fn wait_for_room(
        &self,
        reason: &Reason,
        turn: &Turn<'_>,
        test: &mut dyn FnMut() -> Option<i32>,
    ) -> i32 {
        let start = Instant::now();
        let insists = turn.begin_insisting();
        while insists && start.elapsed() < INSISTENCE {
            if let Some(code) = test() {
                return code;
            }
        }
        let patiently = || {
            if start.elapsed() > PATIENCE {
                turn.lift();
            }
            test()
        };
        // SAFETY: the caller vouches for it.
        unsafe { self.wait_on(reason, &|| true, patiently) }
    }

    /// Tests for itself while `stays_out` says so and the wait is young, and then joins the line.
    ///
    /// # Safety
    ///
    /// As for [`wait_until`](super::wait_until).
    #[inline(always)]
    unsafe fn wait_on<T>(
        &self,
        reason: &Reason,
        stays_out: &dyn Fn() -> bool,
        mut test: impl FnMut() -> Option<T>,
    ) -> T {
        let mut result = None;
        let mut condition = || {
            result = test();
            result.is_some()
        };
        if !(stays_out() && wait_apart(reason, stays_out, &mut condition)) {
            // SAFETY: the caller vouches for it.
            unsafe { self.wait_in_line(reason, &mut condition) };
        }
        result.expect("a wait ends only when its condition holds")
    }

    /// See [`pace_send`](super::pace_send).
    #[inline]
    pub(super) fn pace(&self, reason: &Reason, peer: usize, is_small: impl FnOnce() -> bool) -> Option<Turn<'_>> {
        (self.queued() > SHORT_LINE && can_suspend() && is_small()).then(|| {
            let paces = self.paces.as_flattened();
            self.held_back.store(self.held_back.load(Relaxed) + 1, Relaxed);
            let turn = paces[peer % paces.len()].take_turn(reason);
            self.held_back.store(self.held_back.load(Relaxed).saturating_sub(1), Relaxed);
            turn
        })
    }

    /// How many callers are asleep in an order that is to be kept.
    #[inline]
    fn queued(&self) -> usize {
        self.board.line() + self.held_back.load(Relaxed)
    }

    /// Counts a call that did not have to wait. A ULT that only makes such calls must not keep the worker for ever.
    #[inline]
    pub fn share_worker(&self, reason: &Reason) {
        let me = caller_id();
        let streak = if self.last_caller.load(Relaxed) == me { self.streak.load(Relaxed) + 1 } else { 1 };
        self.last_caller.store(me, Relaxed);
        self.streak.store(streak % STREAK, Relaxed);
        if streak == STREAK {
            yield_waiting(reason);
        }
    }

    /// Counts a wait in company, and returns whether the company has been small for long enough.
    #[inline]
    fn is_calm(&self) -> bool {
        let is_crowded = self.yielders.load(Relaxed) + self.queued() > CROWD;
        let calm = if is_crowded { 0 } else { CALM.min(self.calm.load(Relaxed) + 1) };
        self.calm.store(calm, Relaxed);
        calm == CALM
    }

    /// # Safety
    ///
    /// As for [`wait_until`](super::wait_until).
    #[inline(never)]
    unsafe fn wait_in_line(&self, reason: &Reason, condition: &mut dyn FnMut() -> bool) {
        // These callers cannot count on another round, or may not sleep until it comes.
        if self.board.is_polled_by_caller() || (!can_suspend() && (worker_number().is_some() || is_inside_poll())) {
            return super::poll_alone(reason, condition);
        }
        // SAFETY: the caller vouches for it.
        unsafe { self.board.wait(reason, condition) };
    }
}

/// Yields and tests. Returns `false` if that is to stop, or the wait grows long, before the condition holds.
#[inline(never)]
fn wait_apart(reason: &Reason, goes_on: &dyn Fn() -> bool, condition: &mut dyn FnMut() -> bool) -> bool {
    let mut idle = Idle::default();
    while idle.pause(0, reason).is_none() && goes_on() {
        if gate::admits_caller() && condition() {
            return true;
        }
    }
    false
}
