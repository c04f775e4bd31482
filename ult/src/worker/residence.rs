//! How a unit comes to a worker and leaves it: its first stack, a move from another worker, and its end.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use super::life::Worker;
use super::remote::Remote;
use super::switch::{Action, Step};
use crate::stack::bounds::Stack;
use crate::stack::valgrind;
use crate::task::observe::{self, Event};
use crate::task::{Placement, Runnable, StackKind, Ult};

impl Worker {
    /// Takes back the stack of a unit that has ended, and finishes it.
    #[inline(always)]
    pub(crate) fn retire(&self, ult: Runnable) {
        if ult.has_pooled_stack() {
            self.stacks.put(ult.stack());
        } else if ult.stack_kind.get() == StackKind::Unguarded {
            self.stacks.put_unguarded(ult.stack());
        } else if ult.stack_kind.get() == StackKind::Borrowed {
            valgrind::give_back(ult.stack());
        }
        if self.is_resident(&ult) {
            self.remote.tally.residents.add(-1);
        } else if !ult.resident_on.get().is_null() {
            roving_pthread::cold_path();
            self.take_over(&ult);
        }
        let counted = ult.counted.get();
        ult.finish();
        if counted {
            self.remote.tally.count_finish();
        }
    }

    /// Whether `ult` can be switched to, after making it so if that is cheap.
    #[inline(always)]
    pub(super) fn can_enter(&self, ult: &Runnable) -> bool {
        self.is_resident(ult) || self.move_in(ult)
    }

    #[inline(always)]
    pub(super) fn is_resident(&self, ult: &Ult) -> bool {
        ptr::eq(ult.resident_on.get(), self.remote())
    }

    #[inline(never)]
    fn move_in(&self, ult: &Runnable) -> bool {
        let started = !ult.resident_on.get().is_null();
        match (ult.placement.get(), ult.stack_kind.get()) {
            (Placement::On(remote), _) if !ptr::eq(remote.as_ptr(), self.remote()) => return false,
            (_, StackKind::Stackless | StackKind::OsStack) => return false,
            (_, StackKind::Unguarded) => {
                self.belongings.check_canaries();
                self.take_over(ult);
                self.remote.tally.residents.add(1);
            }
            _ if started => {
                self.take_over(ult);
                self.remote.tally.residents.add(1);
            }
            (_, StackKind::Borrowed) => self.start(ult, valgrind::borrow(ult.stack())),
            (_, StackKind::Pooled) => match self.stacks.redeem_hot(ult.stack().size) {
                Some(stack) => self.start(ult, stack),
                None => return false,
            },
        }
        true
    }

    /// On the runner's stack, deals with a unit that `can_enter` refused. Returns it if it can now be switched to.
    #[inline(never)]
    pub(super) fn make_enterable(&self, ult: Runnable) -> Option<Runnable> {
        let home = match (ult.placement.get(), ult.stack_kind.get()) {
            (Placement::On(remote), _) if !ptr::eq(remote.as_ptr(), self.remote()) => remote.as_ptr().cast_const(),
            (_, StackKind::OsStack) => ult.resident_on.get(),
            (_, StackKind::Stackless) => {
                self.run_stackless(ult);
                return None;
            }
            (_, StackKind::Pooled | StackKind::Unguarded | StackKind::Borrowed) => {
                self.start_on_promised_stack(&ult);
                return Some(ult);
            }
        };
        // SAFETY: a worker outlives the units that are bound to it.
        unsafe { Remote::send(home, ult) };
        None
    }

    #[inline(always)]
    pub(super) fn adopt(&self, ult: &Ult) {
        ult.resident_on.set(self.remote());
        ult.worker_number.store(self.number, Relaxed);
    }

    /// Adopts a ULT that last ran on another worker, and counts it out there.
    #[inline]
    fn take_over(&self, ult: &Runnable) {
        let earlier = ult.resident_on.get();
        self.adopt(ult);
        // SAFETY: a remote lasts until its residents have been counted out.
        unsafe { &(*earlier).tally }.residents.depart();
    }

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
    fn start(&self, ult: &Runnable, stack: Stack) {
        if matches!(ult.placement.get(), Placement::FirstWorker) {
            ult.placement.set(Placement::On(NonNull::from(self.remote())));
        }
        let usable = if ult.has_pooled_stack() { stack.staggered() } else { stack.whole() };
        self.adopt(ult);
        self.remote.tally.residents.add(1);
        ult.stack.set(stack);
        // SAFETY: the stack is this ULT's until it retires.
        unsafe { ult.context.prepare(self.dispatch.switch, usable, enter) };
    }

    fn run_stackless(&self, unit: Runnable) {
        // A runner may suspend, so it has no ban of its own.
        self.host.suspension_bans.set(1);
        self.vitals.maintenances.count();
        let runner = self.host.current.replace(ptr::from_ref::<Ult>(&unit).cast());
        observe::emit(Event::Running, &unit);
        // SAFETY: whoever made the unit vouched for its body.
        unsafe { unit.body.get()(&unit) };
        unit.locals.clear();
        self.host.current.set(runner);
        self.lift_bans(1);
        self.retire(unit);
    }

    /// Ends the running ULT where it stands.
    ///
    /// # Safety
    ///
    /// The caller must be a ULT on a stack of its own, and nothing on that stack may need dropping.
    #[inline(always)]
    pub unsafe fn exit(next: impl FnOnce(&Worker) -> Option<Runnable>) -> ! {
        // SAFETY: the caller's promise. Nothing resumes a ULT that has exited.
        unsafe {
            Worker::current().unwrap_unchecked().running().locals.clear();
            let worker = Worker::current().unwrap_unchecked();
            worker.lift_bans(0);
            worker.suspend(Action::Exit, next(worker));
            std::hint::unreachable_unchecked()
        }
    }
}

/// The first function on every ULT's stack. Being `extern "C"`, it aborts if a body unwinds.
unsafe extern "C" fn enter() -> ! {
    // SAFETY: only a worker switches to a ULT, and whoever made this one vouched for its body.
    unsafe {
        let worker = Worker::current().unwrap_unchecked();
        worker.arrive_expecting(Step::Run);
        let ult = worker.running();
        ult.body.get()(ult);
        Worker::exit(|worker| worker.dispatch.deferred.take().or_else(|| worker.pick().into_next()))
    }
}
