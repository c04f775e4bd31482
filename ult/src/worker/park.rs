//! How a ULT waits: what a worker does as the host of `roving-sync`.

use std::ptr::{self, NonNull};
use std::task::{RawWakerVTable, Waker};
use std::time::Instant;

use roving_pthread::Errno;
use roving_sync::wait::host::{Host, HostOps};
use roving_sync::wait::{BlockedWaiter, Reason};
use roving_sync::{Condvar, RawMutex};

use super::Worker;
use super::queues::timers::Firing;
use super::switch::Pick;
use super::waker::{self, ByPlacement};
use crate::task::join::wake_during_switch;
use crate::task::placement::Pools;
use crate::task::{Placement, Runnable};

impl Worker {
    /// Suspends the running ULT until its waker is woken. Returns the worker on which it resumes.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend).
    #[inline(always)]
    unsafe fn park(&self) -> &Worker {
        #[inline(always)]
        fn after(worker: &Worker, left: Runnable) {
            worker.pin_if_unwinding(&left);
            left.note_blocked(true);
            ByPlacement::parking(&left);
            // Once it is parked, the right to run it is its waker's.
            if !left.state.park() {
                roving_pthread::cold_path();
                waker::resume::<ByPlacement>(left);
            }
        }
        let next = match self.pick() {
            Pick::Nothing if self.linger() => return self,
            pick => pick.into_next(),
        };
        self.parks.count();
        // SAFETY: the caller's promise.
        unsafe { self.suspend(next, after) }
    }

    /// With nothing else to run, a ULT watches for its wake-up for a moment before it parks, and returns whether it
    /// came. Its waker then has neither the inbox nor the links to fetch from this CPU.
    #[inline(never)]
    fn linger(&self) -> bool {
        let ult = self.running();
        ult.correct_stamp();
        let has_work = || self.remote().inbox.has_mail() || self.policy().is_some_and(|policy| policy.has_work());
        let watch = || if ult.state.take_wake() { Some(true) } else { has_work().then_some(false) };
        self.search.spinner.glance(watch).unwrap_or(false)
    }

    /// Like [`park`](Self::park), with a deadline if one is given. Also returns whether that has passed.
    #[inline(never)]
    unsafe fn park_by(&self, deadline: Option<&Instant>) -> (&Worker, bool) {
        Errno::kept_during(|| {
            let timer = deadline.map(|&deadline| {
                let ult = self.running();
                ult.correct_stamp();
                let is_shared = matches!(ult.placement.get(), Placement::Pool(pool) if (pool.is_shared)(ult));
                self.deadlines.set(
                    deadline,
                    if is_shared { Firing::ByAnybody } else { Firing::ByWorker },
                    waker::of(ult),
                )
            });
            // SAFETY: our callers' promise.
            (unsafe { self.park() }, timer.is_some_and(|timer| !timer.cancel()))
        })
    }

    /// Suspends the running ULT in favour of `next`, or else of its runner, queues it on `condvar` and unlocks `mutex`.
    /// Returns once it has been notified.
    ///
    /// An ordinary park races with its wake, and each takes an atomic operation to settle that. Here the ULT is queued
    /// only once it is off its stack, so there is no race, and its waker is just the right to run it.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend). The caller must hold the mutex, belong to `P`, and not be
    /// [inside a wait](crate::task::Ult::is_inside_wait).
    #[inline(always)]
    pub unsafe fn park_and_unlock<P: Pools>(&self, condvar: &Condvar, mutex: &RawMutex, next: Option<Runnable>) {
        unsafe fn resume<P: Pools>(ult: *const ()) {
            // SAFETY: the waker was made of a `Runnable`, and a wait queue never clones it, and wakes it once.
            waker::resume::<P>(unsafe { Runnable::from_raw(NonNull::new_unchecked(ult.cast_mut().cast())) });
        }
        #[cold]
        unsafe fn unlock_contended(mutex: &RawMutex) {
            // SAFETY: the ULT that holds it has asked for this.
            wake_during_switch(|| unsafe { mutex.unlock() });
        }
        let (ult, mut waiter) = (self.running(), BlockedWaiter::default());
        let waiter = &raw mut waiter;
        ult.begin_pause(&condvar.reason());
        self.parks.count();
        // SAFETY: the caller's promise. The waiter lasts until the ULT is resumed, and the mutex until it is relocked.
        let worker = unsafe {
            self.suspend(
                next,
                #[inline(always)]
                move |worker, left| {
                    // Under the condvar's lock, so that whoever sees the ULT blocked also finds it queued.
                    condvar.enqueue(
                        waiter,
                        #[inline(always)]
                        || {
                            worker.pin_if_unwinding(&left);
                            left.note_blocked(true);
                            P::parking(&left);
                            let vtable =
                                &const { RawWakerVTable::new(|_| unreachable!(), resume::<P>, resume::<P>, |_| ()) };
                            Waker::new(left.into_raw().as_ptr().cast(), vtable)
                        },
                    );
                    if !mutex.unlock_uncontended() {
                        unlock_contended(mutex);
                    }
                },
            )
        };
        ult.end_pause(&worker.current, false);
    }
}

pub(super) static HOST_OPS: HostOps =
    HostOps { waker: &waker::VTABLE, park, park_and_unlock, yield_waiting, begin_span, end_span };

/// # Safety
///
/// The host must have [`HOST_OPS`].
#[inline(always)]
unsafe fn worker_of(host: &Host) -> &Worker {
    // SAFETY: only a worker's host has those, and a worker begins with its host.
    unsafe { &*ptr::from_ref(host).cast() }
}

unsafe fn park(host: &Host, reason: &Reason, deadline: Option<&Instant>) {
    // SAFETY: this is one of `HOST_OPS`, which only a ULT that may suspend calls.
    unsafe {
        let worker = worker_of(host);
        let ult = worker.running();
        if ult.is_inside_wait() {
            return ult.inside_span(reason, || _ = worker.park_by(deadline));
        }
        ult.begin_pause(reason);
        if deadline.is_none() {
            return ult.end_pause(&worker.park().current, false);
        }
        let (worker, has_timed_out) = worker.park_by(deadline);
        ult.end_pause(&worker.current, has_timed_out);
    }
}

unsafe fn park_and_unlock(host: &Host, condvar: &Condvar, mutex: &RawMutex) -> bool {
    // SAFETY: this is one of `HOST_OPS`, which only a ULT that may suspend and holds the mutex calls.
    unsafe {
        let worker = worker_of(host);
        if worker.running().is_inside_wait() {
            return false;
        }
        match worker.pick() {
            // It had better linger.
            Pick::Nothing => return false,
            pick => worker.park_and_unlock::<ByPlacement>(condvar, mutex, pick.into_next()),
        }
    }
    true
}

unsafe fn yield_waiting(host: &Host, reason: &Reason) -> bool {
    // SAFETY: this is one of `HOST_OPS`, which only a ULT that may suspend calls.
    unsafe {
        let worker = worker_of(host);
        let ult = worker.running();
        let is_outermost = !ult.is_inside_wait();
        if is_outermost {
            ult.begin_pause(reason);
        }
        let others_ran = worker.yield_running(true);
        if is_outermost {
            // One turn of a loop is not the end of a wait.
            ult.wait.clear();
        }
        others_ran
    }
}

unsafe fn begin_span(host: &Host, reason: &Reason) -> bool {
    // SAFETY: this is one of `HOST_OPS`.
    unsafe { worker_of(host) }.running().begin_span(reason)
}

unsafe fn end_span(host: &Host, has_timed_out: bool) {
    // SAFETY: this is one of `HOST_OPS`.
    let worker = unsafe { worker_of(host) };
    worker.running().end_span();
    worker.current.count_wait(has_timed_out);
}
