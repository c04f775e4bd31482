//! A ULT's end, and waiting for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Instant;

use roving_sync::wait::{Caller, WaitClass, WaitKind, Waiter, block_on};

use super::observe::{self, Event};
use super::state::Finished;
use super::{Runnable, Ult, UltRef};
use crate::task::ban::no_suspend;

static JOINING: WaitKind = WaitKind::on_object("join", WaitClass::Join);

/// A place among those who wait for one ULT.
pub(crate) type Joiner<'u> = Waiter<'u, super::Name>;

impl Runnable {
    /// Marks the ULT done and wakes its joiners. Nothing may be running on its stack.
    #[inline(always)]
    pub(crate) fn finish(self) {
        observe::emit(Event::Finished, &self);
        let finished = self.state.finish(self.lent.get());
        let ult = self.into_raw();
        match finished {
            Finished::Nothing => {}
            // SAFETY: the transition kept a reference for us.
            Finished::WakeJoiners => wake_joiners(unsafe { UltRef::from_raw(ult) }),
            // SAFETY: no reference is left.
            Finished::Free => unsafe { UltRef::free(ult) },
        }
    }
}

#[inline(never)]
fn wake_joiners(ult: UltRef) {
    // A task's waker is foreign code, and we may be in the middle of a switch.
    let _ban = no_suspend();
    // Its panic would unwind whichever unit has just arrived. The panic hook has reported it, so it ends here.
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| ult.joiners.lock().claim_all())));
}

impl Ult {
    /// Like [`Runnable::finish`], for a joiner that has run it to its end, unobserved.
    #[inline(always)]
    pub(crate) fn finish_for_joiner(&self) {
        if self.state.finish_referenced(self.lent.get()) {
            roving_pthread::cold_path();
            wake_joiners(UltRef::to(self));
        }
    }

    /// Whether it has finished and left its stack. Everything that it did is then visible to the caller.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.state.is_done()
    }

    /// Waits until it is done, and returns `false` if the deadline comes first. Any number of callers may wait.
    #[inline(never)]
    pub fn wait_until_done(&self, deadline: Option<Instant>) -> bool {
        if deadline.is_none() {
            // SAFETY: this returns only once it is done.
            unsafe { self.note_joiner() };
        }
        let joiner = pin!(self.joiner());
        block_on(&JOINING.on(self), deadline, |caller| self.poll_done(joiner.as_ref(), caller)).is_some()
    }

    pub(crate) fn joiner(&self) -> Joiner<'_> {
        Waiter::new(&self.joiners)
    }

    pub(crate) fn poll_done(&self, joiner: Pin<&Joiner<'_>>, caller: Caller<'_>) -> Poll<()> {
        if !joiner.is_idle() && joiner.poll_notified(caller).is_pending() {
            return Poll::Pending;
        }
        if self.is_done() {
            return Poll::Ready(());
        }
        joiner.arm(caller);
        let mut joiners = self.joiners.lock();
        if self.state.await_done() {
            return Poll::Ready(());
        }
        joiners.push_back(joiner);
        Poll::Pending
    }
}
