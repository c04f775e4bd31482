//! Running and suspending raw units.

use std::ptr::NonNull;
use std::time::Instant;

use roving_sync::wait::Reason;

use roving_sync::{Condvar, RawMutex};

use super::{Child, Policy, Queue};
use crate::task::{Runnable, Ult};
use crate::worker::life::Worker;
use crate::worker::switch::{Action, Pick, Picker};

/// The calling ULT or stackless unit. The reference is good until that unit ends.
#[inline(always)]
pub fn current<'a>() -> Option<&'a Ult> {
    Worker::current().map(Worker::running)
}

/// Runs `f` with the caller recorded as waiting, for `reason` unless it is already. The end does not count as progress.
#[inline]
pub fn as_waiting<R>(reason: &Reason, f: impl FnOnce() -> R) -> R {
    let waiter = current().filter(|ult| !ult.wait.is_set()).inspect(|ult| ult.begin_wait(reason));
    let result = f();
    waiter.inspect(|ult| ult.wait.clear());
    result
}

/// # Safety
///
/// The caller must be on a worker.
#[inline(always)]
unsafe fn worker<'a>() -> &'a Worker {
    // SAFETY: the caller's promise.
    unsafe { Worker::current().unwrap_unchecked() }
}

/// Runs `ult` until it suspends or ends, and then whichever successors `policy` picks. It is re-entrant.
///
/// A unit that is bound to another worker is forwarded there.
///
/// # Safety
///
/// The caller must be a ULT that may suspend, and `ult` must belong to the same runtime.
#[inline(always)]
pub unsafe fn run_one(ult: Runnable, policy: Option<&dyn Policy>) {
    // SAFETY: the caller's promise. The policy's lifetime is erased, and it is used only until this returns.
    unsafe {
        let erase = std::mem::transmute::<NonNull<dyn Policy + '_>, NonNull<dyn Policy>>;
        let picker = if policy.is_some() { Picker::POLICY } else { Picker::RUNNER };
        worker().run_one(ult, picker, policy.map(|policy| erase(policy.into())));
    }
}

/// Asks the picker of the caller's runner who should run next. A [`Pick::Run`] must be passed to [`suspend`].
///
/// # Safety
///
/// The caller must be a ULT that may suspend.
#[inline(always)]
pub unsafe fn pick() -> Pick {
    // SAFETY: the caller's promise.
    unsafe { worker() }.pick()
}

/// Suspends the caller in favour of `next`, or else of its runner, and performs `action` once it is off its stack.
///
/// # Safety
///
/// The caller must be a ULT that may suspend, and `next` must belong to the same runtime. To end, use [`exit`].
#[inline(always)]
pub unsafe fn suspend(action: Action, next: Option<Runnable>) {
    // SAFETY: the caller's promise.
    unsafe { worker().suspend(action, next) }
}

/// Lets other units run.
///
/// # Safety
///
/// The caller must be a ULT that may suspend.
#[inline(always)]
pub unsafe fn yield_running() {
    // SAFETY: the caller's promise.
    unsafe { worker().yield_running() };
}

/// Lets the next picks, up to `most`, come from the front of `queue` without asking the caller. Returns how many.
///
/// # Safety
///
/// Only for a [`Policy`], when the worker calls it. The queue must outlive that policy's [`run_one`].
#[inline(always)]
pub unsafe fn open_lane(queue: &Queue, most: u32) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { worker().open_lane(queue, most) }
}

/// Yields, if the caller is a ULT that can do so without asking its policy. Returns whether it did.
#[inline(always)]
pub fn yield_in_lane() -> bool {
    // SAFETY: the worker is ours, and its ULT may suspend.
    Worker::suspendable().is_some_and(|worker| unsafe { worker.yield_in_lane() })
}

/// Waits on `condvar`, if the caller is a ULT that can do so without asking its policy. Returns whether it did, and then
/// the mutex is unlocked.
///
/// # Safety
///
/// The caller must hold the mutex, if anybody does.
#[inline(always)]
pub unsafe fn hand_over_in_lane(condvar: &Condvar, mutex: &RawMutex) -> bool {
    // SAFETY: the worker is ours, and its ULT may suspend. The rest is the caller's promise.
    Worker::suspendable().is_some_and(|worker| unsafe { worker.hand_over_in_lane(condvar, mutex) })
}

/// Runs `target` until it ends or first suspends, if it has not started and is next in the caller's lane. Returns `true`
/// only if it is now done, and then `wind_up` has been called in place of [`Child::wind_up`].
///
/// # Safety
///
/// The caller must have a reference to the target, and `C` must suit it if it has a pooled stack.
#[inline(always)]
pub unsafe fn join_in_lane<C: Child>(target: &Ult, wind_up: impl FnOnce()) -> bool {
    // SAFETY: the worker is ours, and its ULT may suspend. The rest is the caller's promise.
    Worker::suspendable().is_some_and(|worker| unsafe { worker.join_in_lane::<C>(target, wind_up) })
}

/// How many ULTs of `queue` are in [`join_in_lane`] on the caller's worker.
pub fn joiners_from(queue: &Queue) -> usize {
    Worker::current().map_or(0, |worker| worker.joiners_from(queue))
}

/// Has `next` follow the caller. Unlike [`exit`], this leaves no call unreturned to upset the return predictor.
///
/// # Safety
///
/// `caller` must be the calling unit, a raw ULT on a stack of its own, whose body returns at once.
#[inline(always)]
pub unsafe fn name_successor(caller: &Ult, next: Runnable) {
    caller.locals.clear();
    // SAFETY: the caller's promise. The destructors may suspend, so the worker is looked up after them.
    unsafe { worker() }.defer(Some(next));
}

/// Has each ULT on the caller's worker keep its own floating-point modes.
pub fn keep_modes() {
    if let Some(worker) = Worker::current() {
        worker.belongings.keep_modes();
    }
}

/// Fires the timers of the caller's worker that are due, and returns when the next one is.
pub fn next_deadline() -> Option<Instant> {
    Worker::current()?.fire_timers(Instant::now)
}

/// Ends the caller where it stands, with no unwinding, in favour of `next` or else of its runner's pick.
///
/// # Safety
///
/// The caller must be a raw ULT on a stack of its own, and nothing on that stack may need dropping.
#[inline(always)]
pub unsafe fn exit(next: Option<Runnable>) -> ! {
    // SAFETY: the caller's promise.
    unsafe { Worker::exit(|worker| next.or_else(|| worker.pick().into_next())) }
}

/// Does the worker's chores, such as firing timers, for a scheduler that keeps it busy. It is cheap enough for every
/// pick. Returns whether the worker has ULTs of its own to run, in which case that scheduler should yield.
#[inline(always)]
pub fn collect() -> bool {
    Worker::current().is_some_and(Worker::collect)
}
