//! How a ULT comes to a worker and leaves it: its first stack, a move from another worker, and its end.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::Worker;
use super::remote::Remote;
use super::switch::announcing;
use crate::stack::bounds::Stack;
use crate::stack::valgrind;
use crate::task::observe::Event;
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
        self.is_resident(ult) || self.move_in(ult)
    }

    #[inline(never)]
    fn move_in(&self, ult: &Runnable) -> bool {
        match (ult.placement.get(), ult.stack_kind.get()) {
            (Placement::On(home), _) if home != self.id() => return false,
            (_, StackKind::Stackless | StackKind::OsStack) => return false,
            _ if ult.has_started() => self.take_over(ult),
            (_, StackKind::Borrowed) => self.start(ult, valgrind::borrow(ult.stack())),
            _ => match self.stacks.redeem_hot(ult.stack().size) {
                Some(stack) => self.start(ult, stack),
                None => return false,
            },
        }
        true
    }

    /// On the runner's stack, deals with a ULT that `can_enter` refused. Returns it if it can now be switched to.
    #[inline(never)]
    pub(super) fn make_enterable(&self, ult: Runnable) -> Option<Runnable> {
        let home = match (ult.placement.get(), ult.stack_kind.get()) {
            (Placement::On(home), _) if home != self.id() => home,
            (_, StackKind::OsStack) => ult.resident_on.get().expect("an OS thread's stack has its worker"),
            (_, StackKind::Stackless) => {
                self.run_stackless(ult);
                return None;
            }
            _ => {
                self.start_on_promised_stack(&ult);
                return Some(ult);
            }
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
    fn start(&self, ult: &Runnable, stack: Stack) {
        if matches!(ult.placement.get(), Placement::FirstWorker) {
            ult.placement.set(Placement::On(self.id()));
        }
        let usable = if ult.has_pooled_stack() { stack.staggered() } else { stack.whole() };
        self.adopt(ult);
        self.remote().tally.residents.add(1);
        ult.stack.set(stack);
        // SAFETY: the stack is this ULT's until it retires.
        unsafe { ult.context.prepare(self.switch.how, usable, enter) };
    }

    /// A stackless ULT is a plain call, and shares its runner's belongings.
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
        self.retire(ult);
    }

    /// Ends the running ULT where it stands, with no unwinding, in favour of `next` or else of its runner's pick.
    ///
    /// # Safety
    ///
    /// The caller must be a ULT on a stack of its own, and nothing on that stack may need dropping.
    #[inline(always)]
    pub unsafe fn exit(next: Option<Runnable>) -> ! {
        // SAFETY: the caller's promise. A destructor may suspend, so the worker is looked up again after them.
        unsafe {
            let ult = Worker::current().unwrap_unchecked().running();
            ult.locals.clear();
            let worker = Worker::current().unwrap_unchecked();
            worker.current.lift_bans(0);
            let to = worker.successor(next.or_else(|| worker.pick().into_next())).as_ref();
            worker.leave_behind(announcing(Self::retire));
            worker.set_running(
                to,
                #[inline(always)]
                |how, from, to| from.context.leave(how, &to.context),
            );
            std::hint::unreachable_unchecked()
        }
    }

    /// Takes back the stack of a ULT that has ended, and finishes it.
    #[inline(always)]
    pub(crate) fn retire(&self, ult: Runnable) {
        match ult.stack_kind.get() {
            StackKind::Pooled => self.stacks.put(ult.stack()),
            StackKind::Unguarded => self.stacks.put_unguarded(ult.stack()),
            StackKind::Borrowed => valgrind::give_back(ult.stack()),
            StackKind::Stackless | StackKind::OsStack => {}
        }
        if ult.has_started() {
            self.remote().tally.residents.add(-1);
        }
        let counted = ult.counted.get();
        ult.finish();
        if counted {
            self.remote().tally.count_finish();
        }
    }
}

/// The first function on a ULT's stack. Being `extern "C"`, it aborts if a body unwinds.
unsafe extern "C" fn enter() -> ! {
    // SAFETY: only a worker switches to a ULT, and whoever made this one vouched for its body.
    unsafe {
        let worker = Worker::current().unwrap_unchecked();
        worker.arrive();
        let ult = worker.running();
        Worker::exit(ult.body.get()(ult))
    }
}
