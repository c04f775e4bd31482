//! Whether a kind of call tends to be complete as soon as it has started.
//!
//! A small send is, and a receive mostly is not. A test that fails is dear: MPI then reads the very cache lines that
//! the peer is about to write. A habit only steers a choice between correct paths, so its updates may race.

use std::ptr;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::reason::{Reason, WaitKind};

/// After this many waits in a row, a kind of call is expected to wait.
const CONVINCED: i32 = 4;
/// One in this many such calls is tested all the same, to notice a change.
const RETRY_PERIOD: i32 = 32;
/// The most tests that a kind of call can save up.
const MOST_CREDIT: i32 = 1024;

/// A habit for each kind of call, or for a few kinds together.
pub(super) struct Habits([Habit; 64]);

impl Default for Habits {
    fn default() -> Self {
        Self([const { Habit(AtomicI32::new(0)) }; _])
    }
}

impl Habits {
    #[inline]
    pub fn of(&self, reason: &Reason) -> &Habit {
        &self.0[ptr::from_ref(reason.kind).addr() / size_of::<WaitKind>() % self.0.len()]
    }
}

/// Above zero, the credit from calls that were complete at once. Below zero, a count of calls that were not.
pub(super) struct Habit(AtomicI32);

impl Habit {
    #[inline]
    pub fn expects_to_wait(&self) -> bool {
        self.0.load(Relaxed) <= -CONVINCED
    }

    #[inline]
    pub fn is_due_for_retry(&self) -> bool {
        self.0.load(Relaxed) % RETRY_PERIOD == 0
    }

    #[inline]
    pub fn note_prompt(&self) {
        self.0.store((self.0.load(Relaxed) + 1).clamp(1, MOST_CREDIT), Relaxed);
    }

    /// Spends one credit on another test, or else counts a wait and returns `false`.
    ///
    /// A call that is usually prompt is held up only by a full queue, which drains sooner than others can add to it.
    /// Since each test here was paid for by a call that needed just one, they at most double the number of tests.
    #[inline]
    pub fn may_insist(&self) -> bool {
        let habit = self.0.load(Relaxed);
        self.0.store(if habit <= -2 * RETRY_PERIOD { -RETRY_PERIOD - 1 } else { habit - 1 }, Relaxed);
        habit > 0
    }
}
