//! Workers, and how ULTs get to them. docs/scheduler.md follows a ULT through all of it.
//!
//! A [`Worker`] is private to its OS thread, and is made of parts that know nothing of it:
//!
//! | Part | What it owns |
//! |---|---|
//! | `remote` | What other threads see of one worker: its inbox, budget, timers and counts |
//! | `shared`, `idle` | What the workers of one runtime share, and which of them sleep |
//! | `run_queue`, `spread` | The worker's runnable ULTs, and their order |
//! | `search` | Stealing, spinning and sleeping |
//! | `budget`, `deadlines` | When maintenance is due, and when the next timer is |
//! | `belongings` | What each ULT has for itself: `errno`, C++ exceptions and floating-point modes |
//!
//! The other files are what a worker does with its parts:
//!
//! | File | Its job |
//! |---|---|
//! | `switch`, `residence` | Suspending and resuming; a ULT's first stack, its moves and its end |
//! | `park`, `waker` | Waiting and waking, for `roving-sync` |
//! | `inline`, `helping`, `join` | A joiner that runs its target, and shares the worker meanwhile; one that waits |
//! | `life`, `extra`, `scheduler` | The worker's loop, and starting and ending workers and runtimes |
//! | `openmp` | Keeping a ULT on its thread inside a parallel region |
//! | `thread_end` | Refusing to let worker 0's thread end under its ULTs |
#![allow(unsafe_code)]

mod belongings;
mod budget;
mod deadlines;
pub(crate) mod extra;
mod helping;
mod idle;
mod inline;
pub(crate) mod join;
mod life;
mod openmp;
mod overflow;
mod park;
mod queues;
pub(crate) mod remote;
mod residence;
mod residents;
pub(crate) mod roster;
mod run_queue;
pub(crate) mod scheduler;
mod search;
pub(crate) mod shared;
mod spread;
pub(crate) mod switch;
mod thread_end;
mod waker;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use roving_pthread::shim::{self, MODEL};
use roving_pthread::{Errno, Spinner, Watched, likely, likely_some};
use roving_sync::wait::host::Host;

use crate::stack::cache::StackCache;
use crate::stack::faults::SignalStack;
use crate::task::clock::advance_clock;
use crate::task::current::Current;
use crate::task::placement::{Why, WorkerId};
use crate::task::{Placement, Runnable, Ult};
use belongings::Belongings;
use budget::Maintenance;
use deadlines::Deadlines;
use remote::Remote;
use run_queue::RunQueue;
use search::Search;
use shared::Shared;

/// With so many ULTs on one worker, even shallow stacks outgrow its cache and its TLB.
const CROWD: isize = 2048;

/// An OS thread that runs ULTs. Only that thread touches this.
///
/// A ULT may resume on another worker, so no reference to one is used after a suspension.
#[repr(C)]
pub struct Worker {
    /// First, so that the thread's host pointer is also the pointer to its worker.
    pub(crate) current: Current,
    switch: switch::Switcher,
    pub(crate) belongings: Belongings,
    pub(crate) queue: RunQueue,
    /// Whether it had a [`CROWD`] at its last maintenance.
    is_crowded: Cell<bool>,
    pub(crate) switches: Watched<usize>,
    pub(crate) parks: Watched<usize>,
    pub(crate) maintenance: Maintenance,
    deadlines: Deadlines,
    pub(crate) search: Search,
    helping: helping::Helping,
    pub(crate) stacks: StackCache,
    _signal_stack: SignalStack,
}

impl Worker {
    /// The calling thread's worker. The reference must not be used after a suspension.
    #[inline(always)]
    pub(crate) fn current<'a>() -> Option<&'a Worker> {
        // SAFETY: the only hosts are workers, and a worker is installed only while it is alive.
        unsafe { Host::installed().cast::<Worker>().as_ref() }
    }

    /// The calling thread's worker, if the caller is a ULT that may suspend.
    #[inline(always)]
    pub(crate) fn suspendable<'a>() -> Option<&'a Worker> {
        likely_some(Self::current()).filter(|worker| likely(worker.current.host.may_suspend()))
    }

    /// The running ULT.
    #[inline(always)]
    pub fn running(&self) -> &Ult {
        self.current.running()
    }

    #[inline(always)]
    pub(crate) fn remote(&self) -> &Remote {
        &self.queue.remote
    }

    #[inline(always)]
    pub(crate) fn id(&self) -> WorkerId {
        self.remote().id()
    }

    #[inline(always)]
    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.queue.shared
    }

    /// Counts a pick. If it returns `false` the budget has run out, and the caller must [`collect`](Self::collect).
    ///
    /// The budget is empty whenever anybody observes ULTs, so a caller that gets `true` may leave out its events.
    #[inline(always)]
    pub fn spend(&self) -> bool {
        self.remote().budget.spend()
    }

    /// Counts a pick, does the maintenance that is due, and brings in what other threads have woken. Returns whether the
    /// worker may have ULTs of its own to run, in which case a scheduler that keeps it busy should yield.
    #[inline(always)]
    pub fn collect(&self) -> bool {
        if !self.spend() {
            self.maintain();
        }
        self.queue.take_mail();
        !self.queue.is_empty()
    }

    /// What a worker that is never idle must still do: fire timers, and take work from those who cannot run it.
    #[cold]
    fn maintain(&self) {
        let now = self.maintenance.begin(&self.remote().budget);
        // The models are of the idle path, which does all this too.
        if !MODEL {
            advance_clock();
            self.is_crowded.set(self.remote().tally.residents.count() >= CROWD);
            Errno::kept_during(|| {
                self.deadlines.fire_if_due(now);
                self.search.steal_while_busy(&self.queue);
            });
        }
    }

    /// Whether it has so many ULTs that a queue should [prefetch](Ult::prefetch) its front after each pick.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.is_crowded.get()
    }

    /// What has been learnt of whether this thread should spin before it sleeps.
    pub fn spinner(&self) -> &Spinner {
        &self.search.spinner
    }

    /// Fires the timers that are due, and returns when the next one is.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.fire(shim::now)
    }
}

/// The runtime of the calling worker, or else the published one.
pub(crate) fn nearest_runtime() -> Option<Arc<Shared>> {
    Worker::current().map(|worker| worker.shared().clone()).or_else(|| shared::PUBLISHED.get())
}

impl Runnable {
    /// Queues the ULT wherever its placement says. Any thread may call this, with no lock held.
    #[inline]
    pub fn schedule(self, why: Why) {
        match (self.placement.get(), Worker::current()) {
            (Placement::On(home), Some(worker)) if home == worker.id() => worker.queue.ready.push(self),
            (Placement::Pool(pool), _) => (pool.push)(self, why),
            _ => self.send(),
        }
    }

    #[inline(never)]
    fn send(self) {
        // SAFETY: a worker outlives the ULTs that are pinned to it or that its runtime counts.
        unsafe {
            if let Placement::On(home) = self.placement.get() {
                return Remote::send(home, self);
            }
            let last = self.resident_on.get().expect("a ULT that is not pinned is scheduled only once it has run");
            match Worker::current() {
                Some(worker) if worker.queue.is_member && worker.shared().has_member(Remote::of(last)) => {
                    worker.queue.offer(self)
                }
                _ => Remote::send(last, self),
            }
        }
    }
}
