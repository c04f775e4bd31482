//! Joining and freeing units.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use roving_sync::wait::host::can_suspend;
use roving_sync::wait::{WaitClass, WaitKind};
use roving_ult::ext::{self, Action, Runnable, Stage, UltRef};

use super::life::UltBody;
use super::{Ready, Role, Thread};
use crate::caller;
use crate::ffi::{Error, Handle, Out, Status};
use crate::tool::{self, Cause, Event, SyncKind};

static JOINING: WaitKind = WaitKind::on_object("join", WaitClass::Join);

impl Thread {
    /// Waits until it has ended. A caller that is going to free it `is_sole`: anybody else would be using freed memory.
    #[inline(always)]
    pub(super) fn join(&self, is_sole: bool) -> Status {
        Error::INV_THREAD.unless(self.is_named && self.role != Role::MainSched)?;
        let wind_up = || {
            if !is_sole && let Some(other) = self.joiner.close() {
                Ready(other).wake();
            }
        };
        // A joiner that waits already must resume before we may free the unit, so it goes first.
        // SAFETY: the handle is a reference, and a unit of ours that has a stack has this body.
        if self.joiner.is_open() && unsafe { ext::join_in_lane::<UltBody>(&self.0, wind_up) } {
            Ok(())
        } else {
            self.join_slowly()
        }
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
        if let Some(joiner) =
            joiner.filter(|joiner| joiner.pool.get().is_some() && can_suspend() && self.joiner.is_open())
        {
            self.wait_as_successor(joiner);
        }
        // Any other joiner waits here, and so does one that was woken from another stream a moment early.
        if !self.0.is_done() {
            self.wait_until_done(SyncKind::ThreadJoin, ptr::from_ref(self).cast());
        }
        Ok(())
    }

    #[inline(never)]
    pub fn wait_until_done(&self, kind: SyncKind, object: *const ()) {
        tool::waiting_on(kind, object, || self.0.wait_until_done(None));
    }

    #[inline(always)]
    fn wait_as_successor(&self, joiner: &Thread) {
        unsafe fn offer(joiner: Runnable, target: *mut ()) {
            let joiner = Ready(joiner);
            joiner.count_as_blocked();
            joiner.set_stage(Stage::Blocked);
            ext::emit(ext::Event::Parked, &joiner.0);
            // SAFETY: the joiner's handle keeps the target.
            if let Err(late) = unsafe { &*target.cast::<Thread>() }.joiner.offer(joiner.0) {
                Ready(late).wake();
            }
        }
        let target = ptr::from_ref(self).cast_mut().cast();
        tool::emit_for(Event::Suspend, joiner, Cause(SyncKind::ThreadJoin, target));
        // SAFETY: our caller goes on to wait until the unit is done, and no wait can be cancelled.
        unsafe { self.0.note_joiner() };
        // SAFETY: the joiner is the caller, and may suspend.
        let suspend = || unsafe { ext::suspend(Action::Call(offer, target), ext::pick().into_next()) };
        joiner.0.wait_during(&JOINING.on(self), suspend);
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
    thread.get()?.join(false)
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
    thread.join(true)?;
    thread.free();
    handle.set(Handle::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_free_many(count: c_int, threads: Out<Handle<Thread>>) -> Status {
    (0..count.max(0) as usize)
        .map(|index| threads.at(index))
        .try_for_each(|thread| if thread.get()?.is_null() { thread.set(Handle::NULL) } else { ABT_thread_free(thread) })
}
