//! The waits for requests and for conditions that one poller tests, in the order of their arrival.
//!
//! The requests are tested together with `MPI_Testsome`, whose time grows with their number. So while completions come
//! where the last ones did, as they do in order or beside blocked waiters, only the next few places are tested. The
//! whole line is tested once that has failed for as long as a whole test takes, and now and then so that none starves.
//!
//! It is tested in one call and not in slices, so that waiters are woken in order. They then post their next receives
//! in order, and any other order makes MPI's matching quadratic.
#![allow(unsafe_code)]

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::time::Instant;

use mpi::ffi::{self, MPI_Request, MPI_Status};
use roving_sync::{TimeShare, WaitSync};

use crate::gate::callbacks::Beneficiary;
use crate::{gate, raw};

/// How many places are tested where the last completions were.
const NEAR: usize = 32;

/// How a request has ended that was tested together with others.
#[derive(Clone, Copy, Debug)]
pub struct Completion {
    /// What `MPI_Test` would have given, but that `MPI_ERROR` is the request's code.
    pub status: MPI_Status,
    /// Whether its error was the first, which is the one that MPI raises for a whole call.
    pub is_raised: bool,
}

#[inline]
fn test_together(test: impl FnOnce() -> i32) -> i32 {
    // Only the interposer has handlers.
    gate::exclusive(|| if cfg!(feature = "pmpi") { Beneficiary::SEVERAL.served_by(test) } else { test() })
}

/// A blocking waiter, on its own stack.
pub(super) struct Blocked {
    /// Null, if it waits only for its condition.
    pub request: MPI_Request,
    /// Ends the wait by returning `true`. Beside a request it is a chore, and is called only now and then.
    pub condition: Option<NonNull<dyn FnMut() -> bool>>,
    pub completion: Option<Completion>,
    pub sync: WaitSync,
}

/// A condition that owns what it needs. Dropping it tells whoever waits.
pub(super) trait Task: Send {
    /// Returns whether it holds. If so it is not tested again.
    fn test(&mut self) -> bool;
}

pub(super) enum Entry {
    /// The waiter leaves it alone until its `sync` is complete.
    Blocked(NonNull<Blocked>),
    Task(Box<dyn Task>),
}

// SAFETY: a waiter vouches that its condition may be called on another thread.
unsafe impl Send for Entry {}

impl Entry {
    fn holds(&mut self) -> bool {
        match self {
            // SAFETY: both are ours until `wake`.
            Self::Blocked(blocked) => unsafe {
                (*blocked.as_ptr()).condition.is_some_and(|mut holds| holds.as_mut()())
            },
            Self::Task(task) => task.test(),
        }
    }

    fn wake(self, request: MPI_Request, completion: Option<Completion>) {
        match self {
            // SAFETY: it is ours until this, its one completion.
            Self::Blocked(blocked) => unsafe {
                let blocked = blocked.as_ptr();
                ((*blocked).request, (*blocked).completion) = (request, completion);
                WaitSync::complete_raw(&raw const (*blocked).sync, 0);
            },
            // That runs the user's code: a waker, or the destructor of a result.
            Self::Task(task) => _ = catch_unwind(AssertUnwindSafe(|| drop(task))),
        }
    }
}

/// When an entry's condition is called.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Calls {
    Never,
    Always,
    Seldom,
}

#[derive(Default)]
pub(super) struct Line {
    /// Three lists of one length. Waits that have ended leave gaps, until there are enough to be worth closing.
    entries: Vec<Option<Entry>>,
    requests: Vec<MPI_Request>,
    calls: Vec<Calls>,
    live: usize,
    /// How many entries have each kind of condition, by [`Calls`].
    conditions: [usize; 3],
    /// Where the last completions began.
    frontier: usize,
    /// How many more rounds test only near it, and how many have since the last whole test. Each waiter that they wake
    /// counts as `NEAR` rounds, which bounds its share of the next whole test.
    near_rounds_left: usize,
    near_rounds_made: usize,
    /// For the chores, and where they have got to.
    time_share: TimeShare,
    next_chore: usize,
    /// What `MPI_Testsome` writes. Every `MPI_ERROR` is zero between calls.
    indices: Vec<i32>,
    statuses: Vec<MPI_Status>,
}

// SAFETY: a request means the same on every thread.
unsafe impl Send for Line {}

impl Line {
    /// The request is that of a blocked waiter, or null.
    #[inline]
    pub fn push(&mut self, entry: Entry, request: MPI_Request, has_condition: bool) {
        let calls = match (has_condition, request == raw::request_null()) {
            (false, _) => Calls::Never,
            (true, true) => Calls::Always,
            (true, false) => Calls::Seldom,
        };
        self.entries.push(Some(entry));
        self.requests.push(request);
        self.calls.push(calls);
        self.conditions[calls as usize] += 1;
        self.live += 1;
    }

    /// Hears that waits are ending which a whole test would not find, and would only hold up.
    #[inline]
    pub fn put_off_whole_test(&mut self) {
        self.near_rounds_left = self.live / NEAR;
    }

    /// Tests some of the entries, and returns how many it woke.
    ///
    /// # Safety
    ///
    /// The caller must be allowed to call MPI.
    #[inline]
    pub unsafe fn round(&mut self) -> usize {
        let (before, end) = (self.live, self.entries.len());
        if before == 0 {
            return 0;
        }
        let near = self.frontier..end.min(self.frontier + NEAR);
        let is_near = self.near_rounds_left > 0 && self.near_rounds_made < self.live;
        self.near_rounds_left = self.near_rounds_left.saturating_sub(1);
        self.near_rounds_made = if is_near { self.near_rounds_made + 1 } else { 0 };
        let range = if is_near { near.clone() } else { 0..end };
        // SAFETY: the caller's promise.
        let first = unsafe { self.test_requests(range.clone()) };
        if let Some(first) = first.into_iter().chain(self.test_conditions(range)).min() {
            self.near_rounds_left = if near.contains(&first) { self.live / NEAR } else { 0 };
            self.frontier = first;
        } else if super::are_receives_ended() {
            self.hand_back(0..end);
        } else if !is_near && self.conditions[Calls::Seldom as usize] > 0 {
            self.do_chores();
        }
        if self.live < before {
            // Or in a flood of completions the last would wait for many rounds, while later waiters got ahead of them.
            self.near_rounds_made += if is_near { NEAR * (before - self.live) } else { 0 };
            self.tidy();
        }
        before - self.live
    }

    /// Returns the first place that it woke.
    #[inline]
    unsafe fn test_requests(&mut self, range: Range<usize>) -> Option<usize> {
        if self.live == self.conditions[Calls::Always as usize] || range.is_empty() {
            return None;
        }
        if self.indices.len() < range.len() {
            self.indices.resize(range.len(), 0);
            self.statuses.resize(range.len(), raw::empty_status());
        }
        let (requests, mut count) = (&mut self.requests[range.clone()], 0);
        let (indices, statuses) = (self.indices.as_mut_ptr(), self.statuses.as_mut_ptr());
        // SAFETY: each request is active or null, and ours alone, and the other arrays are as long.
        let code = test_together(|| unsafe {
            raw::MPI_Testsome(requests.len() as i32, requests.as_mut_ptr(), &mut count, indices, statuses)
        });
        let count = usize::try_from(count).unwrap_or(0);
        if count == 0 && code != 0 {
            // The call as a whole has failed.
            self.hand_back(range.clone());
            return Some(range.start);
        }
        let mut is_first_error = true;
        for found in 0..count {
            let mut status = self.statuses[found];
            self.statuses[found].MPI_ERROR = 0;
            let is_raised = status.MPI_ERROR != 0 && std::mem::take(&mut is_first_error);
            // Open MPI leaves its internal codes there.
            if status.MPI_ERROR < 0 {
                status.MPI_ERROR = ffi::MPI_ERR_INTERN as i32;
            }
            self.wake(range.start + self.indices[found] as usize, Some(Completion { status, is_raised }));
        }
        self.indices[..count].first().map(|&index| range.start + index as usize)
    }

    /// Has each waiter test its request for itself.
    #[cold]
    fn hand_back(&mut self, range: Range<usize>) {
        for place in range {
            if self.requests[place] != raw::request_null() {
                self.wake(place, None);
            }
        }
    }

    /// Returns the first place that it woke.
    #[inline]
    fn test_conditions(&mut self, range: Range<usize>) -> Option<usize> {
        if self.conditions[Calls::Always as usize] == 0 {
            return None;
        }
        range.filter(|&place| self.calls[place] == Calls::Always && self.wake_if_it_holds(place)).min()
    }

    /// Goes on through the chores while the share of time lasts, and at most to the end of the line.
    #[inline(never)]
    fn do_chores(&mut self) {
        let mut now = Instant::now();
        while self.time_share.is_due(now) {
            let rest = self.calls.get(self.next_chore..).unwrap_or_default();
            let Some(gap) = rest.iter().position(|&calls| calls == Calls::Seldom) else {
                self.next_chore = 0;
                self.time_share.charge(now);
                return;
            };
            self.next_chore += gap + 1;
            self.wake_if_it_holds(self.next_chore - 1);
            now = self.time_share.charge(now);
        }
    }

    fn wake_if_it_holds(&mut self, place: usize) -> bool {
        let holds = self.entries[place].as_mut().is_some_and(Entry::holds);
        if holds {
            self.wake(place, None);
        }
        holds
    }

    #[inline]
    fn wake(&mut self, place: usize, completion: Option<Completion>) {
        let Some(entry) = self.entries[place].take() else { return };
        self.conditions[std::mem::replace(&mut self.calls[place], Calls::Never) as usize] -= 1;
        self.live -= 1;
        entry.wake(std::mem::replace(&mut self.requests[place], raw::request_null()), completion);
    }

    #[inline]
    fn tidy(&mut self) {
        if self.entries.len() > self.live + self.live / 8 + NEAR {
            self.frontier = self.entries[..self.frontier].iter().flatten().count();
            let mut kept = 0;
            for place in 0..self.entries.len() {
                if self.entries[place].is_some() {
                    self.entries.swap(kept, place);
                    (self.requests[kept], self.calls[kept]) = (self.requests[place], self.calls[place]);
                    kept += 1;
                }
            }
        }
        let end = self.entries.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        self.entries.truncate(end);
        self.requests.truncate(end);
        self.calls.truncate(end);
        let rest = self.entries.get(self.frontier..).unwrap_or_default();
        self.frontier = end.min(self.frontier + rest.iter().take_while(|entry| entry.is_none()).count());
    }
}
