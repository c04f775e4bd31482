//! A ULT takes its successor from the front of its scheduler's first pool, and the scheduler need not know.
//!
//! Each such pick spends from the worker's budget, and whoever needs the scheduler empties that. Anything unusual, such as
//! a unit with a request or one that last ran elsewhere, is declined and left to the scheduler's full rule.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::likely;
use roving_ult::ext::{Runnable, Ult, Worker};

use super::{Marks, Queue, Stage};

/// The queue that a running scheduler looks at first.
pub struct FirstPool<'q> {
    pub queue: &'q Queue,
    /// How many more yields may pass before the scheduler's other pools get a turn.
    pub yields_left: Cell<u32>,
}

impl FirstPool<'_> {
    /// The successor of a ULT that cannot go on.
    #[inline(always)]
    pub fn take(&self, worker: &Worker) -> Option<Runnable> {
        self.take_if(worker, || false, |next| worker.is_resident(next) || !next.has_started())
    }

    /// The unit at the front, if it is `wanted` and has no request. If the budget is empty, `may_go_on` decides.
    #[inline(always)]
    pub fn take_if(
        &self,
        worker: &Worker,
        may_go_on: impl FnOnce() -> bool,
        wanted: impl FnOnce(&Ult) -> bool,
    ) -> Option<Runnable> {
        if !worker.spend() && !may_go_on() {
            return None;
        }
        let next = self.queue.pop_front_if(worker, |next| wanted(next) && !Marks::of(next).has_request(!0))?;
        Marks::of(&next).set_stage(Stage::Running);
        Some(next)
    }

    /// Yields to the unit at the front, and returns whether there was one. It returns `None` if it has declined.
    ///
    /// # Safety
    ///
    /// As for [`Worker::suspend`], and this scheduler must be the caller's runner.
    #[inline(always)]
    pub unsafe fn yield_running(&self, worker: &Worker) -> Option<bool> {
        let running = worker.running();
        let (marks, yields_left) = (Marks::of(running), self.yields_left.get().checked_sub(1)?);
        if !ptr::eq(marks.home.load(Relaxed), self.queue) || marks.has_request(!0) || !worker.spend() {
            return None;
        }
        self.yields_left.set(yields_left);
        // SAFETY: the queue is locked, and gives us the unit if this holds.
        let has_stack = |next: &Ult| unsafe { likely(worker.is_resident(next)) || worker.start_if_cheap(next) };
        let can_follow = |next: &Ult| !Marks::of(next).has_request(!0) && has_stack(next);
        // SAFETY: the caller's promise. Nobody can take the caller from the queue until its successor has unlocked that.
        unsafe {
            let Some((next, held)) = self.queue.rotate(worker, running, can_follow) else {
                return self.queue.is_empty().then_some(false);
            };
            marks.set_stage(Stage::Ready);
            Marks::of(&next).set_stage(Stage::Running);
            worker.switch_to(next.into_raw(), Some(move |_: &Worker, _| held.release()));
        }
        Some(true)
    }
}
