//! A short cut past a custom picker.
//!
//! A policy that would next take from the front of one [`Queue`] may *open* it as the worker's lane. Until the worker's
//! budget runs out, suspending ULTs take from the queue themselves. Anything unusual, such as a unit
//! with a request or one that last ran elsewhere, is still left to the policy. A change of runner closes the lane,
//! unless the new one is only a joiner. Its child may then use the lane to join, and for nothing else.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::child::Child;
use crate::pool::{End, Queue, Stage};
use crate::task::{Runnable, Ult, observe};
use crate::worker::life::Worker;
use crate::worker::switch::Picker;

/// The queue that is open, or null.
pub(in crate::worker) type Lane = Cell<*const Queue>;

impl Worker {
    /// Opens the lane for at most so many picks, and returns for how many.
    ///
    /// # Safety
    ///
    /// Only for a policy, when the worker calls it. The queue must outlive that policy's `run_one`.
    #[inline]
    pub unsafe fn open_lane(&self, queue: &Queue, most: u32) -> u32 {
        let budget = &self.remote.budget;
        self.lane.set(queue);
        if budget.left() > most {
            budget.set(most);
        }
        budget.left()
    }

    #[inline(always)]
    pub(in crate::worker) fn close_lane(&self) {
        self.lane.set(ptr::null());
    }

    /// Counts a pick from the lane, if it is open.
    #[inline(always)]
    fn lane(&self) -> Option<&Queue> {
        // SAFETY: while it is open, the `run_one` of the policy that opened it has not returned.
        unsafe { self.lane.get().as_ref() }.filter(|_| !observe::is_observed() && self.remote.budget.spend())
    }

    /// The lane, if the running ULT belongs in it, has no request, and would ask the policy for its successor.
    #[inline(always)]
    pub(in crate::worker) fn own_lane(&self) -> Option<&Queue> {
        if self.dispatch.picker.get() != Picker::POLICY {
            return None;
        }
        let marks = &self.running().marks;
        self.lane().filter(|&queue| ptr::eq(marks.queue.load(Relaxed), queue) && marks.requests.load(Relaxed) == 0)
    }

    /// Whether `ult` can be switched to as it is.
    #[inline(always)]
    pub(in crate::worker) fn can_follow(&self, ult: &Ult) -> bool {
        self.is_resident(ult) && ult.marks.requests.load(Relaxed) == 0
    }

    #[inline(always)]
    fn is_plain(&self, ult: &Ult) -> bool {
        (self.is_resident(ult) || ult.resident_on.get().is_null()) && ult.marks.requests.load(Relaxed) == 0
    }

    /// The successor of a ULT that cannot go on, if the lane has a plain one.
    #[inline(always)]
    pub(in crate::worker) fn take_from_lane(&self) -> Option<Runnable> {
        let next = self.lane()?.pop_front_if(self, None, |next| self.is_plain(next))?;
        next.marks.set_stage(Stage::Running);
        Some(next)
    }

    /// Yields to the ULT at the front of the lane, if any. Returns `false`, having done nothing, if it is not as simple.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[inline(always)]
    pub unsafe fn yield_in_lane(&self) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.turn_lane() }.is_some()
    }

    /// The same, but it gives whether another ULT ran, or `None` if it has done nothing.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[inline(always)]
    pub(in crate::worker) unsafe fn turn_lane(&self) -> Option<bool> {
        let (queue, running) = (self.own_lane()?, self.running());
        // SAFETY: a running ULT has the right to run itself, and nobody can take it while the lock is held.
        let rotated = unsafe { queue.rotate(self, running, |next| self.can_follow(next)) };
        let Some((next, held)) = rotated else { return queue.is_empty().then_some(false) };
        running.marks.set_stage(Stage::Ready);
        next.marks.set_stage(Stage::Running);
        // SAFETY: the caller's promise, and it can follow.
        unsafe { self.switch_holding(held, next) };
        Some(true)
    }

    /// Runs `target` as the caller's [child](super::child), if it has not started and is at the front of the lane.
    /// Returns `true` only if it is now done, and then `wind_up` has been called in place of [`Child::wind_up`].
    ///
    /// # Safety
    ///
    /// As for [`run_one`](Self::run_one). The caller must have a reference to the target, and `C` must suit it.
    #[inline(always)]
    pub unsafe fn join_in_lane<C: Child>(&self, target: &Ult, wind_up: impl FnOnce()) -> bool {
        let Some(queue) = self.lane().or_else(|| self.renewed_lane()) else { return false };
        let is_fresh = |next: &Ult| {
            ptr::eq(next, target)
                && next.resident_on.get().is_null()
                && next.has_pooled_stack()
                && next.marks.requests.load(Relaxed) == 0
        };
        let Some(child) = queue.pop_front_if(self, None, is_fresh) else { return false };
        let Some(stack) = self.stacks.redeem_hot(child.stack().size) else {
            put_back(queue, child);
            return false;
        };
        let joiner = self.running();
        joiner.marks.set_stage(Stage::Blocked);
        joiner.previous.set(Some(self.dispatch.runner.get()));
        child.marks.set_stage(Stage::Running);
        // SAFETY: the caller's promise. A unit in our lane may start here, and the lane is shut while anybody observes.
        let has_returned = unsafe { self.run_child::<C>(child, stack, wind_up) };
        joiner.marks.set_stage(Stage::Running);
        if !has_returned {
            // SAFETY: the caller's promise.
            unsafe { self.yield_to_successor() };
        }
        has_returned
    }

    /// How many ULTs of `queue` are running children here, one inside the other. The queue does not count those.
    pub fn joiners_from(&self, queue: &Queue) -> usize {
        // SAFETY: a joiner links to the runner outside it, which is suspended here too.
        let outer = |joiner: &&Ult| joiner.previous.get().map(|outer| unsafe { outer.as_ref() });
        let is_joining = |runner: &&Ult| runner.marks.stage() == Stage::Blocked;
        std::iter::successors(Some(self.runner()).filter(is_joining), |joiner| outer(joiner).filter(is_joining))
            .filter(|joiner| !joiner.guest().is_null() && ptr::eq(joiner.marks.queue.load(Relaxed), queue))
            .count()
    }

    /// Asks the policy to open the lane, if no pick is left in it.
    #[inline]
    pub(in crate::worker) fn renew_lane(&self) {
        if let Some(policy) = self.policy()
            && (self.lane.get().is_null() || self.remote.budget.left() == 0)
        {
            policy.open_lane();
        }
    }

    /// A chain of joiners would all have to wait in earnest before the policy was next asked to pick.
    #[cold]
    fn renewed_lane(&self) -> Option<&Queue> {
        self.renew_lane();
        self.lane()
    }
}

#[cold]
fn put_back(queue: &Queue, ult: Runnable) {
    queue.push(ult, End::Front, false);
}
