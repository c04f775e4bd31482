//! The list of the process's workers, for those who look at them from outside.

use std::mem::offset_of;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use roving_pthread::lock;
use roving_pthread::shim::MODEL;

use super::Worker;
use crate::chain::{Chain, Chained};
use crate::task::{Ult, clock};

static ROSTER: Mutex<Roster> = Mutex::new(Roster { present: Vec::new(), departed: [0; 5] });

/// For a debugger: the same entries, and where a worker names the units that it runs.
pub(crate) static ENTRIES: Chain<Entry> = Chain::new();
pub(crate) const RUNNING_OFFSET: usize = offset_of!(Worker, current.host.current);
pub(crate) const RUNNER_OFFSET: usize = offset_of!(Worker, switch.runner);
pub(crate) const SCHEDULER_OFFSET: usize = offset_of!(Worker, switch.scheduler);

pub(crate) struct Entry {
    pub worker: NonNull<Worker>,
    pub number: usize,
    pub thread: AtomicI32,
    pub os_stack: usize,
}

pub(crate) struct Roster {
    present: Vec<Chained<Entry>>,
    departed: [usize; 5],
}

// SAFETY: other threads only glance at a listed worker's `Watched` cells, and use its remote, which is shared anyway.
unsafe impl Send for Roster {}

impl Roster {
    pub fn get() -> MutexGuard<'static, Self> {
        lock(&ROSTER)
    }

    pub fn workers(&self) -> impl Iterator<Item = (&Worker, &Entry)> {
        // SAFETY: a worker leaves the roster before it is freed.
        self.present.iter().map(|entry| (unsafe { entry.worker.as_ref() }, &**entry))
    }

    /// For a forked child, whose one worker is the caller's.
    pub fn renew_thread_numbers(&mut self) {
        for entry in &self.present {
            // SAFETY: it takes no argument.
            entry.thread.store(unsafe { libc::gettid() }, Relaxed);
        }
    }

    /// The switches, steals, parks, ended waits and timeouts of every worker that there has been.
    pub fn counts(&self) -> [usize; 5] {
        self.workers().fold(self.departed, |sums, (worker, _)| add_counts(sums, worker))
    }
}

fn add_counts(sums: [usize; 5], worker: &Worker) -> [usize; 5] {
    let current = &worker.current;
    let counts = [&worker.switches, &worker.search.steals, &worker.parks, &current.ended_waits, &current.timeouts];
    std::array::from_fn(|index| sums[index] + counts[index].glance())
}

/// Lists the calling thread's worker, which must [`depart`] before it is freed.
pub(super) fn enrol(worker: NonNull<Worker>, number: usize, os_stack: &Ult) {
    // An execution that loom abandons would leave its workers behind.
    if !MODEL {
        // SAFETY: it takes no argument.
        let thread = unsafe { libc::gettid() }.into();
        Roster::get().present.push(ENTRIES.add(Entry { worker, number, thread, os_stack: os_stack.id() }));
        clock::advance_clock();
    }
}

pub(super) fn depart(worker: &Worker) {
    let mut roster = Roster::get();
    roster.present.retain(|entry| !ptr::eq(entry.worker.as_ptr(), worker));
    roster.departed = add_counts(roster.departed, worker);
}
