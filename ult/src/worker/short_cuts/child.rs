//! A joiner runs its unstarted target itself, much as it would call a function on another stack.
//!
//! Most such children end without ever suspending, and then nobody else needs to know that they ran. So the joiner is
//! only their runner: it is not parked, queued or counted as blocked. A child that does suspend comes back to it like
//! any other ULT, and only then does the joiner wait in the ordinary way.

use std::ptr::{self, NonNull};

use crate::stack::bounds::Stack;
use crate::task::{Runnable, Ult, observe};
use crate::worker::life::Worker;
use crate::worker::switch::{Action, Picker, Step};

/// A ULT's body in two halves, so that a joiner can inline the first and mostly skip the second.
pub trait Child {
    /// Does the ULT's work. Returns whether the rest may be left to a joiner that is still its runner.
    ///
    /// # Safety
    ///
    /// The caller must be that ULT, which has just started.
    unsafe fn run(ult: &Ult) -> bool;

    /// Does the rest in every other case, and may name a successor.
    ///
    /// # Safety
    ///
    /// The caller must be that ULT, and end at once.
    unsafe fn wind_up(_: &Ult) -> Option<Runnable> {
        None
    }
}

/// Whatever body the descriptor has.
pub(in crate::worker) struct OwnBody;

impl Child for OwnBody {
    #[inline(always)]
    unsafe fn run(ult: &Ult) -> bool {
        // SAFETY: whoever made the ULT vouched for its body.
        unsafe { ult.body.get()(ult) };
        true
    }
}

impl Worker {
    /// Runs `child` on `stack` until it ends or first suspends. If it has ended and has left the rest to us, `wind_up`
    /// is called before it is marked done, and the result is `true`. Otherwise the caller must next call
    /// [`yield_to_successor`](Self::yield_to_successor).
    ///
    /// # Safety
    ///
    /// As for [`run_one`](Self::run_one). The child must be unstarted, suit `C` and be free to start here, on a stack
    /// from [`redeem_hot`](crate::stack::cache::StackCache::redeem_hot). The caller must have a reference to it,
    /// and must have seen that nobody observes.
    #[inline(always)]
    pub(in crate::worker) unsafe fn run_child<C: Child>(
        &self,
        child: Runnable,
        stack: Stack,
        wind_up: impl FnOnce(),
    ) -> bool {
        let (dispatch, joiner) = (&self.dispatch, self.running());
        // SAFETY: the caller's reference keeps the descriptor.
        let child = unsafe { child.into_raw().as_ref() };
        self.adopt(child);
        child.stack.set(stack);
        let runner = dispatch.runner.replace(NonNull::from(joiner));
        let picker = dispatch.picker.replace(Picker::joiner_of(child));
        let (errno, how) = (self.belongings.errno.get(), dispatch.switch);
        // SAFETY: the stack is the child's until it retires. A runner is resumed only on its own worker.
        self.leave_for(
            child,
            #[inline(always)]
            move || unsafe { joiner.context.enter(how, &child.context, stack.staggered(), enter::<C>) },
        );

        let has_returned = dispatch.step.get() == Step::Return;
        if has_returned {
            self.take_over_from(child, wind_up);
        } else {
            self.arrive_from_child();
        }
        dispatch.runner.set(runner);
        dispatch.picker.set(picker);
        self.belongings.errno.set(errno);
        has_returned
    }

    /// What [`arrive`](Self::arrive) and [`retire`](Self::retire) would do, for a child that has returned.
    #[inline(always)]
    fn take_over_from(&self, child: &Ult, wind_up: impl FnOnce()) {
        // It is on the joiner's stack already.
        self.leave_for(self.runner(), || ());
        self.dispatch.leaving.set(ptr::null());
        self.stacks.put(child.stack());
        wind_up();
        child.finish_for_joiner();
    }

    /// The child has suspended or ended as any ULT does, so it is now counted as any is.
    #[cold]
    fn arrive_from_child(&self) {
        self.remote.tally.residents.add(1);
        self.arrive();
    }

    /// Yields to the ULT that a child has named through the C library, if any. Returns whether it did, and then `self` is
    /// not to be used afterwards.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[cold]
    pub(in crate::worker) unsafe fn yield_to_successor(&self) -> bool {
        // SAFETY: the caller's promise.
        self.dispatch.deferred.take().map(|next| unsafe { self.suspend(Action::Yield, Some(next)) }).is_some()
    }
}

/// The first function on a child's stack. Being `extern "C"`, it aborts if a body unwinds.
unsafe extern "C" fn enter<C: Child>() -> ! {
    // SAFETY: only `run_child` starts a ULT here, and its caller vouched for the body. While the picker names this
    // child, the runner is that call, which is suspended on this thread.
    unsafe {
        let child = Worker::current().unwrap_unchecked().running();
        let is_plain = C::run(child);
        let worker = Worker::current().unwrap_unchecked();
        let dispatch = &worker.dispatch;
        if is_plain
            && dispatch.picker.get() == Picker::joiner_of(child)
            && child.locals.is_empty()
            && worker.host.may_suspend()
            && !observe::is_observed()
        {
            dispatch.step.set(Step::Return);
            child.context.leave(dispatch.switch, &worker.runner().context);
        }
        end::<C>(child)
    }
}

/// # Safety
///
/// The caller must be `child`, whose work is done.
#[inline(never)]
unsafe fn end<C: Child>(child: &Ult) -> ! {
    // SAFETY: the caller's promise.
    unsafe {
        let next = C::wind_up(child);
        Worker::exit(|worker| next.or_else(|| worker.pick().into_next()))
    }
}
