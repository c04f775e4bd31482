//! A ULT's end, and waiting for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::Poll;

use roving_sync::wait::{Caller, Waiter};

use super::current::no_suspend;
use super::observe::Event;
use super::state::Finished;
use super::{Runnable, Ult, UltRef};

/// A place among those who wait for one ULT.
pub(crate) type Joiner<'u> = Waiter<'u, super::Name>;

impl Runnable {
    /// Marks the ULT done and wakes its joiners. Nothing may be running on its stack.
    #[inline(always)]
    pub(crate) fn finish(self) {
        self.note(Event::Finished);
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
    wake_during_switch(|| _ = ult.joiners.lock().claim_all());
}

/// Runs `wake` in the middle of a switch. It may call a task's waker, which is foreign code.
#[inline(always)]
pub(crate) fn wake_during_switch(wake: impl FnOnce()) {
    let _ban = no_suspend();
    // A panic would unwind whichever ULT has just arrived. The panic hook has reported it, so it ends here.
    std::mem::forget(catch_unwind(AssertUnwindSafe(wake)));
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

    /// Announces a joiner that waits in a way of its own. Returns whether the ULT is done already.
    pub fn await_done(&self) -> bool {
        self.state.await_done()
    }

    /// For the thread that has finished it: whether a joiner was announced before that.
    #[inline(always)]
    pub fn is_awaited(&self) -> bool {
        self.state.is_awaited()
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
