//! Which workers are searching for stealable work, and which are asleep.
//!
//! Stealable work must never sit in a queue while a worker sleeps and none searches. So:
//!
//! - whoever offers work queues it, fences, and *calls* a sleeper if nobody is searching;
//! - a worker that stops searching, to sleep or to run, says so, fences, and looks at the queues once more.
//!
//! Between the two fences, one side sees the other. A called worker counts as searching from the moment of the call,
//! so a burst of spawns makes one system call, and each worker that finds work calls the next.

use roving_pthread::shim::atomic::Ordering::{Relaxed, SeqCst};
use roving_pthread::shim::atomic::{AtomicU64, fence};
use roving_pthread::shim::{Mutex, lock};

const SEARCHING: u64 = 1;
const SLEEPING: u64 = 1 << 32;
/// Beyond so many, spinning workers search without saying so, and so do not all write one cache line.
const ENOUGH_SEARCHING: u64 = 2;
const NOBODY: usize = usize::MAX;

pub(crate) struct Idle {
    /// Both counts. The number sleeping changes only under the lock.
    counts: AtomicU64,
    /// The worker that most recently began to search, while it still does. Only a hint, so loom need not explore it.
    seeker: std::sync::atomic::AtomicUsize,
    sleepers: Mutex<Vec<usize>>,
}

impl Idle {
    /// Every worker but the first counts as asleep until its thread has started, so the first spawns call it too.
    pub fn new(workers: usize) -> Self {
        let mut sleepers = Vec::with_capacity(workers);
        sleepers.extend((1..workers).rev());
        let counts = AtomicU64::new(sleepers.len() as u64 * SLEEPING);
        Self { counts, seeker: NOBODY.into(), sleepers: Mutex::new(sleepers) }
    }

    /// After queueing work or ending a search: whether some worker sleeps and none searches.
    #[inline]
    pub fn needs_call(&self) -> bool {
        // SeqCst: pairs with the fence in `fall_asleep`, and with this one in a worker that has ended its search.
        fence(SeqCst);
        self.is_unattended()
    }

    #[inline]
    fn is_unattended(&self) -> bool {
        let counts = self.counts.load(Relaxed);
        counts != 0 && counts.is_multiple_of(SLEEPING)
    }

    /// Turns a sleeper into a searcher, if there is still the need. The caller must wake it.
    pub fn call(&self) -> Option<usize> {
        let mut sleepers = lock(&self.sleepers);
        let worker = sleepers.pop_if(|_| self.is_unattended())?;
        self.counts.fetch_sub(SLEEPING - SEARCHING, Relaxed);
        self.seeker.store(worker, Relaxed);
        Some(worker)
    }

    /// Whether one more searcher would spare those who offer work nothing.
    #[inline]
    pub fn has_enough_searchers(&self) -> bool {
        self.counts.load(Relaxed) % SLEEPING >= ENOUGH_SEARCHING
    }

    pub fn begin_search(&self, worker: usize) {
        self.counts.fetch_add(SEARCHING, Relaxed);
        self.seeker.store(worker, Relaxed);
    }

    /// The worker must then check [`needs_call`](Self::needs_call), since offers made meanwhile were left to it.
    pub fn end_search(&self, worker: usize) {
        self.forget_seeker(worker);
        self.counts.fetch_sub(SEARCHING, Relaxed);
    }

    /// Lists the worker as asleep. It must look at the queues once more before it really sleeps.
    pub fn fall_asleep(&self, worker: usize, was_searching: bool) {
        self.forget_seeker(worker);
        let mut sleepers = lock(&self.sleepers);
        sleepers.push(worker);
        self.counts.fetch_add(SLEEPING - u64::from(was_searching) * SEARCHING, Relaxed);
        drop(sleepers);
        // SeqCst: pairs with the fence in `needs_call`, and with the one in `Draining::attempt`.
        fence(SeqCst);
    }

    /// Lists the worker as awake. Returns whether it was called, and so is searching.
    pub fn wake_up(&self, worker: usize) -> bool {
        let mut sleepers = lock(&self.sleepers);
        let Some(place) = sleepers.iter().rposition(|&sleeper| sleeper == worker) else { return true };
        sleepers.swap_remove(place);
        self.counts.fetch_sub(SLEEPING, Relaxed);
        false
    }

    /// A worker that is looking for work, or on its way to.
    #[inline]
    pub fn seeker(&self) -> Option<usize> {
        Some(self.seeker.load(Relaxed)).filter(|&worker| worker != NOBODY)
    }

    pub fn forget_seeker(&self, worker: usize) {
        let _ = self.seeker.compare_exchange(worker, NOBODY, Relaxed, Relaxed);
    }
}
