//! Suspending and resuming: the mechanism, with no policy.
//!
//! Every running ULT has a *runner*, which is suspended in [`Worker::run_one`]: at bottom the worker's scheduler, or
//! else a joiner or a scheduler of the C library's. A ULT that suspends asks the runner's picker for a successor and
//! switches straight to it, so the runner is resumed only when there is none.
//!
//! Whatever must wait until a ULT is off its stack is left as an [`Action`], which the next unit performs on arrival.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::Watched;

use super::port::Port;
use super::schedule;
use super::worker::Worker;
use crate::api::current::no_suspend;
use crate::context::modes::Modes;
use crate::context::{Entry, Switch};
use crate::memory::stacks::Stack;
use crate::raw::{Policy, Why};
use crate::unit::observe::{self, Event};
use crate::unit::{Footing, Placement, Runnable, Ult};

type Callback = unsafe fn(Runnable, *mut ());

/// What becomes of a ULT once it is off its stack.
#[derive(Clone, Copy)]
pub enum Action {
    /// It is runnable, and goes where its placement says.
    Yield,
    /// It waits for its waker.
    Park,
    /// It has ended. Its stack is taken back, with no unwinding.
    Exit,
    /// The function gets its `Runnable`, and the argument. It must neither suspend nor unwind.
    Call(Callback, *mut ()),
}

/// A picker's answer to a ULT that is about to suspend.
pub enum Pick {
    /// Switch to this one.
    Run(Runnable),
    /// Nothing else can run, so a ULT that only yields may as well go on.
    Nothing,
    /// Go back to the runner.
    Return,
}

impl Pick {
    /// The successor, for a ULT that cannot go on.
    #[inline(always)]
    pub fn into_next(self) -> Option<Runnable> {
        if let Self::Run(next) = self { Some(next) } else { None }
    }
}

/// Who chooses the successor of a ULT that suspends.
#[derive(Clone, Copy)]
pub(crate) enum Picker {
    /// The worker, from its own queues.
    Worker,
    /// Nobody: the runner is resumed.
    Runner,
    Custom(NonNull<dyn Policy>),
}

/// An [`Action`] without its data, which keeps a switch to a one-byte store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Yield,
    Park,
    Exit,
    Call,
    /// It has put itself in the lane, whose lock is still held.
    ReleaseLane,
    /// The unit that left is a runner, or has queued itself, and needs nothing.
    Run,
}

pub(super) struct Dispatch {
    switch: Switch,
    step: Cell<Step>,
    /// Whether each ULT here keeps its own floating-point modes, and those that a new one starts with.
    keeps_modes: Cell<bool>,
    first_modes: Modes,
    /// The unit that a switch in progress is leaving.
    leaving: Cell<*const Ult>,
    pub runner: Watched<NonNull<Ult>>,
    picker: Cell<Picker>,
    /// A successor that only the runner can start, since that takes a lock, a system call or the runner's stack.
    deferred: Cell<Option<Runnable>>,
    call: Cell<(Callback, *mut ())>,
    /// The bottom runner, once it has run.
    pub scheduler: Watched<*const Ult>,
}

impl Dispatch {
    pub fn new(switch: Switch, runner: &Ult) -> Self {
        Self {
            switch,
            step: Cell::new(Step::Run),
            keeps_modes: Cell::new(false),
            first_modes: Modes::default(),
            leaving: Cell::new(ptr::null()),
            runner: Watched::new(NonNull::from(runner)),
            picker: Cell::new(Picker::Worker),
            deferred: Cell::new(None),
            call: Cell::new((|_, _| (), ptr::null_mut())),
            scheduler: Watched::new(ptr::null()),
        }
    }
}

impl Worker {
    /// Asks the runner's picker for a successor to the running ULT, which cannot go on.
    #[inline(always)]
    pub fn pick(&self) -> Pick {
        self.pick_for(false)
    }

    #[inline(always)]
    fn pick_for(&self, is_yield: bool) -> Pick {
        match self.dispatch.picker.get() {
            Picker::Worker => self.next().map_or(Pick::Nothing, Pick::Run),
            Picker::Runner => Pick::Return,
            Picker::Custom(picker) => match if is_yield { None } else { self.take_from_lane() } {
                Some(next) => Pick::Run(next),
                // SAFETY: the picker is borrowed by a `run_one` that has not returned.
                None => unsafe { picker.as_ref().pick(is_yield) },
            },
        }
    }

    /// Lets other ULTs run, and returns whether there were any.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[inline(always)]
    pub unsafe fn yield_running(&self) -> bool {
        let next = match self.pick_for(true) {
            Pick::Nothing => return false,
            pick => pick.into_next(),
        };
        // SAFETY: the caller's promise.
        unsafe { self.suspend(Action::Yield, next) };
        true
    }

    /// The commonest yield, from one pinned ULT to another. Returns `false`, having done nothing, for any other.
    ///
    /// Only this thread takes from the ready list, so the caller can queue itself before the switch.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[inline(always)]
    pub unsafe fn yield_to_neighbour(&self) -> bool {
        let running = self.running();
        let is_plain = matches!(self.dispatch.picker.get(), Picker::Worker)
            && matches!(running.placement.get(), Placement::On(_))
            && !observe::is_observed();
        if !is_plain || !self.ready.front().is_some_and(|next| self.is_resident(next)) || !self.take_quiet_turn() {
            return false;
        }
        // SAFETY: a running ULT has the right to run itself. It is pinned, so it resumes on this worker.
        unsafe {
            let next = self.ready.rotate(Runnable::from_raw(NonNull::from(running)));
            self.switch(Step::Run, next.into_raw());
        }
        self.arrive_expecting(Step::Run);
        true
    }

    /// Suspends the running ULT in favour of `next`, or else of its runner. `self` is not to be used afterwards.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, and the running ULT one that may suspend.
    #[inline(always)]
    pub unsafe fn suspend(&self, action: Action, next: Option<Runnable>) {
        let step = match action {
            Action::Yield => Step::Yield,
            Action::Park => Step::Park,
            Action::Exit => Step::Exit,
            Action::Call(function, argument) => {
                self.dispatch.call.set((function, argument));
                Step::Call
            }
        };
        let to = match next {
            Some(next) if self.can_enter(&next) => next.into_raw(),
            _ => self.defer(next),
        };
        // SAFETY: we hold the right to run `to`, or it is our runner, suspended on this thread. Whoever resumes us does
        // so from a worker.
        unsafe {
            self.switch(step, to);
            Worker::current().unwrap_unchecked().arrive_expecting(step);
        }
    }

    /// Leaves `next` for the runner to start, and returns that runner.
    #[inline(always)]
    pub fn defer(&self, next: Option<Runnable>) -> NonNull<Ult> {
        self.dispatch.deferred.set(next);
        self.dispatch.runner.get()
    }

    /// Runs `ult`, and whichever successors `picker` gives, until one of them comes back. It is re-entrant.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, and the running unit one that may suspend. The picker must outlive
    /// the call.
    #[inline(always)]
    pub unsafe fn run_one(&self, ult: Runnable, picker: Picker) {
        let dispatch = &self.dispatch;
        let outer = (dispatch.runner.replace(NonNull::from(self.running())), dispatch.picker.replace(picker));
        dispatch.deferred.set(Some(ult));
        self.close_lane();
        // SAFETY: the caller's promise.
        unsafe { self.run_deferred() };
        self.close_lane();
        dispatch.runner.set(outer.0);
        dispatch.picker.set(outer.1);
    }

    /// # Safety
    ///
    /// The running unit must be the runner. A runner is resumed only on its own worker, so `self` stays good.
    #[inline(always)]
    pub(super) unsafe fn run_deferred(&self) {
        while let Some(ult) = self.dispatch.deferred.take() {
            if let Some(ult) = if self.can_enter(&ult) { Some(ult) } else { self.make_enterable(ult) } {
                // SAFETY: we hold the right to run it, and it is ready to be switched to.
                unsafe { self.switch(Step::Run, ult.into_raw()) };
                self.arrive();
            }
        }
    }

    /// Like [`run_one`](Self::run_one) with no picker, for a joiner whose target will probably run to its end.
    ///
    /// # Safety
    ///
    /// As for `run_one`. The ULT must be an unstarted one from the safe interface, which any worker may start.
    #[inline(always)]
    pub(super) unsafe fn run_child(&self, ult: Runnable) {
        let Some(stack) = self.stacks.redeem_hot(ult.stack().size) else {
            // SAFETY: the caller's promise.
            return unsafe { self.run_one_slowly(ult) };
        };
        let dispatch = &self.dispatch;
        let outer = (dispatch.runner.replace(NonNull::from(self.running())), dispatch.picker.replace(Picker::Runner));
        self.close_lane();
        ult.placement.set(Placement::On(NonNull::from(self.port())));
        self.bind(&ult, stack, stack.staggered(), enter);
        // SAFETY: we hold the right to run it, and it is ready. A runner is resumed only on its own worker.
        unsafe { self.switch(Step::Run, ult.into_raw()) };
        self.arrive_expecting(Step::Exit);
        // A ULT can name its successor through the C library, whatever the picker says.
        if let Some(successor) = dispatch.deferred.take() {
            // SAFETY: the caller's promise.
            unsafe { self.run_one_slowly(successor) };
        }
        dispatch.runner.set(outer.0);
        dispatch.picker.set(outer.1);
    }

    #[inline(never)]
    pub(super) unsafe fn run_one_slowly(&self, ult: Runnable) {
        // SAFETY: our callers promise what `run_one` asks.
        unsafe { self.run_one(ult, Picker::Runner) };
    }

    /// # Safety
    ///
    /// `to` must have a context that is the caller's to resume, on this thread.
    #[inline(always)]
    pub(super) unsafe fn switch(&self, step: Step, to: NonNull<Ult>) {
        let from = self.running();
        self.dispatch.step.set(step);
        self.dispatch.leaving.set(from);
        self.vitals.switches.count();
        self.host.current.set(to.as_ptr().cast());
        if self.dispatch.keeps_modes.get() {
            from.modes.save();
        }
        // SAFETY: the caller's promise.
        unsafe { from.context.switch(self.dispatch.switch, &to.as_ref().context) };
    }

    /// [`arrive`](Self::arrive), with only the likely step inlined. ULTs mostly resume from others that do as they did.
    #[inline(always)]
    pub(super) fn arrive_expecting(&self, likely: Step) {
        if self.dispatch.step.get() == likely { self.arrive_after(likely) } else { self.arrive() }
    }

    /// The first thing on the far side of every switch.
    #[inline(never)]
    fn arrive(&self) {
        self.arrive_after(self.dispatch.step.get());
    }

    #[inline(always)]
    pub(super) fn arrive_after(&self, step: Step) {
        let left = self.dispatch.leaving.replace(ptr::null());
        if self.dispatch.keeps_modes.get() {
            // SAFETY: the unit that left stays as it is until it has been settled.
            self.running().modes.restore_after(unsafe { &(*left).modes });
        }
        if step == Step::ReleaseLane {
            self.release_lane();
        } else if step != Step::Run {
            // SAFETY: the ULT is off its stack, and left its `Runnable` to us.
            let left = unsafe { Runnable::from_raw(NonNull::new_unchecked(left.cast_mut())) };
            match (step, left.placement.get()) {
                _ if observe::is_observed() => self.settle_observed(step, left),
                (Step::Yield, Placement::On(_)) => self.ready.push(left),
                // SAFETY: whoever set the pool promised that it outlives the ULT.
                (Step::Yield, Placement::Pool(pool)) => unsafe { pool.as_ref() }.push(left, Why::Yielded),
                (Step::Park, Placement::On(_)) => Self::park_left(left),
                (Step::Park, Placement::Pool(pool)) => {
                    // SAFETY: as above.
                    unsafe { pool.as_ref() }.parking(&left);
                    Self::park_left(left);
                }
                (Step::Call, _) => self.call(left),
                (Step::Exit, _) => self.retire(left),
                _ => self.settle(step, left),
            }
        } else {
            observe::emit(Event::Running, self.running());
        }
    }

    #[cold]
    fn settle_observed(&self, step: Step, left: Runnable) {
        match step {
            Step::Yield => observe::emit(Event::Yielded, &left),
            Step::Park => observe::emit(Event::Parked, &left),
            _ => {}
        }
        self.settle(step, left);
        observe::emit(Event::Running, self.running());
    }

    #[inline(never)]
    fn settle(&self, step: Step, left: Runnable) {
        // A panic in flight is counted per OS thread, so a ULT that may be unwinding has to stay on this one.
        if matches!(left.placement.get(), Placement::Anywhere) && std::thread::panicking() {
            left.placement.set(Placement::On(NonNull::from(self.port())));
        }
        match step {
            Step::Yield => schedule(left, Why::Yielded),
            Step::Park => {
                if let Placement::Pool(pool) = left.placement.get() {
                    // SAFETY: whoever set the pool promised that it outlives the ULT.
                    unsafe { pool.as_ref() }.parking(&left);
                }
                Self::park_left(left);
            }
            Step::Exit => self.retire(left),
            Step::Call => self.call(left),
            Step::Run | Step::ReleaseLane => unreachable!("these leave no `Runnable` behind"),
        }
    }

    #[inline(always)]
    fn call(&self, left: Runnable) {
        let (function, argument) = self.dispatch.call.get();
        // SAFETY: whoever suspended with this action vouched for it.
        unsafe { function(left, argument) };
    }

    #[inline(always)]
    fn park_left(left: Runnable) {
        #[cold]
        fn woken_early(left: Runnable) {
            observe::emit(Event::Woken, &left);
            schedule(left, Why::Woken);
        }
        // Once it is parked, the right to run it is its waker's.
        if !left.state.park() {
            woken_early(left);
        }
    }

    /// Takes back the stack of a unit that has ended, and finishes it.
    #[inline(always)]
    pub(crate) fn retire(&self, ult: Runnable) {
        if ult.has_pooled_stack() {
            self.stacks.put(ult.stack());
        }
        if !ult.resident_on.get().is_null() {
            self.port.tally.add_residents(-1);
        }
        let counted = ult.counted.get();
        ult.finish();
        if counted {
            self.port.tally.count_finish();
        }
    }

    /// Whether `ult` can be switched to, after making it so if that is cheap.
    #[inline(always)]
    fn can_enter(&self, ult: &Runnable) -> bool {
        self.is_resident(ult) || self.move_in(ult)
    }

    #[inline(always)]
    pub(super) fn is_resident(&self, ult: &Ult) -> bool {
        ptr::eq(ult.resident_on.get(), self.port())
    }

    #[inline(never)]
    fn move_in(&self, ult: &Runnable) -> bool {
        let started = !ult.resident_on.get().is_null();
        match (ult.placement.get(), ult.footing.get()) {
            (Placement::On(port), _) if !ptr::eq(port.as_ptr(), self.port()) => return false,
            (_, Footing::Stackless | Footing::OsStack) => return false,
            _ if started => self.adopt(ult),
            (_, Footing::Borrowed) => self.start(ult, ult.stack()),
            (_, Footing::Pooled) => match self.stacks.redeem_hot(ult.stack().size) {
                Some(stack) => self.start(ult, stack),
                None => return false,
            },
        }
        true
    }

    /// On the runner's stack, deals with a unit that `can_enter` refused. Returns it if it can now be switched to.
    #[inline(never)]
    fn make_enterable(&self, ult: Runnable) -> Option<Runnable> {
        let home = match (ult.placement.get(), ult.footing.get()) {
            (Placement::On(port), _) if !ptr::eq(port.as_ptr(), self.port()) => port.as_ptr().cast_const(),
            (_, Footing::OsStack) => ult.resident_on.get(),
            (_, Footing::Stackless) => {
                self.run_stackless(ult);
                return None;
            }
            (_, Footing::Pooled | Footing::Borrowed) => {
                self.start(&ult, self.stacks.redeem(ult.stack().size));
                return Some(ult);
            }
        };
        // SAFETY: a worker outlives the units that are bound to it.
        unsafe { Port::send(home, ult) };
        None
    }

    #[inline]
    fn adopt(&self, ult: &Ult) {
        ult.resident_on.set(self.port());
        ult.worker_number.store(self.port.number as u32, Relaxed);
    }

    /// Readies an unstarted ULT to run on `stack`.
    #[inline(always)]
    pub(super) fn start(&self, ult: &Runnable, stack: Stack) {
        if matches!(ult.placement.get(), Placement::FirstWorker) {
            ult.placement.set(Placement::On(NonNull::from(self.port())));
        }
        self.bind(ult, stack, if ult.has_pooled_stack() { stack.staggered() } else { stack.whole() }, enter);
    }

    #[inline(always)]
    pub(super) fn bind(&self, ult: &Runnable, stack: Stack, usable: std::ops::Range<usize>, entry: Entry) {
        self.adopt(ult);
        self.port.tally.add_residents(1);
        ult.stack.set(stack);
        ult.modes.copy(&self.dispatch.first_modes);
        // SAFETY: the stack is this ULT's until it retires.
        unsafe { ult.context.prepare(self.dispatch.switch, usable, entry) };
    }

    fn run_stackless(&self, unit: Runnable) {
        let ban = no_suspend();
        self.vitals.tends.count();
        let runner = self.host.current.replace(ptr::from_ref::<Ult>(&unit).cast());
        observe::emit(Event::Running, &unit);
        // SAFETY: whoever made the unit vouched for its body.
        unsafe { unit.body.get()(&unit) };
        unit.locals.clear();
        self.host.current.set(runner);
        drop(ban);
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
            // A guard that was forgotten must not pass to the next ULT.
            worker.host.suspension_bans.set(0);
            worker.suspend(Action::Exit, next(worker));
            std::hint::unreachable_unchecked()
        }
    }

    /// Has each ULT here keep its own floating-point modes from now on. New ones start with the caller's.
    pub fn keep_modes(&self) {
        self.dispatch.first_modes.save();
        self.dispatch.keeps_modes.set(true);
    }

    /// Leaves a mark that the next switch wipes out. No switch leaves the unit that it arrives in.
    pub(super) fn mark_undisturbed(&self) {
        self.dispatch.leaving.set(self.running());
    }

    #[inline]
    pub(super) fn is_undisturbed(&self) -> bool {
        ptr::eq(self.dispatch.leaving.get(), self.running())
    }

    /// The unit that the running one goes back to.
    pub fn runner(&self) -> &Ult {
        // SAFETY: a runner is suspended here, or running, and so is not done.
        unsafe { self.dispatch.runner.get().as_ref() }
    }

    /// The identities of the runner and of the worker's own scheduler. Any thread may ask.
    pub fn glance_at_runners(&self) -> (usize, usize) {
        let (runner, scheduler) = (self.dispatch.runner.glance().addr().get(), self.dispatch.scheduler.glance().addr());
        (runner, if scheduler == 0 { runner } else { scheduler })
    }

    /// The units whose stacks may be in use: the running one, and one that a switch is leaving.
    pub fn on_cpu(&self) -> [Option<&Ult>; 2] {
        // SAFETY: a unit that is leaving is not done.
        [Some(self.running()), unsafe { self.dispatch.leaving.get().as_ref() }]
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
