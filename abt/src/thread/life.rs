//! What a unit runs, and how it ends.

use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::{likely, likely_some};
use roving_ult::ext::{Runnable, Ult, Worker};

use super::{Ready, Record, Role, State, Thread, guard, request};
use crate::caller;
use crate::ffi::{Error, Handle, Status};
use crate::ready::{JoinSlot, Stage};
use crate::stream::Stream;
use crate::tool::{self, Cause, Event};

/// The body of each ULT that we make. Its joiner follows it, if that is on the same stream.
pub(super) unsafe fn run_ult(ult: &Ult) -> Option<Runnable> {
    // SAFETY: only a unit with a record has this body.
    let thread = unsafe { Thread::of(ult) };
    let record: &Record = thread;
    record.stream.set(Stream::current());
    if record.is_guarded_inside {
        guard::install(thread.stack());
    }
    if record.marks.has_request(request::CANCEL) {
        thread.heed_cancellation();
    }
    record.call();
    if tool::is_alert() || record.ends_specially {
        thread.end(Event::Finish, None);
    }
    let take = |place: &JoinSlot| {
        likely_some(caller::worker()).map_or_else(|| place.close(), |worker| place.take_at_end(worker))
    };
    let joiner = thread.wind_up(true, take)?;
    joiner.leave_blocked();
    joiner.marks.set_stage(Stage::Running);
    Some(joiner.0)
}

pub(super) unsafe fn run_tasklet(ult: &Ult) -> Option<Runnable> {
    // SAFETY: only a unit with a record has this body.
    let thread = unsafe { Thread::of(ult) };
    let record: &Record = thread;
    record.stream.set(Stream::current());
    if likely(record.marks.stage() == Stage::Running) {
        record.call();
        tool::emit(Event::Finish, thread);
    } else {
        tool::emit(Event::Cancel, thread);
    }
    if !record.is_named {
        thread.dispose();
    } else if let Some(joiner) = thread.joiner.close() {
        Ready(joiner).wake();
    }
    None
}

impl Record {
    #[inline(always)]
    fn call(&self) {
        if let Some(function) = self.function() {
            function(self.argument());
        }
    }
}

impl Thread {
    /// Ends the caller, which is this ULT, if it has been cancelled and is not inside a wait.
    #[inline(always)]
    pub(super) fn heed_cancellation(&self) {
        #[cold]
        fn cancel(thread: &Thread) -> ! {
            if thread.state() == State::Running {
                tool::emit_for(Event::Yield, thread, Cause::USER);
            }
            thread.end(Event::Cancel, None)
        }
        if self.must_cancel() {
            cancel(self);
        }
    }

    #[inline(always)]
    pub(super) fn must_cancel(&self) -> bool {
        self.marks.has_request(request::CANCEL) && !self.0.is_inside_wait()
    }

    /// Ends the caller, which is this ULT and one of ours, in favour of `next`, its joiner or its scheduler's pick.
    #[inline(never)]
    pub(super) fn end(&self, how: Event, next: Option<Ready>) -> ! {
        tool::emit(how, self);
        // A key's destructor may yield, which must not end it a second time.
        self.marks.requests.fetch_and(!request::CANCEL, Relaxed);
        if self.is_guarded_inside {
            guard::remove(self.stack());
        }
        let joiner = self.wind_up(next.is_none(), JoinSlot::close).inspect(Ready::resume_in_place);
        let next = next.or(joiner).zip(Stream::current()).and_then(|(next, stream)| next.admit(stream));
        // SAFETY: our frames own nothing, and C has asked for its own to be left.
        unsafe {
            if !self.is_named && self.has_own_stack {
                caller::worker().expect("a ULT ends outside `no_suspend`").suspend(next, dispose_off_stack);
                unreachable!("a ULT that has ended is not resumed");
            }
            Worker::exit(next)
        }
    }

    /// Sees to its joiner, or else to its remains. A joiner from the same stream is returned if it `may_follow`.
    #[inline(always)]
    fn wind_up(&self, may_follow: bool, take: impl FnOnce(&JoinSlot) -> Option<Runnable>) -> Option<Ready> {
        let record: &Record = self;
        if !record.is_named {
            if !record.has_own_stack {
                self.dispose();
            }
            return None;
        }
        let joiner = Ready(take(&self.joiner)?);
        if may_follow && joiner.stream.is_same_as(&self.stream) {
            return Some(joiner);
        }
        joiner.wake();
        None
    }

    /// Ends the caller, which is this unit, at its own request.
    pub fn exit(&self, next: Option<Ready>) -> ! {
        self.end(Event::Finish, next)
    }

    /// Whether it can be left where it stands. Rust's frames cannot, and a stream that is not ours cannot end.
    pub fn check_can_exit(&self) -> Status {
        let ends_own_stream = self.role == Role::MainSched && !caller::stream()?.is_borrowed;
        Error::INV_THREAD.unless((self.role == Role::Ult || ends_own_stream) && !self.0.is_inside_wait())
    }
}

/// A key's destructor may be what frees the stack that the program lent.
fn dispose_off_stack(_: &Worker, ult: Runnable) {
    let (_ban, unit) = (roving_ult::no_suspend(), Ready(ult));
    unit.dispose();
    // SAFETY: it has said that it is finished with its stack.
    unsafe { unit.0.abandon() };
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_cancel(thread: Handle<Thread>) -> Status {
    let thread = thread.get()?;
    match thread.role {
        Role::Ult | Role::Tasklet => _ = thread.marks.requests.fetch_or(request::CANCEL, Relaxed),
        Role::MainSched => thread.last_stream().get()?.cancel().map_err(|_| Error::INV_THREAD)?,
        Role::Primary | Role::Adopted => return Err(Error::INV_THREAD),
    }
    Ok(())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_exit() -> Status {
    let caller = caller::suspendable()?;
    caller.check_can_exit()?;
    caller.exit(None)
}
