//! How a ULT comes to a worker and leaves it: its first stack, a move from another worker, and its end.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::likely;

use super::Worker;
use super::remote::Remote;
use super::switch::announcing;
use crate::stack::bounds::Stack;
use crate::stack::valgrind;
use crate::task::observe::Event;
use crate::task::placement::WorkerId;
use crate::task::{Placement, Runnable, StackKind, Ult};

impl Worker {
    /// Whether `ult` has started, and last ran here.
    #[inline(always)]
    pub fn is_resident(&self, ult: &Ult) -> bool {
        ult.resident_on.is(self.id())
    }

    /// Whether `ult` can be switched to, after making it so if that is cheap.
    #[inline(always)]
    pub(super) fn can_enter(&self, ult: &Runnable) -> bool {
        self.is_resident(ult) || ult.stack_kind.get() != StackKind::Stackless && self.move_in(ult)
    }

    /// The other worker to which `ult` is pinned, if any.
    #[inline(always)]
    fn other_home_of(&self, ult: &Ult) -> Option<WorkerId> {
        match ult.placement.get() {
            Placement::On(home) if home != self.id() => Some(home),
            _ => None,
        }
    }

    #[inline(always)]
    fn move_in(&self, ult: &Runnable) -> bool {
        if ult.has_pooled_stack() && !ult.has_started() {
            // SAFETY: we have the right to run it.
            unsafe { self.start_if_cheap(ult) }
        } else {
            self.move_in_with_stack(ult)
        }
    }

    /// Makes a ULT that has yet to start [resident](Self::is_resident), if that takes no lock. Returns whether it did.
    ///
    /// # Safety
    ///
    /// The caller must have the right to run it, and then switch to it.
    #[inline(never)]
    pub unsafe fn start_if_cheap(&self, ult: &Ult) -> bool {
        if ult.has_started() || !ult.has_pooled_stack() || self.other_home_of(ult).is_some() {
            return false;
        }
        let Some(stack) = self.stacks.redeem_hot(ult.stack().size) else { return false };
        self.start(ult, stack);
        true
    }

    #[inline(never)]
    fn move_in_with_stack(&self, ult: &Runnable) -> bool {
        match ult.stack_kind.get() {
            StackKind::OsStack => return false,
            _ if self.other_home_of(ult).is_some() => return false,
            _ if ult.has_started() => self.take_over(ult),
            _ => self.start(ult, valgrind::borrow(ult.stack())),
        }
        true
    }

    /// On the runner's stack, deals with a ULT that `can_enter` refused. Returns it if it can now be switched to.
    #[inline(always)]
    pub(super) fn make_enterable(&self, ult: Runnable) -> Option<Runnable> {
        if ult.stack_kind.get() == StackKind::Stackless && self.other_home_of(&ult).is_none() {
            self.run_stackless(ult);
            return None;
        }
        self.start_or_send_home(ult)
    }

    #[inline(never)]
    fn start_or_send_home(&self, ult: Runnable) -> Option<Runnable> {
        let own_thread = || ult.resident_on.get().filter(|_| ult.stack_kind.get() == StackKind::OsStack);
        let Some(home) = self.other_home_of(&ult).or_else(own_thread) else {
            self.start_on_promised_stack(&ult);
            return Some(ult);
        };
        // SAFETY: a worker outlives the ULTs that are bound to it.
        unsafe { Remote::send(home, ult) };
        None
    }

    #[inline(always)]
    pub(super) fn adopt(&self, ult: &Ult) {
        ult.resident_on.set(Some(self.id()));
        ult.worker_number.store(self.remote().number as u32, Relaxed);
    }

    /// Adopts a ULT that last ran on another worker, and moves it from that worker's counts to ours.
    #[inline]
    fn take_over(&self, ult: &Runnable) {
        // SAFETY: it has started, and a remote lasts until its residents have been counted out.
        let (earlier, own) =
            (unsafe { &Remote::of(ult.resident_on.get().unwrap_unchecked()).tally }, &self.remote().tally);
        self.adopt(ult);
        if ult.stack_kind.get() == StackKind::Unguarded {
            self.belongings.check_canaries();
        }
        if ult.is_joining.get() {
            earlier.joiners.depart();
            own.joiners.add(1);
        }
        earlier.residents.depart();
        own.residents.add(1);
    }

    #[inline(never)]
    pub(super) fn start_on_promised_stack(&self, ult: &Runnable) {
        let size = ult.stack().size;
        let free = self.stacks.redeem(size);
        self.start(ult, Stack { bottom: free.bottom, size });
        if !free.is_guarded {
            ult.stack_kind.set(StackKind::Unguarded);
            self.belongings.check_canaries();
        }
    }

    /// Readies an unstarted ULT to run on `stack`.
    #[inline(always)]
    fn start(&self, ult: &Ult, stack: Stack) {
        let usable = if ult.has_pooled_stack() { stack.staggered() } else { stack.whole() };
        self.settle(ult, stack);
        self.remote().tally.residents.add(1);
        // SAFETY: the stack is this ULT's until it retires.
        unsafe { ult.context.prepare(self.switch.how, usable, enter) };
    }

    #[inline(always)]
    fn settle(&self, ult: &Ult, stack: Stack) {
        if matches!(ult.placement.get(), Placement::FirstWorker) {
            ult.placement.set(Placement::On(self.id()));
        }
        self.adopt(ult);
        ult.stack.set(stack);
    }

    /// A stackless ULT is a plain call, and shares its runner's belongings. It leaves the runner its policy's next pick.
    #[inline(always)]
    fn run_stackless(&self, ult: Runnable) {
        let host = &self.current.host;
        // A runner may suspend, so it has no ban of its own.
        host.suspension_bans.set(1);
        self.maintenance.rounds.count();
        let runner = host.current.replace(ptr::from_ref::<Ult>(&ult).cast());
        ult.note(Event::Running);
        // SAFETY: whoever made the ULT vouched for its body.
        let _names_none = unsafe { ult.body.get()(&ult) };
        ult.locals.clear();
        host.current.set(runner);
        self.current.lift_bans(1);
        self.finish(ult);
        if let Some(policy) = self.picking_policy() {
            self.switch.deferred.set(policy.pick(self).into_next());
        }
    }

    /// Ends the running ULT where it stands, with no unwinding, in favour of `next` or else of its runner's pick.
    ///
    /// # Safety
    ///
    /// The caller must be a ULT on a stack of its own, and nothing on that stack may need dropping.
    #[inline(always)]
    pub unsafe fn exit(next: Option<Runnable>) -> ! {
        // SAFETY: the caller's promise.
        unsafe {
            let (worker, next) = Self::wind_up(next);
            worker.leave_for(next)
        }
    }

    /// Drops the values of the running ULT, which is ending. Returns its worker, and `next` or else its runner's pick.
    #[inline(always)]
    unsafe fn wind_up<'a>(next: Option<Runnable>) -> (&'a Self, Option<Runnable>) {
        // SAFETY: the caller is a ULT. A destructor may suspend, so the worker is looked up again after them.
        let worker = unsafe {
            Worker::current().unwrap_unchecked().running().locals.clear();
            Worker::current().unwrap_unchecked()
        };
        worker.current.lift_bans(0);
        (worker, next.or_else(|| worker.pick().into_next()))
    }

    #[inline(always)]
    unsafe fn leave_for(&self, next: Option<Runnable>) -> ! {
        // SAFETY: as for `exit`.
        unsafe {
            let to = self.successor(next).as_ref();
            self.leave_behind(announcing(Self::retire));
            self.set_running(
                to,
                true,
                #[inline(always)]
                |how, from, to| from.context.leave(how, &to.context),
            );
            std::hint::unreachable_unchecked()
        }
    }

    /// Whether `next` can start on the stack of the running ULT, which is ending. If so it no longer has its promise.
    #[inline(always)]
    fn can_inherit_stack(&self, next: &Ult) -> bool {
        let ended = self.running();
        !next.has_started()
            && next.has_pooled_stack()
            && ended.has_pooled_stack()
            && next.stack().size == ended.stack().size
            && self.other_home_of(next).is_none()
            && !self.switch.picker.get().is_joiner()
            && self.stacks.spare_promise(next.stack().size)
    }

    /// Makes `next` the running ULT on the same stack, and finishes the one whose body has returned.
    #[inline(always)]
    unsafe fn pass_stack_to(&self, next: Runnable) {
        // SAFETY: the running ULT has the right to run itself, and never runs again.
        let ended = unsafe { Runnable::from_raw(self.running().into()) };
        self.settle(&next, ended.stack());
        next.context.inherit(&ended.context);
        // SAFETY: a ULT that is not done keeps its descriptor.
        self.set_running(unsafe { next.into_raw().as_ref() }, true, |_, _, _| ());
        self.switch.leaving.set(ptr::null());
        self.finish(ended);
        self.running().note(Event::Running);
    }

    /// Takes back the stack of a ULT that has started and ended, and finishes it.
    #[inline(always)]
    pub(crate) fn retire(&self, ult: Runnable) {
        if likely(ult.has_pooled_stack()) {
            self.stacks.put(ult.stack());
        } else if ult.stack_kind.get() == StackKind::Unguarded {
            self.stacks.put_unguarded(ult.stack());
        } else if ult.stack_kind.get() == StackKind::Borrowed {
            valgrind::give_back(ult.stack());
        }
        self.remote().tally.residents.add(-1);
        self.finish(ult);
    }

    #[inline(always)]
    fn finish(&self, ult: Runnable) {
        let counted = ult.counted.get();
        ult.finish();
        if counted {
            self.remote().tally.count_finish();
        }
    }
}

/// The first function on a stack. Being `extern "C"`, it aborts if a body unwinds.
///
/// While each ULT that ends here is followed by one that has yet to start, they run one after another with no switch.
unsafe extern "C" fn enter() -> ! {
    // SAFETY: only a worker switches to a ULT, and whoever made each one vouched for its body.
    unsafe {
        let mut worker = Worker::current().unwrap_unchecked();
        worker.arrive();
        loop {
            let (ult, next);
            ult = worker.running();
            (worker, next) = Worker::wind_up(ult.body.get()(ult));
            match next {
                Some(next) if worker.can_inherit_stack(&next) => worker.pass_stack_to(next),
                next => worker.leave_for(next),
            }
        }
    }
}
