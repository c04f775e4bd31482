//! A short cut past a custom picker.
//!
//! A policy that would next take from the front of one [`Queue`] may *open* it as the worker's lane, with credit for so
//! many picks. Until that runs out, suspending ULTs take from the queue themselves. Anything unusual, such as a unit
//! with a request or one that last ran elsewhere, is still left to the policy. A change of runner closes the lane.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::Held;
use roving_sync::wait::Reason;

use roving_pthread::Watched;

use super::dispatch::Step;
use super::worker::Worker;
use crate::raw::{End, Joined, Queue, Stage, Successor};
use crate::unit::{Runnable, Ult, observe};

#[derive(Default)]
pub(super) struct Lane {
    credit: Watched<u32>,
    /// Meaningful only while there is credit.
    queue: Cell<*const Queue>,
    /// The lock of a queue in which the ULT that is leaving has put itself.
    held: Cell<Option<Held>>,
}

impl Worker {
    /// How many more turns the lane may give. Any thread may ask.
    pub fn glance_at_credit(&self) -> u32 {
        self.lane.credit.glance()
    }

    /// Returns the credit, which is borrowed from the picks left until the worker's next chores.
    ///
    /// # Safety
    ///
    /// Only for a policy, from its `pick`. The queue must outlive that policy's `run_one`.
    #[inline]
    pub unsafe fn open_lane(&self, queue: &Queue, most: u32) -> u32 {
        self.close_lane();
        self.lane.queue.set(queue);
        self.lane.credit.set(self.fairness.borrow_turns(most));
        self.lane.credit.get()
    }

    #[inline(always)]
    pub(super) fn close_lane(&self) {
        if self.lane.credit.get() != 0 {
            self.fairness.return_turns(self.lane.credit.replace(0));
        }
    }

    /// Spends one credit on the lane, if it is open.
    #[inline(always)]
    fn lane(&self) -> Option<&Queue> {
        let credit = self.lane.credit.get();
        if credit == 0 || observe::is_observed() {
            std::hint::cold_path();
            return None;
        }
        self.lane.credit.set(credit - 1);
        // SAFETY: there was credit, so the `run_one` of the policy that opened it has not returned.
        Some(unsafe { self.lane.queue.get().as_ref().unwrap_unchecked() })
    }

    /// The lane, if the running ULT belongs in it and has no request.
    #[inline(always)]
    fn own_lane(&self) -> Option<&Queue> {
        let marks = &self.running().marks;
        self.lane().filter(|&queue| ptr::eq(marks.queue.load(Relaxed), queue) && marks.requests.load(Relaxed) == 0)
    }

    #[inline(always)]
    fn is_plain(&self, ult: &Ult) -> bool {
        (self.is_resident(ult) || ult.resident_on.get().is_null()) && ult.marks.requests.load(Relaxed) == 0
    }

    /// The successor of a ULT that cannot go on, if the lane has a plain one.
    #[inline(always)]
    pub(super) fn take_from_lane(&self) -> Option<Runnable> {
        let next = self.lane()?.pop_front_if(self, false, |next| self.is_plain(next))?;
        next.marks.set_stage(Stage::Running);
        Some(next)
    }

    /// Yields to the ULT at the front of the lane, if any. Returns `false`, having done nothing, if it is not as simple.
    ///
    /// The caller queues itself before the switch, and so the queue stays locked until it is off its stack.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[inline(always)]
    pub unsafe fn yield_in_lane(&self) -> bool {
        let (Some(queue), running) = (self.own_lane(), self.running()) else { return false };
        let is_plain = |next: &Ult| self.is_resident(next) && next.marks.requests.load(Relaxed) == 0;
        // SAFETY: a running ULT has the right to run itself, and nobody can take it before `release_lane`.
        let Some((next, held)) = (unsafe { queue.rotate(self, running, is_plain) }) else { return queue.is_empty() };
        running.marks.set_stage(Stage::Ready);
        next.marks.set_stage(Stage::Running);
        self.lane.held.set(Some(held));
        // SAFETY: we hold the right to run it, and it is resident. Whoever resumes us does so from a worker.
        unsafe {
            self.switch(Step::ReleaseLane, next.into_raw());
            Worker::current().unwrap_unchecked().arrive_expecting(Step::ReleaseLane);
        }
        true
    }

    #[inline(always)]
    pub(super) fn release_lane(&self) {
        // SAFETY: `yield_in_lane` left it, and the queue is still the lane.
        unsafe { self.lane.held.get().unwrap_unchecked().release() };
    }

    /// If `target` has not started and is at the front of the lane, blocks the caller in `place` and switches to it.
    /// The queue then counts the caller as blocked, and `blocking` gives the reason. Returns whether all that happened.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend). With `is_sole`, nobody else may ever offer anything to `place`. Only `target`
    /// may close it. `B` must suit the target.
    #[inline(always)]
    pub unsafe fn join_in_lane<B: Joined>(
        &self,
        target: &Ult,
        place: &Successor,
        is_sole: bool,
        blocking: impl FnOnce(&Ult) -> Reason,
    ) -> bool {
        let (Some(queue), running) = (self.own_lane(), self.running()) else { return false };
        let is_fresh = |next: &Ult| {
            ptr::eq(next, target)
                && next.resident_on.get().is_null()
                && next.has_pooled_stack()
                && next.marks.requests.load(Relaxed) == 0
        };
        let Some(next) = queue.pop_front_if(self, true, is_fresh) else { return false };
        // SAFETY: a running ULT has the right to run itself. The target will find it only once we have switched.
        let own = unsafe { Runnable::from_raw(NonNull::from(running)) };
        if is_sole {
            place.fill(own);
        } else if place.offer(own).is_err() {
            put_back(queue, next);
            return false;
        }
        running.begin_wait(&blocking(running));
        running.marks.set_stage(Stage::Blocked);
        next.marks.set_stage(Stage::Running);
        let to = match self.stacks.redeem_hot(next.stack().size) {
            Some(stack) => {
                self.bind(&next, stack, stack.staggered(), enter_joined::<B>);
                next.into_raw()
            }
            None => self.defer(Some(next)),
        };
        // SAFETY: we hold the right to run `to`, or it is our runner. Whoever resumes us does so from a worker.
        unsafe {
            self.switch(Step::Run, to);
            Worker::current().unwrap_unchecked().arrive_expecting(Step::Exit);
        }
        running.end_wait();
        true
    }
}

/// The first function on the stack of a ULT that its joiner has switched to, and that will probably switch back.
unsafe extern "C" fn enter_joined<B: Joined>() -> ! {
    // SAFETY: only `join_in_lane` starts a ULT here, and its caller vouched for the body.
    unsafe {
        let worker = Worker::current().unwrap_unchecked();
        worker.arrive_after(Step::Run);
        let next = B::run(worker.running());
        Worker::exit(
            #[inline(always)]
            |worker| next.or_else(|| pick_slowly(worker)),
        )
    }
}

#[inline(never)]
fn pick_slowly(worker: &Worker) -> Option<Runnable> {
    worker.pick().into_next()
}

#[cold]
fn put_back(queue: &Queue, ult: Runnable) {
    queue.push(ult, End::Front, true);
}
