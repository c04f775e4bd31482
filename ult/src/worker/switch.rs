//! Suspending and resuming: the mechanism, with no policy.
//!
//! Every running ULT has a *runner*, which is suspended in [`Worker::run`]: at bottom the worker's scheduler, or else a
//! joiner or a scheduler of the C library's. A ULT that suspends asks the runner's *picker* for a successor and switches
//! straight to it, so the runner is resumed only when there is none.
//!
//! A ULT cannot be handed to anybody while it is still on its stack. So it leaves a closure, `after`, which its
//! successor calls on arrival.

use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use roving_pthread::Watched;

use super::Worker;
use crate::context::Switch;
use crate::task::observe::Event;
use crate::task::placement::Why;
use crate::task::{Placement, Runnable, Ult};

/// A scheduler's choice of who follows a ULT that suspends. It runs on that ULT's stack, and must not unwind.
pub trait Policy {
    /// For a ULT that cannot go on. It must not suspend.
    fn pick(&self, worker: &Worker) -> Pick;

    /// Lets other ULTs run, and returns whether there were any. A caller that `is_polling` backs off if there were none.
    ///
    /// # Safety
    ///
    /// As for [`Worker::suspend`].
    unsafe fn yield_running(&self, worker: &Worker, is_polling: bool) -> bool;

    /// Whether a pick might now find a ULT, after one that found [nothing](Pick::Nothing).
    fn has_work(&self) -> bool;
}

/// A picker's answer to a ULT that is about to suspend.
pub enum Pick {
    /// Switch to this one.
    Run(Runnable),
    /// Nothing else can run, so the ULT need not hurry to leave.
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
pub(super) struct Picker(usize);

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
    pub fn is_joiner(self) -> bool {
        self.0 > Self::RUNNER.0
    }
}

/// Room for an `after`.
type Closure = MaybeUninit<[usize; 3]>;

pub(super) struct Switcher {
    pub how: Switch,
    /// The ULT that a switch in progress is leaving.
    pub leaving: Cell<*const Ult>,
    /// What that ULT has left, and the instance of [`perform`] that knows its type.
    after: UnsafeCell<Closure>,
    perform: Cell<Option<unsafe fn(&Worker)>>,
    pub runner: Watched<NonNull<Ult>>,
    pub picker: Cell<Picker>,
    /// That of the innermost `run`, if it has one.
    policy: Cell<Option<NonNull<dyn Policy>>>,
    /// A successor that only the runner can start, since that takes a lock, a system call or the runner's stack.
    pub deferred: Cell<Option<Runnable>>,
    /// The bottom runner.
    pub scheduler: Watched<NonNull<Ult>>,
}

impl Switcher {
    pub fn new(how: Switch, scheduler: &Ult) -> Self {
        Self {
            how,
            leaving: Cell::new(ptr::null()),
            after: UnsafeCell::new(Closure::uninit()),
            perform: Cell::new(None),
            runner: Watched::new(scheduler.into()),
            picker: Cell::new(Picker::WORKER),
            policy: Cell::new(None),
            deferred: Cell::new(None),
            scheduler: Watched::new(scheduler.into()),
        }
    }

    /// For worker 0, whose own stack belongs to the primary ULT.
    pub fn set_scheduler(&self, scheduler: &Ult) {
        self.runner.set(scheduler.into());
        self.scheduler.set(scheduler.into());
    }
}

/// Calls the `after` that is waiting.
///
/// # Safety
///
/// It must be an `F`, and its ULT must be off its stack.
#[inline(always)]
unsafe fn perform<F: FnOnce(&Worker, Runnable)>(worker: &Worker) {
    let switch = &worker.switch;
    // SAFETY: the caller's promise. The ULT has left its `Runnable` to the closure.
    unsafe {
        let left = NonNull::new_unchecked(switch.leaving.replace(ptr::null()).cast_mut());
        switch.after.get().cast::<F>().read()(worker, Runnable::from_raw(left));
    }
}

/// `after`, followed by the announcement of the ULT that has arrived.
#[inline(always)]
pub(super) fn announcing(after: impl FnOnce(&Worker, Runnable)) -> Option<impl FnOnce(&Worker, Runnable)> {
    Some(
        #[inline(always)]
        move |worker: &Worker, left| {
            after(worker, left);
            worker.running().note(Event::Running);
        },
    )
}

impl Worker {
    /// The one way from a ULT to another that has a context. Returns the worker on which the caller resumes.
    ///
    /// It tells no observer. That is left to `after`, unless the caller has [spent](Self::spend) from the budget.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, and the caller a ULT that may suspend. `to` must be the caller's to
    /// resume, and [resident](Self::is_resident) here. `after` must neither suspend nor unwind.
    #[inline(always)]
    pub unsafe fn switch_to<F: FnOnce(&Worker, Runnable)>(&self, to: NonNull<Ult>, after: Option<F>) -> &Worker {
        let (errno, has_after) = (self.belongings.errno.get(), after.is_some());
        self.leave_behind(after);
        // SAFETY: the caller's promise. Whoever resumes a ULT does so from a worker, with a switch.
        unsafe {
            self.set_running(
                to.as_ref(),
                false,
                #[inline(always)]
                |how, from, to| from.context.switch(how, &to.context),
            );
            let worker = Worker::current().unwrap_unchecked();
            // ULTs mostly resume from others that do as they did, and then there is no indirect call.
            match worker.switch.perform.get() {
                None if !has_after => worker.switch.leaving.set(ptr::null()),
                Some(theirs) if has_after && ptr::fn_addr_eq(theirs, perform::<F> as unsafe fn(&Worker)) => {
                    perform::<F>(worker)
                }
                _ => {
                    roving_pthread::cold_path();
                    worker.arrive();
                }
            }
            worker.belongings.errno.set(errno);
            worker
        }
    }

    #[inline(always)]
    pub(super) fn leave_behind<F: FnOnce(&Worker, Runnable)>(&self, after: Option<F>) {
        const { assert!(size_of::<F>() <= size_of::<Closure>() && align_of::<F>() <= align_of::<Closure>()) };
        self.switch.perform.set(after.map(|after| {
            // SAFETY: it fits, and only a switch uses the room.
            unsafe { self.switch.after.get().cast::<F>().write(after) };
            perform::<F> as _
        }));
    }

    /// Makes `to` the running ULT, with its own belongings, and calls `switch` to get on to its stack.
    #[inline(always)]
    pub(super) fn set_running(&self, to: &Ult, has_ended: bool, switch: impl FnOnce(Switch, &Ult, &Ult)) {
        #[cold]
        #[inline(never)]
        fn with_all_belongings(worker: &Worker, from: &Ult, to: &Ult, switch: impl FnOnce(Switch, &Ult, &Ult)) {
            worker.belongings.exchange_all(from, to, move || switch(worker.switch.how, from, to));
        }
        let from = self.running();
        self.switch.leaving.set(from);
        self.switches.count();
        self.current.host.current.set(ptr::from_ref(to).cast());
        if self.belongings.exchange(from, to, has_ended) {
            switch(self.switch.how, from, to);
        } else {
            with_all_belongings(self, from, to, switch);
        }
    }

    /// The first thing on the far side of a switch.
    ///
    /// # Safety
    ///
    /// A switch must just have ended.
    #[inline(always)]
    pub(super) unsafe fn arrive(&self) {
        match self.switch.perform.get() {
            // SAFETY: the caller's promise.
            Some(perform) => unsafe { perform(self) },
            None => self.switch.leaving.set(ptr::null()),
        }
    }

    /// Suspends the running ULT in favour of `next`, or else of its runner. Once the ULT is off its stack, `after` gets
    /// the right to run it. Returns the worker on which it resumes, and `self` is not to be used afterwards.
    ///
    /// # Safety
    ///
    /// This must be the calling thread's worker, the caller a ULT that may suspend, and `next` of the same runtime.
    /// `after` must neither suspend nor unwind.
    #[inline(always)]
    pub unsafe fn suspend(&self, next: Option<Runnable>, after: impl FnOnce(&Worker, Runnable)) -> &Worker {
        // SAFETY: the caller's promise. We hold the right to run that ULT, or it is our runner.
        unsafe { self.switch_to(self.successor(next), announcing(after)) }
    }

    /// `next` if it can be switched to. Otherwise the runner, which is left to start it.
    #[inline(always)]
    pub(super) fn successor(&self, next: Option<Runnable>) -> NonNull<Ult> {
        match next {
            Some(next) if !self.switch.picker.get().is_joiner() && self.can_enter(&next) => next.into_raw(),
            _ => {
                self.switch.deferred.set(next);
                self.switch.runner.get()
            }
        }
    }

    /// Asks the runner's picker who follows the running ULT, which cannot go on. A [`Pick::Run`] must be switched to.
    #[inline(always)]
    pub fn pick(&self) -> Pick {
        match self.switch.picker.get() {
            Picker::WORKER => self.next().map_or(Pick::Nothing, Pick::Run),
            _ => self.picking_policy().map_or(Pick::Return, |policy| policy.pick(self)),
        }
    }

    #[inline(always)]
    pub(super) fn next(&self) -> Option<Runnable> {
        self.collect();
        let next = self.queue.pop();
        self.look_ahead();
        next
    }

    #[inline(always)]
    fn look_ahead(&self) {
        if self.is_crowded() {
            self.queue.ready.prefetch_front();
        }
    }

    /// The policy under which the caller runs, directly or as a joiner's child.
    #[inline(always)]
    pub fn policy(&self) -> Option<&dyn Policy> {
        // SAFETY: it is borrowed by a `run` that has not returned.
        self.switch.policy.get().map(|policy| unsafe { policy.as_ref() })
    }

    /// The policy that picks the caller's successor.
    #[inline(always)]
    pub fn picking_policy(&self) -> Option<&dyn Policy> {
        // SAFETY: `run` sets the two together.
        (self.switch.picker.get() == Picker::POLICY).then(|| unsafe { self.policy().unwrap_unchecked() })
    }

    /// Lets other ULTs run, and returns whether there were any. `self` is not to be used afterwards.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[inline(always)]
    pub unsafe fn yield_running(&self, is_polling: bool) -> bool {
        let running = self.running();
        let is_plain = self.switch.picker.get() == Picker::WORKER
            && matches!(running.placement.get(), Placement::On(_))
            && self.queue.sure_next().is_some_and(|next| self.is_resident(next))
            && self.spend();
        // SAFETY: the caller's promise. Only this thread takes from the ready list, so a ULT can queue itself there.
        unsafe {
            if !is_plain {
                return self.yield_slowly(is_polling);
            }
            let next = self.queue.ready.rotate(Runnable::from_raw(running.into()));
            self.look_ahead();
            self.switch_to(next.into_raw(), None::<fn(&Worker, Runnable)>);
        }
        true
    }

    #[inline(never)]
    unsafe fn yield_slowly(&self, is_polling: bool) -> bool {
        // SAFETY: our caller's promise.
        unsafe {
            if let Some(policy) = self.picking_policy() {
                return policy.yield_running(self, is_polling);
            }
            match self.pick() {
                Pick::Nothing => return false,
                pick => self.yield_to(pick.into_next()),
            }
        }
        true
    }

    /// Queues the running ULT, in favour of `next` or else of its runner. `self` is not to be used afterwards.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[inline(always)]
    pub unsafe fn yield_to(&self, next: Option<Runnable>) {
        #[inline(always)]
        fn requeue(worker: &Worker, left: Runnable) {
            left.note(Event::Yielded);
            worker.pin_if_unwinding(&left);
            left.schedule(Why::Yielded);
        }
        // SAFETY: the caller's promise.
        unsafe { self.suspend(next, requeue) };
    }

    /// A panic in flight is counted per OS thread, so a ULT that may be unwinding has to stay on this one.
    #[inline(always)]
    pub(super) fn pin_if_unwinding(&self, ult: &Ult) {
        if matches!(ult.placement.get(), Placement::Anywhere) && std::thread::panicking() {
            ult.placement.set(Placement::On(self.id()));
        }
    }

    /// Runs `ult` until it suspends or ends, and then whichever successors `policy` picks. It is re-entrant. A ULT that
    /// is pinned to another worker is sent there.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[inline(always)]
    pub unsafe fn run(&self, ult: Runnable, policy: Option<&dyn Policy>) {
        // A policy looks at the worker's own ULTs only when the budget is empty.
        if policy.is_some() && !self.queue.is_empty() {
            self.remote().budget.empty();
        }
        // SAFETY: the caller's promise. The policy's lifetime is erased, and it is used only until this returns.
        unsafe {
            let erase = std::mem::transmute::<NonNull<dyn Policy + '_>, NonNull<dyn Policy>>;
            let outer = self.switch.policy.replace(policy.map(|policy| erase(policy.into())));
            self.switch.deferred.set(Some(ult));
            let runner = self.become_runner(if policy.is_some() { Picker::POLICY } else { Picker::RUNNER });
            self.run_deferred();
            self.end_runner(runner);
            self.switch.policy.set(outer);
        }
    }

    /// Makes the caller the runner, and returns what to restore. A runner is resumed only on its own worker.
    #[inline(always)]
    pub(super) fn become_runner(&self, picker: Picker) -> (NonNull<Ult>, Picker) {
        (self.switch.runner.replace(self.running().into()), self.switch.picker.replace(picker))
    }

    #[inline(always)]
    pub(super) fn end_runner(&self, (runner, picker): (NonNull<Ult>, Picker)) {
        self.switch.runner.set(runner);
        self.switch.picker.set(picker);
    }

    /// # Safety
    ///
    /// The caller must be the runner.
    #[inline(always)]
    pub(super) unsafe fn run_deferred(&self) {
        while let Some(ult) = self.switch.deferred.take() {
            if let Some(ult) = if self.can_enter(&ult) { Some(ult) } else { self.make_enterable(ult) } {
                // SAFETY: we hold the right to run it, and it is resident.
                unsafe { self.switch_to(ult.into_raw(), announcing(|_, _| ())) };
            }
        }
    }

    /// The ULT that the running one goes back to.
    #[inline(always)]
    pub(super) fn runner(&self) -> &Ult {
        // SAFETY: a runner is suspended here, or running, and so is not done.
        unsafe { self.switch.runner.get().as_ref() }
    }

    /// Where the ULT that a switch is leaving is named, for another thread to peek at.
    pub(crate) fn address_of_leaving(&self) -> usize {
        self.switch.leaving.as_ptr().addr()
    }

    /// The identities of the runner and of the worker's own scheduler. Any thread may ask.
    pub(crate) fn glance_at_runners(&self) -> (usize, usize) {
        (self.switch.runner.glance().addr().get(), self.switch.scheduler.glance().addr().get())
    }
}
