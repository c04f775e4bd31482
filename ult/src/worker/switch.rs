//! Suspending and resuming: the mechanism, with no policy.
//!
//! Every running ULT has a *runner*, which is suspended in [`Worker::run_one`]: at bottom the worker's scheduler, or
//! else a joiner or a scheduler of the C library's. A ULT that suspends asks the runner's picker for a successor and
//! switches straight to it, so the runner is resumed only when there is none.
//!
//! Whatever must wait until a ULT is off its stack is left as an [`Action`], which the next unit performs on arrival.

use std::cell::Cell;
use std::ptr::{self, NonNull};

use roving_pthread::{Held, Watched};

use super::life::Worker;
use super::schedule;
use crate::context::Switch;
use crate::pool::{Policy, Why};
use crate::task::observe::{self, Event};
use crate::task::{Placement, Runnable, Ult};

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

/// Who chooses the successor of a ULT that suspends, in one word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Picker(usize);

impl Picker {
    /// The worker, from its own queues.
    pub const WORKER: Self = Self(0);
    /// The policy that the runner brought.
    pub const POLICY: Self = Self(1);
    /// Nobody: the runner is resumed.
    pub const RUNNER: Self = Self(2);

    /// Like `RUNNER`, for a runner that is joining `child` and has started it.
    #[inline(always)]
    pub fn joiner_of(child: &Ult) -> Self {
        Self(child.id())
    }

    /// Only its child runs under a joiner. Any other ULT could keep it from going on once the child has ended.
    #[inline(always)]
    fn is_joiner(self) -> bool {
        self.0 > Self::RUNNER.0
    }
}

/// An [`Action`] without its data, which keeps a switch to a one-byte store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Yield,
    Park,
    Exit,
    Call,
    /// It has put itself in a queue, whose lock is still held.
    Release,
    /// It has ended without ever leaving the joiner that started it, which sees to the rest.
    Return,
    /// It has queued itself, unobserved.
    Quiet,
    /// It is a runner, and needs nothing.
    Run,
}

pub(super) struct Dispatch {
    pub switch: Switch,
    pub step: Cell<Step>,
    /// The unit that a switch in progress is leaving.
    pub leaving: Cell<*const Ult>,
    pub runner: Watched<NonNull<Ult>>,
    pub picker: Cell<Picker>,
    /// That of the innermost `run_one`, if it has one.
    pub policy: Cell<Option<NonNull<dyn Policy>>>,
    /// For `Step::Release`.
    held: Cell<Option<Held>>,
    /// A successor that only the runner can start, since that takes a lock, a system call or the runner's stack.
    pub deferred: Cell<Option<Runnable>>,
    call: Cell<(Callback, *mut ())>,
    /// The bottom runner, once it has run.
    pub scheduler: Watched<*const Ult>,
}

impl Dispatch {
    pub fn new(switch: Switch, runner: &Ult) -> Self {
        Self {
            switch,
            step: Cell::new(Step::Run),
            leaving: Cell::new(ptr::null()),
            runner: Watched::new(NonNull::from(runner)),
            picker: Cell::new(Picker::WORKER),
            policy: Cell::new(None),
            held: Cell::new(None),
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
            Picker::WORKER => self.next().map_or(Pick::Nothing, Pick::Run),
            Picker::POLICY => match if is_yield { None } else { self.take_from_lane() } {
                Some(next) => Pick::Run(next),
                None => self.policy().map_or(Pick::Return, |policy| policy.pick(is_yield)),
            },
            _ => Pick::Return,
        }
    }

    #[inline(always)]
    pub(super) fn policy(&self) -> Option<&dyn Policy> {
        // SAFETY: it is borrowed by a `run_one` that has not returned.
        self.dispatch.policy.get().map(|policy| unsafe { policy.as_ref() })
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
        if !self.turns_to_neighbour() {
            return false;
        }
        // SAFETY: a running ULT has the right to run itself. It is pinned, so it resumes on this worker.
        unsafe {
            let next = self.ready.rotate(Runnable::from_raw(NonNull::from(running)));
            self.switch_to(next.into_raw(), Step::Quiet);
        }
        true
    }

    /// Counts a switch, if the running ULT is pinned and would simply be followed by the front of the ready list.
    #[inline(always)]
    pub(super) fn turns_to_neighbour(&self) -> bool {
        self.dispatch.picker.get() == Picker::WORKER
            && matches!(self.running().placement.get(), Placement::On(_))
            && self.ready.front().is_some_and(|next| self.is_resident(next))
            && self.take_quiet_turn()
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
            Some(next) if !self.dispatch.picker.get().is_joiner() && self.can_enter(&next) => next.into_raw(),
            _ => self.defer(next),
        };
        // SAFETY: we hold the right to run `to`, or it is our runner, suspended on this thread.
        unsafe { self.switch_to(to, step) };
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
    /// This must be the calling thread's worker, and the running unit one that may suspend. `Picker::POLICY` needs a
    /// policy, which must outlive the call.
    #[inline(always)]
    pub unsafe fn run_one(&self, ult: Runnable, picker: Picker, policy: Option<NonNull<dyn Policy>>) {
        let dispatch = &self.dispatch;
        let outer = (dispatch.runner.replace(NonNull::from(self.running())), dispatch.picker.replace(picker));
        let outer_policy = dispatch.policy.replace(policy);
        dispatch.deferred.set(Some(ult));
        self.close_lane();
        // SAFETY: the caller's promise.
        unsafe { self.run_deferred() };
        self.close_lane();
        dispatch.policy.set(outer_policy);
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
                unsafe { self.switch_to(ult.into_raw(), Step::Run) };
            }
        }
    }

    #[inline(never)]
    pub(super) unsafe fn run_one_slowly(&self, ult: Runnable) {
        // SAFETY: our callers promise what `run_one` asks.
        unsafe { self.run_one(ult, Picker::RUNNER, None) };
    }

    /// The one way from a ULT to another that has a context. `step` is what becomes of the caller once it is off its
    /// stack. Returns the worker on which it resumes.
    ///
    /// # Safety
    ///
    /// `to` must have a context that is the caller's to resume, on this thread.
    #[inline(always)]
    unsafe fn switch_to(&self, to: NonNull<Ult>, step: Step) -> &Worker {
        // SAFETY: the caller's promise.
        let (from, to, how) = (self.running(), unsafe { to.as_ref() }, self.dispatch.switch);
        let errno = self.belongings.errno.get();
        self.dispatch.step.set(step);
        // SAFETY: the caller's promise. Nothing resumes a ULT that has exited.
        self.leave_for(
            to,
            #[inline(always)]
            move || unsafe {
                if step == Step::Exit {
                    from.context.leave(how, &to.context)
                } else {
                    from.context.switch(how, &to.context)
                }
            },
        );
        let worker = match step {
            Step::Quiet | Step::Run => self,
            // SAFETY: whoever resumes a ULT does so from a worker.
            _ => unsafe { Worker::current().unwrap_unchecked() },
        };
        if step == Step::Run {
            worker.arrive()
        } else {
            worker.arrive_expecting(step)
        }
        worker.belongings.errno.set(errno);
        worker
    }

    /// Makes `to` the running ULT, with its own belongings, and calls `switch` to get on to its stack.
    #[inline(always)]
    pub(super) fn leave_for(&self, to: &Ult, switch: impl FnOnce()) {
        let from = self.running();
        self.dispatch.leaving.set(from);
        self.vitals.switches.count();
        self.host.current.set(ptr::from_ref(to).cast());
        match self.belongings.exchange(from, to) {
            None => switch(),
            Some(exceptions) => exceptions.set_aside_during(switch),
        }
    }

    /// Switches away from a ULT that has queued itself. The queue stays locked until the ULT is off its stack. Returns
    /// the worker on which it resumes.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend), and `next` must be resident here.
    #[inline(always)]
    pub(super) unsafe fn switch_holding(&self, held: Held, next: Runnable) -> &Worker {
        self.dispatch.held.set(Some(held));
        // SAFETY: we hold the right to run it.
        unsafe { self.switch_to(next.into_raw(), Step::Release) }
    }

    /// [`arrive`](Self::arrive), with only the likely step inlined. ULTs mostly resume from others that do as they did.
    #[inline(always)]
    pub(super) fn arrive_expecting(&self, likely: Step) {
        if self.dispatch.step.get() == likely { self.arrive_after(likely) } else { self.arrive() }
    }

    /// The first thing on the far side of every switch.
    #[inline(never)]
    pub(super) fn arrive(&self) {
        self.arrive_after(self.dispatch.step.get());
    }

    #[inline(always)]
    pub(super) fn arrive_after(&self, step: Step) {
        let left = self.dispatch.leaving.replace(ptr::null());
        if step == Step::Release {
            // SAFETY: `switch_holding` left it, and the lock keeps its queue.
            unsafe { self.dispatch.held.get().unwrap_unchecked().release() };
        } else if step == Step::Run {
            observe::emit(Event::Running, self.running());
        } else if step != Step::Quiet {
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
            left.placement.set(Placement::On(NonNull::from(self.remote())));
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
            Step::Run | Step::Quiet | Step::Release | Step::Return => unreachable!("these leave no `Runnable` behind"),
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
