//! The process's workers, and their counts.

use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::time::Instant;

use roving_pthread::shim::MODEL;
use roving_pthread::{Watched, lock};

use crate::stack::class;
use crate::task::Ult;
use crate::worker::life::Worker;

static ROLL: Mutex<Roll> = Mutex::new(Roll { present: Vec::new(), departed: [0; 4] });

/// What a worker counts about itself.
#[derive(Default)]
pub(crate) struct Vitals {
    pub switches: Watched<usize>,
    pub parks: Watched<usize>,
    pub ended_waits: Watched<usize>,
    pub steals: Watched<usize>,
    /// Rounds of chores. With the budget, this moves at every pick, even one that switches nothing.
    pub maintenances: Watched<usize>,
}

impl Worker {
    fn add_counts_to(&self, sums: &mut [usize; 4]) {
        let Vitals { switches, steals, parks, ended_waits, .. } = &self.vitals;
        let counts = [switches.glance(), steals.glance(), parks.glance(), ended_waits.glance()];
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }
}

struct Entry {
    worker: NonNull<Worker>,
    thread: libc::pid_t,
    os_stack: usize,
}

struct Roll {
    present: Vec<Entry>,
    departed: [usize; 4],
}

// SAFETY: other threads only glance at a listed worker's `Watched` cells, and use its remote, which is shared anyway.
unsafe impl Send for Roll {}

impl Roll {
    fn workers(&self) -> impl Iterator<Item = (&Worker, &Entry)> {
        // SAFETY: a worker leaves the roll before it is freed.
        self.present.iter().map(|entry| (unsafe { entry.worker.as_ref() }, entry))
    }
}

/// Lists the calling thread's worker, which must [`depart`] before it is freed.
pub(crate) fn enrol(worker: NonNull<Worker>, os_stack: &Ult) {
    // An execution that loom abandons would leave its workers behind.
    if !MODEL {
        // SAFETY: it takes no argument.
        lock(&ROLL).present.push(Entry { worker, thread: unsafe { libc::gettid() }, os_stack: os_stack.id() });
        super::advance_clock();
    }
}

pub(crate) fn depart(worker: &Worker) {
    let mut roll = lock(&ROLL);
    roll.present.retain(|entry| !ptr::eq(entry.worker.as_ptr(), worker));
    worker.add_counts_to(&mut roll.departed);
}

/// One worker at one moment.
#[derive(Clone, Copy, Debug)]
pub struct WorkerView {
    /// Its number.
    pub number: usize,
    /// The kernel's number for its thread.
    pub thread: libc::pid_t,
    /// The [`id`](Ult::id) of the unit that has its CPU.
    pub running: usize,
    /// That of the unit which is running that one.
    pub runner: usize,
    /// That of its own scheduler, which runs when it is idle.
    pub scheduler: usize,
    /// That of the unit on its thread's own stack, which on worker 0 is the primary ULT.
    pub os_stack: usize,
    /// Changes whenever it is given the chance to run another ULT.
    pub pulse: [usize; 3],
    /// Whether a deadline has passed that it has yet to notice.
    pub is_late: bool,
}

/// Every worker of the process, by number.
pub fn workers() -> Vec<WorkerView> {
    let now = Instant::now();
    let view = |(worker, entry): (&Worker, &Entry)| {
        let (runner, scheduler) = worker.glance_at_runners();
        WorkerView {
            number: worker.remote().number,
            thread: entry.thread,
            running: worker.host.current.glance().addr(),
            runner,
            scheduler,
            os_stack: entry.os_stack,
            pulse: [
                worker.vitals.switches.glance(),
                worker.vitals.maintenances.glance(),
                worker.remote().budget.left() as usize,
            ],
            is_late: worker.remote().timers.earliest().is_some_and(|deadline| deadline < now),
        }
    };
    let mut views: Vec<_> = lock(&ROLL).workers().map(view).collect();
    views.sort_by_key(|view| view.number);
    views
}

/// Whether `ult` has a worker's CPU at this instant.
pub(super) fn is_running(ult: &Ult) -> bool {
    lock(&ROLL).workers().any(|(worker, _)| worker.host.current.glance().addr() == ult.id())
}

/// Whether `ult` is the scheduler of the caller's own worker.
pub fn is_idle_unit(ult: &Ult) -> bool {
    Worker::current().is_some_and(|worker| worker.glance_at_runners().1 == ult.id())
}

/// Counts over every worker that the process has had.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    /// Switches from one stack to another.
    pub switches: usize,
    /// Times that a worker took ULTs from another.
    pub steals: usize,
    /// Times that a ULT had to stop until it was woken.
    pub parks: usize,
    /// Waits that have ended, apart from those of idle schedulers.
    pub ended_waits: usize,
    /// The address space that is now mapped for stacks.
    pub stack_bytes: usize,
}

/// The counts at this moment.
pub fn totals() -> Totals {
    let roll = lock(&ROLL);
    let mut sums = roll.departed;
    roll.workers().for_each(|(worker, _)| worker.add_counts_to(&mut sums));
    let [switches, steals, parks, ended_waits] = sums;
    Totals { switches, steals, parks, ended_waits, stack_bytes: class::mapped_bytes() }
}
