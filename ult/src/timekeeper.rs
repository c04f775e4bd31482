//! The service thread that watches the clock, so that a switch need not.
//!
//! Workers fire their own timers. The timekeeper steps in only where one is overdue, and it gives unused stacks back. It
//! starts when it is first needed, and sleeps while nothing is due.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::Instant;

use roving_pthread::shim::MODEL;
use roving_pthread::{Alarm, fork, lock, spawn_service};

static THREADS: AtomicUsize = AtomicUsize::new(0);

/// At least how many timekeepers the process has.
pub fn timekeepers() -> usize {
    THREADS.load(Relaxed)
}

/// Something that has work to do at certain times.
pub(crate) trait Duty: Send + Sync {
    /// Does what is due, and returns when more will be. It must be brief, and read its deadlines under a lock.
    fn attend(&self, now: Instant) -> Option<Instant>;
}

#[derive(Default)]
struct State {
    duties: Vec<Weak<dyn Duty>>,
    thread: Option<JoinHandle<()>>,
    is_stopped: bool,
}

#[derive(Default)]
pub(crate) struct Timekeeper {
    alarm: Alarm,
    state: Mutex<State>,
}

impl Timekeeper {
    /// Attends to `duty` for as long as that exists.
    pub fn add(&self, duty: Weak<dyn Duty>) {
        let duties = &mut lock(&self.state).duties;
        duties.retain(|duty| duty.strong_count() > 0);
        duties.push(duty);
    }

    /// Has every duty attended to by the deadline. If no thread is to be had, the next call tries again.
    pub fn attend_by(self: &Arc<Self>, deadline: Instant) {
        if MODEL || fork::is_stranded() || !self.alarm.ring_by(deadline) {
            return;
        }
        let mut state = lock(&self.state);
        if state.thread.is_none() && !state.is_stopped {
            let this = self.clone();
            state.thread = spawn_service("roving-timers", move || this.run()).ok();
            match state.thread {
                Some(_) => _ = THREADS.fetch_add(1, Relaxed),
                None => self.alarm.clear(),
            }
        }
    }

    fn run(&self) {
        ask_for_short_slices();
        loop {
            let busy = fork::put_off();
            self.alarm.clear();
            let state = lock(&self.state);
            if state.is_stopped {
                return;
            }
            let duties = state.duties.clone();
            drop(state);
            let now = Instant::now();
            let next = duties.into_iter().filter_map(|duty| duty.upgrade()?.attend(now)).min();
            drop(busy);
            self.alarm.sleep(next);
        }
    }

    /// For a forked child, which starts a thread of its own when it next needs one.
    pub fn forget_thread(&self) {
        if let Some(parents) = lock(&self.state).thread.take() {
            std::mem::forget(parents);
            THREADS.fetch_sub(1, Relaxed);
            self.alarm.forget_sleeper();
        }
    }

    /// Ends the thread, for good.
    pub fn stop(&self) {
        let mut state = lock(&self.state);
        state.is_stopped = true;
        let Some(thread) = state.thread.take() else { return };
        drop(state);
        THREADS.fetch_sub(1, Relaxed);
        self.alarm.ring_by(Instant::now());
        // A duty does not panic.
        let _ = thread.join();
    }
}

/// A rank often has one CPU. From Linux 6.12, a thread that wakes there runs at once only if its slice is the shorter.
fn ask_for_short_slices() {
    const NANOSECONDS: u64 = 100_000;
    // SAFETY: all zero is a valid `sched_attr`, the kernel is told its size, and only this thread is changed.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0) == 0 {
            attributes.sched_runtime = NANOSECONDS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
