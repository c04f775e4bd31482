//! A joiner runs its unstarted target itself, much as it would call a function on another stack.
//!
//! Most such *children* end without ever suspending, and then nobody else needs to know that they ran. So the joiner is
//! only their runner: it is not parked, queued or counted as blocked. A child that does suspend comes back to it like
//! any other ULT, and only then does the joiner wait in the ordinary way.

use std::ptr;

use roving_pthread::likely;

use super::Worker;
use super::switch::{Picker, announcing};
use crate::task::{Runnable, Ult, observe};

impl Worker {
    /// Runs `child` until it ends or first suspends. If this returns `false`, the child may not be done, and the caller
    /// must next call [`yield_after_inline`](Self::yield_after_inline).
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend). The child must be unstarted, have the promise of a stack and be free to start
    /// here. The caller must have a reference to it.
    #[inline(always)]
    pub unsafe fn run_inline(&self, child: Runnable) -> bool {
        let hot = if observe::is_observed() { None } else { self.stacks.redeem_hot(child.stack().size) };
        // SAFETY: the caller's promise. Its reference keeps the descriptor, and the stack is the child's until it retires.
        unsafe {
            let Some(stack) = hot else { return self.run_inline_slowly(child) };
            let (child, errno) = (child.into_raw().as_ref(), self.belongings.errno.get());
            self.adopt(child);
            child.stack.set(stack);
            let outer = self.become_runner(Picker::joiner_of(child));
            self.set_running(
                child,
                false,
                #[inline(always)]
                |how, joiner, child| joiner.context.enter(how, &child.context, child.stack().staggered(), enter),
            );
            // The same as `self`, and cheaper to find again than to keep.
            let worker = Worker::current().unwrap_unchecked();
            let has_returned = worker.switch.picker.get() == Picker::joiner_of(worker.running());
            if likely(has_returned) {
                worker.retire_returned(worker.running())
            } else {
                worker.arrive_from_child()
            }
            worker.end_runner(outer);
            worker.belongings.errno.set(errno);
            has_returned
        }
    }

    /// Whether the running ULT, if its body returned now, would be done before its joiner leaves [`run_inline`](Self::run_inline).
    #[inline(always)]
    pub fn ends_inline(&self) -> bool {
        self.switch.picker.get() == Picker::joiner_of(self.running()) && self.running().locals.is_empty()
    }

    /// What the switch back and [`retire`](Self::retire) would do, for a child that has returned.
    #[inline(always)]
    fn retire_returned(&self, child: &Ult) {
        // It is on the joiner's stack already.
        self.set_running(self.runner(), true, |_, _, _| ());
        self.switch.leaving.set(ptr::null());
        self.stacks.put(child.stack());
        if child.counted.get() {
            self.remote().tally.count_finish();
        }
        child.finish_for_joiner();
    }

    /// The child has suspended or ended as any ULT does, so it is now counted as any is.
    #[cold]
    unsafe fn arrive_from_child(&self) {
        self.remote().tally.residents.add(1);
        // SAFETY: the child has left an `after`.
        unsafe { self.arrive() };
    }

    #[cold]
    unsafe fn run_inline_slowly(&self, child: Runnable) -> bool {
        self.start_on_promised_stack(&child);
        let outer = self.become_runner(Picker::joiner_of(&child));
        // SAFETY: our caller's promise, and the child is now resident.
        unsafe { self.switch_to(child.into_raw(), announcing(|_, _| ())) };
        self.end_runner(outer);
        false
    }

    /// Yields to the ULT that `child` has named as its successor, if any. Returns `true` only if it did not, and the child
    /// is done. Otherwise `self` is not to be used afterwards.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[cold]
    pub unsafe fn yield_after_inline(&self, child: &Ult) -> bool {
        let Some(next) = self.switch.deferred.take() else { return child.is_done() };
        // SAFETY: the caller's promise.
        unsafe { self.yield_to(Some(next)) };
        false
    }
}

/// The first function on a child's stack. Being `extern "C"`, it aborts if a body unwinds.
unsafe extern "C" fn enter() -> ! {
    #[inline(never)]
    unsafe fn exit(next: Option<Runnable>) -> ! {
        // SAFETY: the caller is a child whose body has returned.
        unsafe { Worker::exit(next) }
    }
    // SAFETY: only `run_inline` starts a ULT here, and whoever made it vouched for its body. While the picker names this
    // child, the runner is that call, which is suspended on this thread.
    unsafe {
        let child = Worker::current().unwrap_unchecked().running();
        let next = child.body.get()(child);
        let worker = Worker::current().unwrap_unchecked();
        if next.is_none() && worker.ends_inline() && worker.current.host.may_suspend() && !observe::is_observed() {
            // The joiner can tell, since the child is still the running ULT.
            worker.running().context.leave(worker.switch.how, &worker.runner().context);
        }
        exit(next)
    }
}
