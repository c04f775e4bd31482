//! The process's workers, and their counts.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::stack::class;
use crate::task::Ult;
use crate::task::observe::{self, Audience, Observer};
use crate::worker::Worker;
use crate::worker::roster::{Entry, Roster};

/// Sets or removes an observer. One that is removed may still be called for events already under way.
///
/// On other workers, ULTs that only take turns may go unseen until the next round of maintenance.
pub fn set_observer(audience: Audience, observer: Option<Observer>) {
    observe::set(audience, observer);
    for (worker, _) in Roster::get().workers() {
        worker.remote().budget.empty();
    }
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
            number: entry.number,
            thread: entry.thread.load(Relaxed),
            running: worker.current.host.current.glance().addr(),
            runner,
            scheduler,
            os_stack: entry.os_stack,
            pulse: [
                worker.switches.glance(),
                worker.maintenance.rounds.glance(),
                worker.remote().budget.left() as usize,
            ],
            is_late: worker.remote().timers.earliest().is_some_and(|deadline| deadline < now),
        }
    };
    let mut views: Vec<_> = Roster::get().workers().map(view).collect();
    views.sort_by_key(|view| view.number);
    views
}

/// Whether `ult` is the scheduler of the caller's own worker.
pub fn is_idle_unit(ult: &Ult) -> bool {
    Worker::current().is_some_and(|worker| worker.glance_at_runners().1 == ult.id())
}

/// Counts an ended wait on the caller's worker, and returns whether it has one.
pub fn count_progress() -> bool {
    let Some(worker) = Worker::current() else { return false };
    worker.current.count_wait(false);
    true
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
    /// Waits that have ended, apart from those of idle schedulers, and the timeouts.
    pub ended_waits: usize,
    /// Sleeps, and other waits that have only met their deadlines.
    pub timeouts: usize,
    /// The address space that is now mapped for stacks.
    pub stack_bytes: usize,
}

/// The counts at this moment.
pub fn totals() -> Totals {
    let [switches, steals, parks, ended_waits, timeouts] = Roster::get().counts();
    Totals { switches, steals, parks, ended_waits, timeouts, stack_bytes: class::mapped_bytes() }
}
