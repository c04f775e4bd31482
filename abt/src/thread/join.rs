//! Joining and freeing units.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use roving_pthread::{likely, likely_some};
use roving_sync::wait::{WaitClass, WaitKind};
use roving_ult::ext::{Joining, Runnable, UltRef, Worker};
use roving_ult::inspect::Event as Change;

use super::{Ready, Record, Role, Thread};
use crate::caller;
use crate::ffi::{Error, Handle, Out, Status};
use crate::ready::Stage;
use crate::sched::Run;
use crate::tool::{self, Cause, Event, SyncKind};

static JOINING: WaitKind = WaitKind::on_object("join", WaitClass::Join);

impl Thread {
    /// Waits until it has ended.
    #[inline(always)]
    pub(super) fn join(&self) -> Status {
        Error::INV_THREAD.unless(self.is_named && self.role != Role::MainSched)?;
        if self.try_run_inline() == Some(true) { Ok(()) } else { self.join_slowly() }
    }

    /// Runs it until it ends or first suspends, if it has not started and is next. Returns whether it has ended.
    #[inline(always)]
    fn try_run_inline(&self) -> Option<bool> {
        let worker = caller::worker()?;
        let (run, joiner): (_, &Record) =
            (likely_some(Run::around(worker))?, likely_some(Thread::known(worker.running()))?);
        // A joiner that waits already must resume before we may free the unit, so it goes first.
        if !(likely(self.role == Role::Ult) && likely(!self.has_own_stack) && likely(self.joiner.is_open())) {
            return None;
        }
        let child = run.take_for_joiner(worker, &self.0)?;
        joiner.marks.set_stage(Stage::Blocked);
        // SAFETY: the handle is a reference, and a unit in our scheduler's pool may start here.
        let has_ended = run.stream().while_joining(
            joiner,
            #[inline(always)]
            || unsafe { worker.run_inline(child) },
        );
        joiner.marks.set_stage(Stage::Running);
        // SAFETY: the caller may suspend, and has done so only as a runner.
        let has_ended = has_ended || unsafe { caller::worker().unwrap_unchecked().yield_after_inline(&self.0) };
        if has_ended && let Some(other) = self.joiner.take_after_inline(&self.0) {
            Ready(other).wake();
        }
        Some(has_ended)
    }

    #[cold]
    #[inline(never)]
    fn join_slowly(&self) -> Status {
        if !self.0.is_done() {
            self.wait_for_end()?;
        }
        tool::emit(Event::Join, self);
        Ok(())
    }

    #[inline(always)]
    fn wait_for_end(&self) -> Status {
        let joiner = caller::known();
        Error::INV_THREAD.unless(!joiner.is_some_and(|joiner| ptr::eq(joiner, self)))?;
        if let Some(joiner) = joiner.filter(|joiner| joiner.pool().is_some())
            && let Some(worker) = caller::worker().filter(|worker| self.joiner.invites(&self.0, worker))
        {
            self.wait_as_successor(joiner, worker);
        }
        // Any other joiner waits here, and so does one that was woken from another stream a moment early.
        if !self.0.is_done() {
            self.wait_until_done(SyncKind::ThreadJoin, self);
        }
        Ok(())
    }

    #[inline(never)]
    pub fn wait_until_done<T>(&self, kind: SyncKind, object: &T) {
        tool::waiting_on(kind, object, || self.0.wait_until_done(None));
    }

    #[inline(always)]
    fn wait_as_successor(&self, joiner: &Thread, worker: &Worker) {
        let offer = move |_: &Worker, joiner: Runnable| {
            let joiner = Ready(joiner);
            joiner.count_as_blocked();
            joiner.marks.set_stage(Stage::Blocked);
            joiner.0.note(Change::Parked);
            if let Err(late) = self.joiner.offer(joiner.0) {
                Ready(late).wake();
            }
        };
        tool::emit_for(Event::Suspend, joiner, Cause(SyncKind::ThreadJoin, ptr::from_ref(self).cast()));
        let _joining = Joining::begin();
        // SAFETY: the joiner is the caller, and may suspend.
        joiner.0.wait_during(&JOINING.on(self), || _ = unsafe { worker.suspend(worker.pick().into_next(), offer) });
    }

    /// Frees a named unit that has ended.
    #[inline(always)]
    pub fn free(&self) {
        self.dispose();
        // SAFETY: the handle owned a reference.
        drop(unsafe { UltRef::from_raw(NonNull::from(&self.0)) });
    }
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_join(thread: Handle<Thread>) -> Status {
    thread.get()?.join()
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_join_many(count: c_int, threads: Out<Handle<Thread>>) -> Status {
    threads
        .slice(count.max(0) as usize)?
        .iter()
        .filter(|thread| !thread.is_null())
        .try_for_each(|&thread| ABT_thread_join(thread))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_free(handle: Out<Handle<Thread>>) -> Status {
    let thread = handle.get()?.get()?;
    thread.join()?;
    thread.free();
    handle.set(Handle::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_free_many(count: c_int, threads: Out<Handle<Thread>>) -> Status {
    (0..count.max(0) as usize)
        .map(|index| threads.at(index))
        .try_for_each(|thread| if thread.get()?.is_null() { thread.set(Handle::NULL) } else { ABT_thread_free(thread) })
}
