//! The waiters of one worker, or of all threads that are not workers.
//!
//! | A waiter that | First | Why |
//! |---|---|---|
//! | Has a CPU to itself | Tests for itself | No wake-up stands between a message and its answer |
//! | Shares its worker | Yields and tests a few times, while that has been paying off | A turn costs far less than a sleep |
//!
//! After that it sleeps on a `WaitSync`, and one of the sleepers polls for all. A worker that is stuck in a long
//! computation thus holds up only waiters that could not run anyway.
#![allow(unsafe_code)]

use std::mem::transmute;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use mpi::ffi::MPI_Request;
use roving::diagnosis::{Noted, note_progress};
use roving_pthread::shim::has_passed;
use roving_pthread::{affinity, lock};
use roving_sync::wait::host::{caller_id, can_suspend, worker_number, yield_waiting};
use roving_sync::wait::{WorkerLocal, is_inside_poll, own_slot};
use roving_sync::{PollBackoff, Progress, TimeShare, WaitSync};

use super::line::{Blocked, Completion, Entry, Line, Task};
use super::nudge::Nudge;
use super::streak::Streak;
use super::throttle::Throttle;
use super::{abort_on_unwind, deliver, nap, poll_alone};
use crate::reason::Reason;
use crate::{gate, raw};

/// How often a waiter in company yields and tests before it sleeps.
const TURNS: isize = 8;
/// How many waiters may be taking turns at once. They are paid for only afterwards, and a crowd's stacks are cold.
const MOST_TAKERS: usize = 512;
/// The most turns that a lane can save up, or owe.
const MOST_CREDIT: isize = 16 * TURNS;

static LANES: WorkerLocal<Lane> = WorkerLocal::new();

/// Every lane that has been used.
pub(super) fn lanes() -> impl Iterator<Item = &'static Lane> {
    LANES.iter()
}

/// A condition, or the chore of a waiter for a request.
pub type Condition<'c> = &'c mut dyn FnMut() -> bool;

#[repr(C, align(128))]
pub(crate) struct Lane {
    /// How many OS threads wait, and how many of them can run at once.
    threads: AtomicUsize,
    cpus: usize,
    /// How many waiters are taking turns.
    takers: AtomicUsize,
    /// Each wait earns a turn, and turns that were in vain are paid for, so they cost at most one a wait. It only
    /// steers, so its updates may race.
    credit: AtomicIsize,
    pub(super) streak: Streak,
    inbox: Arc<Inbox>,
    pub(super) progress: Progress,
    pub(super) throttle: Throttle,
    pub(super) nudge: Nudge,
}

/// The line is the poller's alone, so no lock is held while MPI runs. Newcomers wait for the next round here.
#[derive(Default)]
struct Inbox {
    newcomers: Mutex<Vec<Newcomer>>,
    /// Whether there are any. Written under their lock.
    has_newcomers: AtomicBool,
    /// Who is inside a round, by `caller_id`, or zero.
    poller: AtomicUsize,
}

/// The arguments of [`Line::push`].
struct Newcomer(Entry, MPI_Request, bool);

// SAFETY: a request means the same on every thread.
unsafe impl Send for Newcomer {}

/// Counts a waiter that is an OS thread.
struct Presence<'l> {
    lane: &'l Lane,
    /// Whether it may end with nothing having happened.
    is_timed: bool,
    _noted: Noted,
}

impl Presence<'_> {
    fn timed(mut self) -> Self {
        self.is_timed = true;
        self
    }
}

impl Drop for Presence<'_> {
    #[inline]
    fn drop(&mut self) {
        self.lane.threads.fetch_sub(1, Relaxed);
        if !self.is_timed {
            note_progress();
        }
    }
}

impl Lane {
    /// Its rounds begin with `deliver`, which returns how many receivers it woke.
    pub(super) fn new(cpus: usize, deliver: unsafe fn() -> usize) -> Self {
        let (inbox, mut line) = (Arc::<Inbox>::default(), Line::default());
        let shared = inbox.clone();
        let progress = Progress::new(move || shared.round(&mut line, deliver));
        let (threads, credit, takers, streak, throttle, nudge) = Default::default();
        Self { threads, cpus, credit, takers, streak, inbox, progress, throttle, nudge }
    }

    #[inline]
    pub fn current() -> &'static Self {
        let slot = own_slot();
        LANES.get_or_init(slot, || Self::new(if slot == 0 { affinity::cpu_count() } else { 1 }, deliver))
    }

    /// Waits for a request that a test has found to be under way. `None` means that `test` has returned `true`, or the
    /// chore has, or that the caller is to test it once more.
    ///
    /// # Safety
    ///
    /// As for [`wait_for_request`](super::wait_for_request).
    #[inline(always)]
    pub(super) unsafe fn wait_for_request(
        &self,
        reason: &Reason,
        request: *mut MPI_Request,
        mut test: impl FnMut() -> bool,
        mut chore: Option<Condition<'_>>,
    ) -> Option<Completion> {
        let (_presence, mut time_share) = (self.attend(reason), TimeShare::default());
        let test =
            |is_long| test() || is_long && chore.as_mut().is_some_and(|chore| do_if_due(&mut time_share, &mut **chore));
        // SAFETY: the caller's promise.
        unsafe {
            if self.test_for_itself(reason, test) {
                return None;
            }
            let (ended, completion) = self.wait_in_line(reason, *request, chore);
            *request = ended;
            completion
        }
    }

    /// # Safety
    ///
    /// As for [`wait_until`](super::wait_until).
    #[inline(always)]
    pub(super) unsafe fn wait_until(&self, reason: &Reason, condition: Condition<'_>) {
        let _presence = self.attend(reason);
        // SAFETY: the caller's promise.
        unsafe {
            if !self.test_for_itself(reason, |_| condition()) {
                self.wait_in_line(reason, raw::request_null(), Some(condition));
            }
        }
    }

    /// Waits for a receiver's `sync`.
    ///
    /// # Safety
    ///
    /// The caller must be allowed to call MPI until this returns.
    #[inline(always)]
    pub unsafe fn wait_for_answer(&self, reason: &Reason, sync: &WaitSync) {
        if sync.pending() == 0 {
            return;
        }
        let _presence = self.attend(reason);
        // SAFETY: the caller's promise.
        if !unsafe { self.test_for_itself(reason, |_| sync.pending() == 0) } {
            self.sleep(reason, sync, None);
        }
    }

    /// Waits for something that a poller of this lane completes, no later than the deadline.
    ///
    /// # Safety
    ///
    /// As for [`wait_for_answer`](Self::wait_for_answer).
    pub unsafe fn wait_for_sync(&self, reason: &Reason, sync: &WaitSync, deadline: Instant) {
        let _presence = self.attend(reason).map(Presence::timed);
        if self.may_sleep() {
            return self.sleep(reason, sync, Some(deadline));
        }
        poll_alone(reason, nap(), &mut || {
            // SAFETY: the caller's promise.
            unsafe { deliver() };
            self.progress.poll();
            sync.pending() == 0 || has_passed(Some(deadline))
        });
    }

    #[inline]
    fn attend(&self, reason: &Reason) -> Option<Presence<'_>> {
        self.streak.end();
        worker_number().is_none().then(|| {
            self.threads.fetch_add(1, Relaxed);
            Presence { lane: self, is_timed: false, _noted: Noted::thread(reason) }
        })
    }

    /// Some callers cannot count on another round, or may not sleep until it comes.
    #[inline]
    pub(super) fn may_sleep(&self) -> bool {
        let is_in_round = self.inbox.poller.load(Relaxed) == caller_id();
        !is_in_round && (can_suspend() || (worker_number().is_none() && !is_inside_poll()))
    }

    /// Tests for as long as that is better than a sleep, and tells `test` whether the wait has grown long.
    #[inline(always)]
    unsafe fn test_for_itself(&self, reason: &Reason, mut test: impl FnMut(bool) -> bool) -> bool {
        let (credit, takers) = (MOST_CREDIT.min(self.credit.load(Relaxed) + 1), self.takers.load(Relaxed));
        self.credit.store(if takers < MOST_TAKERS { credit } else { -MOST_CREDIT }, Relaxed);
        if (credit < 0 || takers >= MOST_TAKERS) && self.may_sleep() {
            return false;
        }
        // SAFETY: the caller's promise, and the level admits this thread.
        let mut test = |is_long| gate::admits_caller() && (test(is_long) || unsafe { deliver() } > 0 && test(is_long));
        let (mut turns, mut holds) = (0, false);
        self.takers.fetch_add(1, Relaxed);
        while !holds && turns < TURNS && yield_waiting(reason) {
            (holds, turns) = (test(false), turns + 1);
        }
        self.takers.fetch_sub(1, Relaxed);
        if holds || turns < TURNS {
            return holds || self.test_alone(reason, &mut test);
        }
        self.credit.store((self.credit.load(Relaxed) - TURNS).max(-MOST_CREDIT), Relaxed);
        !self.may_sleep() && self.test_alone(reason, &mut test)
    }

    /// Returns `false` once the caller has company, or is to nap, if it may sleep.
    #[inline(never)]
    fn test_alone(&self, reason: &Reason, test: &mut dyn FnMut(bool) -> bool) -> bool {
        let (mut idle, may_sleep) = (PollBackoff::new(nap()), self.may_sleep());
        while !may_sleep || (!idle.has_company() && self.threads.load(Relaxed) <= self.cpus) {
            if test(idle.is_long()) {
                return true;
            }
            match idle.pause(0, reason) {
                Some(_) if may_sleep => break,
                Some(nap_end) => roving_pthread::sleep_until(nap_end),
                None => {}
            }
        }
        false
    }

    /// Gives what has become of the request.
    #[inline(always)]
    unsafe fn wait_in_line(
        &self,
        reason: &Reason,
        request: MPI_Request,
        condition: Option<Condition<'_>>,
    ) -> (MPI_Request, Option<Completion>) {
        // SAFETY: this erases only the lifetime. The entry is gone once it has completed `sync`, which we wait for.
        let condition = unsafe { transmute::<Option<Condition<'_>>, Option<NonNull<dyn FnMut() -> bool>>>(condition) };
        let mut blocked = Blocked { request, condition, completion: None, sync: WaitSync::new(1) };
        let shared = NonNull::from(&mut blocked);
        self.inbox.add(Newcomer(Entry::Blocked(shared), request, condition.is_some()));
        // SAFETY: the poller only reads and completes the `sync`.
        self.sleep(reason, unsafe { &(*shared.as_ptr()).sync }, None);
        (blocked.request, blocked.completion)
    }

    #[inline(always)]
    fn sleep(&self, reason: &Reason, sync: &WaitSync, deadline: Option<Instant>) {
        let waiting = sync.all().because(*reason).polling(&self.progress).napping(nap());
        abort_on_unwind(|| deadline.map_or_else(|| Some(waiting.wait()), |deadline| waiting.wait_until(deadline)));
    }

    /// Has the lane's pollers test a task.
    pub(super) fn add(&self, task: Box<dyn Task>) {
        self.inbox.add(Newcomer(Entry::Task(task), raw::request_null(), true));
    }

    /// Counts a call that did not have to wait. A ULT that only makes such calls must not keep the worker for ever.
    ///
    /// # Safety
    ///
    /// The caller must be allowed to call MPI.
    #[inline]
    pub unsafe fn share_worker(&self, reason: &Reason) {
        if self.streak.count() {
            // SAFETY: the caller's promise.
            unsafe { deliver() };
            yield_waiting(reason);
        }
    }
}

fn do_if_due(time_share: &mut TimeShare, chore: Condition<'_>) -> bool {
    let now = Instant::now();
    if !time_share.is_due(now) {
        return false;
    }
    let ends_wait = chore();
    time_share.charge(now);
    ends_wait
}

impl Inbox {
    #[inline]
    fn add(&self, newcomer: Newcomer) {
        let mut newcomers = lock(&self.newcomers);
        newcomers.push(newcomer);
        self.has_newcomers.store(true, Relaxed);
    }

    /// Returns how many waits it ended.
    fn round(&self, line: &mut Line, deliver: unsafe fn() -> usize) -> usize {
        if !gate::admits_caller() {
            return 0;
        }
        if self.has_newcomers.load(Relaxed) {
            let mut newcomers = lock(&self.newcomers);
            self.has_newcomers.store(false, Relaxed);
            newcomers
                .drain(..)
                .for_each(|Newcomer(entry, request, is_conditional)| line.push(entry, request, is_conditional));
        }
        self.poller.store(caller_id(), Relaxed);
        // Open MPI reads the network only after a test has failed, and the next round may be a long way off.
        let events = match self.test(line, deliver) {
            0 => self.test(line, deliver),
            events => events,
        };
        self.poller.store(0, Relaxed);
        events
    }

    #[inline]
    fn test(&self, line: &mut Line, deliver: unsafe fn() -> usize) -> usize {
        // SAFETY: somebody waits, so MPI is initialised, and the level admits this thread.
        unsafe {
            let matched = deliver();
            if matched > 0 {
                line.put_off_whole_test();
            }
            matched + line.round()
        }
    }
}
