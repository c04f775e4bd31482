//! The slow path of every primitive whose decisions are made under its queue's lock.
//!
//! A primitive describes one wait as an [`Operation`]. Queueing, the blocking and async forms, and the cancel path that
//! a timeout shares with a dropped future are written here, once.
#![allow(unsafe_code)]

use std::pin::{Pin, pin};
use std::task::{Poll, ready};
use std::time::Instant;

use crate::wait::{Caller, CallerKind, Cancelled, Locked, Reason, WaitQueue, Waiter, block_on};

/// What an attempt came to.
pub enum Step<T> {
    /// The operation is over.
    Done(T),
    /// It queues behind the other waiters.
    WaitLast,
    /// It queues ahead of them.
    WaitFirst,
}

/// One wait on a primitive whose state is `S`.
pub trait Operation<S>: Sized {
    /// What the wait returns.
    type Output;

    /// What notifiers see of this wait.
    fn token(&self) -> usize {
        0
    }

    /// Runs under the lock: at first, and after each notification that did not finish the operation.
    fn attempt(&mut self, queue: &mut Locked<'_, S>, caller: CallerKind) -> Step<Self::Output>;

    /// Takes a notification, and returns the result if that finishes the operation. The primitive may be gone by then.
    fn notified(&mut self) -> Option<Self::Output>;

    /// Undoes, under the lock, a wait that is given up unfinished.
    fn withdraw(&mut self, _queue: &mut Locked<'_, S>) {}

    /// Blocks the ULT or OS thread. Returns `None` if the deadline came first, and then the operation had no effect.
    #[inline(never)]
    fn block(self, queue: &WaitQueue<S>, reason: Reason, deadline: Option<Instant>) -> Option<Self::Output> {
        let mut waiting = pin!(Wait::new(queue, self));
        block_on(&reason, deadline, |caller| waiting.as_mut().poll(caller)).or_else(|| waiting.cancel())
    }
}

/// An operation and its place in the queue. As a future, it is the async form.
pub(crate) struct Wait<'q, S, O: Operation<S>> {
    waiter: Waiter<'q, S>,
    operation: O,
}

impl<'q, S, O: Operation<S>> Wait<'q, S, O> {
    pub fn new(queue: &'q WaitQueue<S>, operation: O) -> Self {
        Self { waiter: Waiter::with_token(queue, operation.token()), operation }
    }

    fn parts(self: Pin<&mut Self>) -> (&'q WaitQueue<S>, Pin<&Waiter<'q, S>>, &mut O) {
        // SAFETY: the waiter is pinned with its struct, which never moves it. The operation is not pinned.
        unsafe {
            let this = self.get_unchecked_mut();
            (this.waiter.queue, Pin::new_unchecked(&this.waiter), &mut this.operation)
        }
    }

    fn poll(self: Pin<&mut Self>, caller: Caller<'_>) -> Poll<O::Output> {
        let (queue, waiter, operation) = self.parts();
        if !waiter.is_idle() {
            ready!(waiter.poll_notified(caller));
            if let Some(output) = operation.notified() {
                return Poll::Ready(output);
            }
        }
        waiter.arm(caller);
        let mut queue = queue.lock();
        match operation.attempt(&mut queue, caller.kind) {
            Step::Done(output) => return Poll::Ready(output),
            Step::WaitLast => queue.push_back(waiter),
            Step::WaitFirst => queue.push_front(waiter),
        }
        Poll::Pending
    }

    /// Stops waiting. Returns the result if a notification had finished the operation meanwhile.
    fn cancel(self: Pin<&mut Self>) -> Option<O::Output> {
        let (queue, waiter, operation) = self.parts();
        if waiter.is_idle() || waiter.cancel_with(|queue| operation.withdraw(queue)) != Cancelled::Notified {
            return None;
        }
        let output = operation.notified();
        if output.is_none() {
            operation.withdraw(&mut queue.lock());
        }
        output
    }
}

impl<S, O: Operation<S>> Future for Wait<'_, S, O> {
    type Output = O::Output;

    fn poll(self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<O::Output> {
        Wait::poll(self, Caller::task(context))
    }
}

impl<S, O: Operation<S>> Drop for Wait<'_, S, O> {
    fn drop(&mut self) {
        // SAFETY: it is being dropped in place.
        unsafe { Pin::new_unchecked(self) }.cancel();
    }
}
