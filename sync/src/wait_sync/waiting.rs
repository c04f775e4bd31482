//! One wait on a [`WaitSync`], in its blocking, `try_`, deadline and async forms.
#![allow(unsafe_code)]

use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::{Duration, Instant};

use roving_pthread::shim;

use super::progress::Duty;
use super::{Failures, PollBackoff, Progress, State, WaitLabel, WaitSync};
use crate::wait::host::Span;
use crate::wait::{Caller, Reason, WaitClass, WaitKind, Waiter, block_on};

static WAITING: WaitKind = WaitKind::on_object("wait_sync", WaitClass::Other);

/// Success, or the first error.
type Outcome = Result<(), i32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    Any,
    All,
    Released,
}

impl Goal {
    #[inline]
    fn outcome(self, state: &State) -> Option<Outcome> {
        let reached = state.outstanding == 0
            || match self {
                Self::Any => state.error != 0 || state.first != 0,
                Self::All => state.error != 0,
                Self::Released => false,
            };
        reached.then_some(if state.error == 0 { Ok(()) } else { Err(state.error) })
    }
}

/// A wait on a [`WaitSync`] that has yet to be made. Each form gives the first error, if there has been one.
///
/// ```
/// use std::time::Duration;
///
/// let sync = roving_sync::WaitSync::new(2);
/// assert_eq!(sync.all().wait_for(Duration::from_millis(1)), None);
/// sync.completers().next().unwrap().complete(15);
/// assert_eq!(sync.all().wait(), Err(15));
/// assert_eq!(sync.released().try_wait(), None);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "this only describes a wait"]
pub struct Waiting<'a> {
    sync: &'a WaitSync,
    goal: Goal,
    progress: Option<&'a Progress>,
    reason: Reason,
    longest_nap: Option<Duration>,
}

impl<'a> Waiting<'a> {
    #[inline]
    pub(super) fn new(sync: &'a WaitSync, goal: Goal) -> Self {
        Self { sync, goal, progress: None, reason: WAITING.on(sync), longest_nap: PollBackoff::NAP }
    }

    /// Shares the duty to poll `progress` while waiting.
    #[inline]
    pub fn polling(self, progress: impl Into<Option<&'a Progress>>) -> Self {
        Self { progress: progress.into(), ..self }
    }

    /// Names the wait of a ULT in dumps, stall reports and traces, with up to two numbers such as a peer and a tag.
    ///
    /// [`WaitLabel`] has an example. More numbers do not compile:
    ///
    /// ```compile_fail,E0080
    /// # static RECEIVE: roving_sync::WaitLabel = roving_sync::WaitLabel::new("receive");
    /// let _ = roving_sync::WaitSync::new(0).all().labelled(&RECEIVE, [1, 2, 3]);
    /// ```
    #[inline]
    pub fn labelled<const N: usize>(self, label: &'static WaitLabel, numbers: [i64; N]) -> Self {
        self.because(label.with(numbers))
    }

    /// Gives the reason that a dump shows.
    #[doc(hidden)]
    #[inline]
    pub fn because(self, reason: Reason) -> Self {
        Self { reason, ..self }
    }

    /// Sets the longest nap of a poller. With none, it only offers its core to other threads.
    #[doc(hidden)]
    #[inline]
    pub fn napping(self, longest_nap: Option<Duration>) -> Self {
        Self { longest_nap, ..self }
    }

    /// Waits. A ULT yields meanwhile, and an OS thread sleeps.
    #[inline]
    pub fn wait(self) -> Outcome {
        self.block(None).expect("a wait with no deadline cannot time out")
    }

    /// Gives the outcome if there is one after at most one poll.
    pub fn try_wait(self) -> Option<Outcome> {
        self.outcome().or_else(|| {
            self.progress?.poll();
            self.outcome()
        })
    }

    /// Waits for at most `timeout`.
    pub fn wait_for(self, timeout: Duration) -> Option<Outcome> {
        self.block(shim::deadline_after(timeout))
    }

    /// Waits no later than `deadline`.
    pub fn wait_until(self, deadline: Instant) -> Option<Outcome> {
        self.block(Some(deadline))
    }

    /// Waits in an async task. Dropping the future gives up the wait.
    ///
    /// A task may never be polled again, so no other waiter relies on it to poll a domain. Given one, it polls once
    /// and asks to be run again, which keeps its executor busy. With many tasks, give them none, and have one thread
    /// wait on that domain for as long as they do.
    pub async fn wait_async(self) -> Outcome {
        let mut watch = pin!(Watch::new(self.sync, self.goal));
        std::future::poll_fn(move |context| {
            if self.progress.is_none() {
                return watch.as_mut().into_ref().poll(Caller::task(context));
            }
            let Some(outcome) = self.try_wait() else {
                context.waker().wake_by_ref();
                return Poll::Pending;
            };
            Poll::Ready(outcome)
        })
        .await
    }

    #[inline]
    fn outcome(&self) -> Option<Outcome> {
        self.goal.outcome(&self.sync.lock())
    }

    fn block(&self, deadline: Option<Instant>) -> Option<Outcome> {
        let watch = pin!(Watch::new(self.sync, self.goal));
        let sleep = |until| block_on(&self.reason, until, |caller| watch.as_ref().poll(caller));
        let Some(progress) = self.progress else { return sleep(deadline) };
        let mut span = Span::begin(&self.reason);
        let duty = pin!(Duty::new(progress));
        let mut idle = PollBackoff::new(self.longest_nap);
        let outcome = 'wait: loop {
            let outcome_or_turn = |caller: Caller<'_>| match watch.as_ref().poll(caller) {
                Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
                Poll::Pending => duty.as_ref().poll_turn(caller).map(|()| None),
            };
            match block_on(&self.reason, deadline, outcome_or_turn) {
                Some(None) => {}
                ended => break ended.flatten(),
            }
            let nap_end = loop {
                let events = progress.poll();
                let outcome = self.outcome();
                if outcome.is_some() || shim::has_passed(deadline) {
                    break 'wait outcome;
                }
                if let Some(nap_end) = idle.pause(events, &self.reason) {
                    break nap_end;
                }
            };
            duty.rest();
            if let Some(outcome) = sleep(Some(deadline.map_or(nap_end, |deadline| deadline.min(nap_end)))) {
                break Some(outcome);
            }
        };
        span.has_timed_out = outcome.is_none();
        outcome
    }
}

/// A waiter's places in the queue of its `WaitSync`, and in that of the failures which that watches.
struct Watch<'s> {
    sync: &'s WaitSync,
    goal: Goal,
    for_completion: Waiter<'s, State>,
    for_failure: Option<Waiter<'s>>,
}

impl<'s> Watch<'s> {
    #[inline]
    fn new(sync: &'s WaitSync, goal: Goal) -> Self {
        let failures = sync.failures.filter(|_| goal != Goal::Released);
        let for_failure = failures.map(Failures::queue).map(Waiter::new);
        Self { sync, goal, for_completion: Waiter::new(&sync.queue), for_failure }
    }

    #[inline]
    fn poll(self: Pin<&Self>, caller: Caller<'_>) -> Poll<Outcome> {
        // Queued for a failure first: `raise` then either finds us, or came before the look at the epoch below.
        if let Some(waiter) = &self.get_ref().for_failure {
            // SAFETY: the field is pinned with its struct, which never moves it.
            let waiter = unsafe { Pin::new_unchecked(waiter) };
            if waiter.is_idle() || waiter.poll_notified(caller).is_ready() {
                if let Some(outcome) = self.goal.outcome(&self.sync.lock()) {
                    return Poll::Ready(outcome);
                }
                waiter.arm(caller);
                waiter.queue.lock().push_back(waiter);
            }
        }
        // SAFETY: as above.
        let waiter = unsafe { self.map_unchecked(|this| &this.for_completion) };
        if !waiter.is_idle() {
            let _ = waiter.poll_notified(caller);
            if let Some(outcome) = self.goal.outcome(&self.sync.lock()) {
                return Poll::Ready(outcome);
            }
            if !waiter.is_idle() {
                return Poll::Pending;
            }
        }
        waiter.arm(caller);
        let mut state = self.sync.lock();
        if let Some(outcome) = self.goal.outcome(&state) {
            return Poll::Ready(outcome);
        }
        state.first_is_awaited |= self.goal == Goal::Any;
        state.push_back(waiter);
        Poll::Pending
    }
}
