//! A wait on a condvar, by a ULT whose successor is at hand.
//!
//! An ordinary park races with its wake, and each takes an atomic operation to settle that. Here the waiter keeps the
//! condvar's queue locked until it is off its stack. So whoever claims it finds it suspended, is the only one who can,
//! and holds the right to run it. Its waker is just that right.

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{RawWakerVTable, Waker};

use roving_pthread::Held;
use roving_sync::wait::Seat;
use roving_sync::{Condvar, RawMutex};

use crate::pool::{End, Stage, Why};
use crate::task::observe::{self, Event};
use crate::task::{Runnable, Ult};
use crate::worker::life::Worker;
use crate::worker::schedule;

static PINNED: RawWakerVTable = resumer(resume_pinned);
static POOLED: RawWakerVTable = resumer(resume_pooled);

/// A wait queue only ever wakes its wakers by value.
const fn resumer(resume: unsafe fn(*const ())) -> RawWakerVTable {
    const ONCE: &str = "the right to run a ULT is used once";
    RawWakerVTable::new(|_| unreachable!("{ONCE}"), resume, |_| unreachable!("{ONCE}"), |_| ())
}

impl Worker {
    /// Unlocks the mutex and waits until it is notified. Returns `false`, having done nothing, if it is not as simple.
    ///
    /// # Safety
    ///
    /// As for [`suspend`](Self::suspend), and the caller must hold the mutex.
    #[inline(always)]
    pub(in crate::worker) unsafe fn hand_over(&self, condvar: &Condvar, mutex: &RawMutex) -> bool {
        if self.running().wait.is_set() || !self.turns_to_neighbour() {
            // SAFETY: the caller's promise.
            return unsafe { self.hand_over_in_lane_slowly(condvar, mutex) };
        }
        let (running, mut seat) = (self.running(), Seat::new());
        // SAFETY: the caller's promise. The seat lasts until we are resumed, and the ready list has a resident in front.
        unsafe {
            let Some(held) = condvar.take_seat(&mut seat, running.resumer(&PINNED), mutex) else { return false };
            self.rest(condvar, held, self.ready.pop().unwrap_unchecked());
        }
        true
    }

    /// Like [`hand_over`](Self::hand_over), under a policy.
    ///
    /// # Safety
    ///
    /// As for `hand_over`.
    #[inline(always)]
    pub unsafe fn hand_over_in_lane(&self, condvar: &Condvar, mutex: &RawMutex) -> bool {
        let (Some(queue), running) = (self.own_lane(), self.running()) else { return false };
        let (mut seat, mut held) = (Seat::new(), None);
        let next = queue.pop_front_if(
            self,
            Some(running),
            #[inline(always)]
            |next| {
                if self.can_follow(next) && !running.wait.is_set() {
                    // SAFETY: the caller's promise, and the seat lasts until we are resumed.
                    held = unsafe { condvar.take_seat(&mut seat, running.resumer(&POOLED), mutex) };
                }
                held.is_some()
            },
        );
        let (Some(next), Some(held)) = (next, held) else { return false };
        next.marks.set_stage(Stage::Running);
        running.marks.hint.store(0, Relaxed);
        // SAFETY: the caller's promise, and it can follow.
        unsafe { self.rest(condvar, held, next) };
        true
    }

    #[inline(never)]
    unsafe fn hand_over_in_lane_slowly(&self, condvar: &Condvar, mutex: &RawMutex) -> bool {
        self.renew_lane();
        // SAFETY: our caller's promise.
        unsafe { self.hand_over_in_lane(condvar, mutex) }
    }

    /// # Safety
    ///
    /// As for [`switch_holding`](Self::switch_holding).
    #[inline(always)]
    unsafe fn rest(&self, condvar: &Condvar, held: Held, next: Runnable) {
        let running = self.running();
        running.begin_pause(&condvar.reason());
        running.marks.set_stage(Stage::Blocked);
        self.vitals.parks.count();
        // SAFETY: the caller's promise.
        unsafe { self.switch_holding(held, next) }.end_wait_of(running);
    }
}

impl Ult {
    /// # Safety
    ///
    /// It may be woken only once this ULT has given up its right to run, and is off its stack.
    #[inline(always)]
    unsafe fn resumer(&self, vtable: &'static RawWakerVTable) -> ManuallyDrop<Waker> {
        // SAFETY: the caller's promise is what both tables ask.
        ManuallyDrop::new(unsafe { Waker::new(ptr::from_ref(self).cast(), vtable) })
    }
}

/// # Safety
///
/// `data` must be a resumer's.
#[inline(always)]
unsafe fn right_to_run(data: *const ()) -> Runnable {
    // SAFETY: the caller's promise.
    unsafe { Runnable::from_raw(NonNull::new_unchecked(data.cast::<Ult>().cast_mut())) }
}

unsafe fn resume_pinned(data: *const ()) {
    // SAFETY: this is in a resumer's table.
    let ult = unsafe { right_to_run(data) };
    // Nothing marks a pinned ULT when it is picked.
    ult.marks.set_stage(Stage::Running);
    if observe::is_observed() { resume(ult) } else { schedule(ult, Why::Woken) }
}

unsafe fn resume_pooled(data: *const ()) {
    // SAFETY: this is in a resumer's table.
    let ult = unsafe { right_to_run(data) };
    let queue = ult.marks.queue.load(Relaxed);
    if ult.blocked_in() != queue || ult.marks.requests.load(Relaxed) != 0 || observe::is_observed() {
        return resume(ult);
    }
    ult.marks.set_stage(Stage::Ready);
    // SAFETY: the queue counts the ULT as blocked, and so is alive.
    if let Some(ult) = unsafe { &*queue }.push_at_hand(ult, End::Back, true) {
        resume(ult);
    }
}

#[cold]
#[inline(never)]
fn resume(ult: Runnable) {
    observe::emit(Event::Woken, &ult);
    schedule(ult, Why::Woken);
}
