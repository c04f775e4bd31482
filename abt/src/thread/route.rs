//! A unit's way into its pool, and out of it on to a stream.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;

use roving_ult::ext::{self, Home, Pools, Runnable, Ult, Why, Worker};
use roving_ult::inspect::Event as Change;

use super::{Record, Role, Thread, request};
use crate::caller;
use crate::ffi::{Counted, Error, Handle};
use crate::pool::{Access, Context, Pool, Unit};
use crate::ready::Stage;
use crate::sched::Run;
use crate::stream::Stream;
use crate::tool::{self, Cause, Event};

/// The sole right to run a unit.
#[must_use]
pub struct Ready(pub(super) Runnable);

impl Deref for Ready {
    type Target = Thread;

    #[inline(always)]
    fn deref(&self) -> &Thread {
        // SAFETY: only a unit with a record is ever wrapped.
        unsafe { Thread::of(&self.0) }
    }
}

/// The core's idea of every pooled unit's pool. Which `ABT_pool` that means can change while the unit waits.
pub struct Router;

impl Pools for Router {
    #[inline(always)]
    fn push(ult: Runnable, why: Why) {
        let unit = Ready(ult);
        if why == Why::Woken { unit.resume() } else { unit.requeue_after_yield() }
    }

    #[inline(always)]
    fn parking(ult: &Ult) {
        // SAFETY: only a unit with a record is routed here.
        let thread = unsafe { Thread::of(ult) };
        if tool::is_alert() {
            thread.announce_with_cause(Event::Suspend);
        }
        let record: &Record = thread;
        record.count_as_blocked();
        record.marks.set_stage(Stage::Blocked);
    }

    fn is_shared(ult: &Ult) -> bool {
        // SAFETY: as above.
        let pool = unsafe { Thread::of(ult) }.pool();
        pool.is_some_and(|pool| pool.access == Access::Mpmc && pool.scheds.load(Relaxed) > 1)
    }
}

impl Record {
    /// Keeps its pool's scheduler from stopping while it waits.
    #[inline(always)]
    pub(super) fn count_as_blocked(&self) {
        let pool = self.pool();
        if let Some(pool) = pool {
            pool.queue.block();
        }
        self.marks.set_blocked_in(Pool::queue_of(pool));
        self.hints().clear();
    }
}

impl Thread {
    #[cold]
    fn announce_with_cause(&self, event: Event) {
        let unnamed = if self.0.reason().is_some() { Cause::OTHER } else { Cause::USER };
        tool::emit_for(event, self, self.cause.get().copied().unwrap_or(unnamed));
    }

    /// For a unit that is blocked, the pool that counts it so.
    #[inline(always)]
    fn blocked_in<'a>(&self) -> Option<&'a Pool> {
        // SAFETY: the pointer came from `Pool::queue_of`, and a program keeps a pool that has blocked units.
        unsafe { self.marks.blocked_in().cast::<Pool>().as_ref() }
    }

    /// Moves the primary ULT, which is the caller, from its worker's own queue to the pool that it is associated with.
    pub fn follow_pool(&self) {
        // SAFETY: the caller is this unit, and the router is static.
        unsafe { self.0.set_home(Home::pools::<Router>()) };
    }

    /// Undoes [`follow_pool`](Self::follow_pool).
    pub fn leave_pool(&self, worker: &ext::WorkerRef) {
        self.drop_unit();
        self.set_pool(None);
        // SAFETY: the caller is this unit, on that worker.
        unsafe { self.0.set_home(Home::worker(worker)) };
    }
}

impl Ready {
    /// The unit behind a handle that C has taken from a pool, and so has the right to run.
    #[inline(always)]
    pub fn given(thread: Handle<Thread>) -> Result<Self, Error> {
        // SAFETY: `abt.h` lets a program schedule or push only a unit that is ready and in no pool.
        thread.pointer().map(|thread| Self(unsafe { Runnable::from_raw(thread.cast()) }))
    }

    /// # Safety
    ///
    /// The unit must have a record.
    #[inline(always)]
    pub unsafe fn from_core(ult: Runnable) -> Self {
        Self(ult)
    }

    #[inline(always)]
    pub fn into_core(self) -> Runnable {
        self.0
    }

    /// Hands the right to run it over to C.
    #[inline(always)]
    pub fn into_handle(self) -> Handle<Thread> {
        Handle::of(&ManuallyDrop::new(self))
    }

    /// Queues it where it belongs.
    #[inline(always)]
    pub fn requeue(self, context: Context) {
        self.marks.set_stage(Stage::Ready);
        if self.marks.has_request(request::MIGRATE) {
            self.migrate();
        }
        match self.pool() {
            Some(pool) => pool.push(self, context, false),
            None => self.requeue_at_worker(),
        }
    }

    #[inline(never)]
    fn requeue_after_yield(self) {
        if tool::is_alert() {
            self.announce_with_cause(Event::Yield);
        }
        self.requeue(Context::YIELD);
    }

    #[cold]
    fn requeue_at_worker(self) {
        // We do not hear when the core runs it.
        self.marks.set_stage(Stage::Running);
        self.0.schedule(Why::Woken);
    }

    /// Queues a unit whose wait is over.
    #[inline(always)]
    pub fn resume(self) {
        tool::emit(Event::Resume, &self);
        match self.blocked_in() {
            Some(pool) if self.belongs_to(pool) && !self.marks.has_request(request::MIGRATE) => {
                self.marks.set_stage(Stage::Ready);
                pool.push(self, Context::RESUME, true);
            }
            _ => self.resume_elsewhere(),
        }
    }

    #[cold]
    fn resume_elsewhere(self) {
        let counted_by = self.blocked_in().map(Counted::share);
        self.requeue(Context::RESUME);
        if let Some(pool) = counted_by {
            pool.queue.note(false, true);
        }
    }

    /// Ends the wait of a unit that is about to be switched to.
    #[inline(always)]
    pub(super) fn resume_in_place(&self) {
        tool::emit(Event::Resume, self);
        self.leave_blocked();
    }

    #[inline(always)]
    pub(super) fn leave_blocked(&self) {
        self.0.note(Change::Woken);
        if let Some(pool) = self.blocked_in() {
            pool.queue.note(false, true);
        }
    }

    /// Notes that it is about to run on `stream`, for a caller that has seen no alert and no request.
    #[inline(always)]
    pub fn enter(self, stream: &Stream) -> Runnable {
        let record: &Record = &self;
        record.marks.set_stage(Stage::Running);
        record.stream.set(Some(stream));
        self.0
    }

    /// Readies it to be switched to on `stream`, unless it has to go to another.
    #[inline(always)]
    pub(super) fn admit(self, stream: &Stream) -> Option<Runnable> {
        if !self.is_plain_for(stream) || tool::is_alert() {
            return self.admit_slowly(stream);
        }
        Some(self.enter(stream))
    }

    #[cold]
    fn admit_slowly(self, stream: &Stream) -> Option<Runnable> {
        if self.role == Role::Primary && !stream.is_primary {
            Stream::forward_to_primary(self);
            return None;
        }
        // A unit that is cancelled before its start ends itself at once, and counts as not having run.
        if self.marks.has_request(request::CANCEL) && !self.0.has_started() {
            self.stream.set(Some(stream));
            return Some(self.0);
        }
        tool::emit(Event::Run, &self);
        Some(self.enter(stream))
    }

    /// Runs it under the caller, a ULT that may suspend, and then whichever successors `policy` picks.
    #[inline(never)]
    pub fn run(self, stream: &Stream, policy: Option<&Run<'_>>) {
        // SAFETY: our callers have checked that they may suspend.
        self.run_inlined(unsafe { caller::worker().unwrap_unchecked() }, stream, policy);
    }

    /// [`run`](Self::run), on the caller's `worker`.
    #[inline(always)]
    pub(super) fn run_inlined(self, worker: &Worker, stream: &Stream, policy: Option<&Run<'_>>) {
        if self.marks.has_request(request::MIGRATE) && !self.marks.has_request(request::CANCEL) {
            return self.requeue_to_migrate();
        }
        stream.nested(
            #[inline(always)]
            || {
                if let Some(ult) = self.admit(stream) {
                    // SAFETY: our callers have checked that they may suspend, and there is one runtime.
                    unsafe { worker.run(ult, policy.map(|policy| policy as _)) };
                }
            },
        );
    }

    #[cold]
    fn requeue_to_migrate(self) {
        self.requeue(Context::MIGRATE);
    }

    /// What stands for it in its pool.
    pub fn into_unit(self) -> Unit {
        ManuallyDrop::new(self).unit()
    }
}
