//! The service threads that run offloaded calls.
//!
//! A blocking call never queues: it goes to an idle thread or to a new one. Such calls may wait for each other, here or
//! through a peer, so any bound on the threads could deadlock. Each few neighbouring workers have a pool of their own for
//! them, so that no lock is common to all. Other threads use the first.
//!
//! Computations share one more pool, which runs as many as there are cores and queues the rest. A computation that has
//! to wait stops counting meanwhile, so that this bound cannot deadlock either.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{array, io, mem};

use roving_pthread::shim::{MODEL, Mutex, MutexGuard, deadline_after, lock, thread};
use roving_pthread::{CachePadded, Parker, Spinner};
use roving_sync::wait::host;

use crate::fork::{self, Uninheritable};
use crate::latch::Latch;
use crate::{ServiceHandle, spawn_service};

pub(crate) const DEFAULT_IDLE: Duration = Duration::from_secs(10);
/// Fewer would leave more threads idle.
const WORKERS_PER_POOL: usize = 8;
const POOL_COUNT: usize = if MODEL { 2 } else { 32 };
/// The index of the pool for computations, which follows those for blocking calls.
const COMPUTE: usize = POOL_COUNT;

roving_pthread::global! {
    static POOLS: LazyLock<[CachePadded<Mutex<Pool>>; POOL_COUNT + 1]> =
        LazyLock::new(|| array::from_fn(|index| CachePadded::new(Mutex::new(Pool::new(index == COMPUTE)))));
}

struct Pool {
    /// By number. A thread that finds itself missing has been dismissed, and somebody is joining it.
    members: BTreeMap<u64, ServiceHandle<()>>,
    /// The latest to finish is used first, since it may still be spinning, and so that the rest can time out.
    idle: Vec<Arc<Member>>,
    /// The last thread to time out. The next one joins it.
    retired: Option<ServiceHandle<()>>,
    hired: u64,
    idle_limit: Duration,
    /// How many jobs may run at once, in the pool for computations.
    cores: Option<usize>,
    /// How many jobs have a thread, and have not stepped aside.
    running: usize,
    /// Oldest first. Whoever lowers `running` looks here.
    queue: VecDeque<Job>,
}

impl Pool {
    fn new(is_bounded: bool) -> Self {
        let (members, idle, queue) = Default::default();
        let cores = is_bounded.then_some(1);
        Self { members, idle, retired: None, hired: 0, idle_limit: DEFAULT_IDLE, cores, running: 0, queue }
    }

    fn has_room(&self) -> bool {
        self.cores.is_none_or(|cores| self.running < cores)
    }

    /// Stops counting one job, and returns the job whose turn that makes it.
    fn make_room(&mut self) -> Option<Job> {
        self.running -= 1;
        if self.has_room() { self.queue.pop_front() } else { None }
    }
}

pub(super) struct Job {
    pub body: Box<dyn FnOnce() + Send>,
    /// Opened once `body` has returned and is gone.
    pub done: Arc<Latch>,
}

struct Member {
    home: &'static Mutex<Pool>,
    number: u64,
    /// Filled under the pool's lock, by whoever takes this member off the idle list. Whoever starts its thread holds
    /// this lock until it is listed, so that it does nothing before.
    job: Mutex<Option<Job>>,
    parker: Parker,
}

/// What a member does after a job.
enum Next {
    Run(Job),
    Idle(Duration),
    Leave,
}

/// Starts `job`. On failure it has been dropped without running.
pub(super) fn submit(job: Job) -> io::Result<()> {
    submit_to(host::worker_number().map_or(0, |worker| worker / WORKERS_PER_POOL % POOL_COUNT), job)
}

/// Like [`submit`], but the job waits for a core.
pub(super) fn submit_computation(job: Job) -> io::Result<()> {
    submit_to(COMPUTE, job)
}

pub(super) fn submit_to(pool: usize, job: Job) -> io::Result<()> {
    roving_pthread::shim::refuse_in_model("offload a call, as `blocking` and `fs` do: use `spawn_service`");
    fork::check()?;
    let home = &POOLS[pool];
    let mut pool = lock(home);
    if !pool.has_room() {
        pool.queue.push_back(job);
        return Ok(());
    }
    // The job's destructor may come back here, so it runs with no lock held.
    start(home, pool, job).map_err(|(error, _job)| error)
}

/// Gives `job` to an idle thread or to a new one. On failure it returns the job.
fn start(home: &'static Mutex<Pool>, mut pool: MutexGuard<'_, Pool>, job: Job) -> Result<(), (io::Error, Job)> {
    if let Some(member) = pool.idle.pop() {
        pool.running += 1;
        *lock(&member.job) = Some(job);
        drop(pool);
        member.parker.unpark();
        return Ok(());
    }
    pool.hired += 1;
    let member = Arc::new(Member { home, number: pool.hired, job: Mutex::new(None), parker: Parker::new() });
    // Starting a thread is slow, and blocking calls must not wait for it. Computations do, so that none queues behind a
    // thread that then fails to start.
    let (name, held) = if pool.cores.is_some() {
        ("roving-compute", Some(pool))
    } else {
        drop(pool);
        ("roving-offload", None)
    };
    let (thread_member, alive) = (member.clone(), Uninheritable::new());
    let mut until_listed = lock(&member.job);
    match spawn_service(name, move || thread_member.serve(alive)) {
        Ok(handle) => {
            let mut pool = held.unwrap_or_else(|| lock(home));
            pool.members.insert(member.number, handle);
            pool.running += 1;
            *until_listed = Some(job);
            Ok(())
        }
        Err(error) => Err((error, job)),
    }
}

/// Lets another computation have the calling one's core while `wait` runs.
pub(super) fn step_aside(wait: &dyn Fn()) {
    let home = &POOLS[COMPUTE];
    let mut pool = lock(home);
    match pool.make_room() {
        Some(job) => {
            if let Err((_, job)) = start(home, pool, job) {
                // It gets the next thread that finishes, which at the latest is this one.
                lock(home).queue.push_front(job);
            }
        }
        None => drop(pool),
    }
    wait();
    // It does not queue for a core, since it may now hold a lock that the running computations want.
    lock(home).running += 1;
}

/// How many threads have no job, in the pools that a small runtime uses.
pub(crate) fn idle_at_least() -> usize {
    [0, COMPUTE].into_iter().map(|pool| lock(&POOLS[pool]).idle.len()).sum()
}

pub(crate) fn configure(idle_limit: Duration, cores: usize) {
    POOLS.iter().for_each(|pool| lock(pool).idle_limit = idle_limit);
    lock(&POOLS[COMPUTE]).cores = Some(cores);
}

/// Waits for every job, those that they start included, and for the threads to end. The pool can be used again.
///
/// A job that calls this does not wait for itself.
pub(crate) fn drain() {
    // A job may start another in a pool that has been visited, so the last round must find all of them empty.
    while POOLS.iter().any(|pool| dismiss(pool)) {}
}

/// Ends the threads that a pool has now, but for the caller, and returns whether there were any.
fn dismiss(pool: &Mutex<Pool>) -> bool {
    let caller = thread::current().id();
    let mut pool = lock(pool);
    let retired = pool.retired.take();
    let (own, others) =
        mem::take(&mut pool.members).into_iter().partition(|(_, member)| member.thread().id() == caller);
    pool.members = own;
    let threads: Vec<_> = BTreeMap::into_values(others).chain(retired).collect();
    let idle = mem::take(&mut pool.idle);
    drop(pool);
    idle.iter().for_each(|member| member.parker.unpark());
    let had_any = !threads.is_empty();
    threads.into_iter().for_each(|thread| _ = thread.join());
    had_any
}

impl Member {
    fn serve(self: Arc<Self>, _alive: Uninheritable) {
        let spinner = Spinner::default();
        let mut next = lock(&self.job).take();
        while let Some(Job { body, done }) = next {
            // A body catches its closure's panic, but the destructor of an abandoned result or a waker can panic too.
            let _ = panic::catch_unwind(AssertUnwindSafe(body));
            // Go idle first, so that a caller's next job finds this thread and does not start another.
            let step = self.finish_job();
            let _ = panic::catch_unwind(AssertUnwindSafe(|| done.open()));
            next = match step {
                Next::Run(job) => Some(job),
                Next::Idle(limit) => self.await_job(&spinner, limit),
                Next::Leave => None,
            };
        }
    }

    /// A member that has been dismissed still empties the queue.
    fn finish_job(self: &Arc<Self>) -> Next {
        let mut pool = lock(self.home);
        if let Some(job) = pool.make_room() {
            pool.running += 1;
            Next::Run(job)
        } else if pool.members.contains_key(&self.number) {
            pool.idle.push(self.clone());
            Next::Idle(pool.idle_limit)
        } else {
            Next::Leave
        }
    }

    fn await_job(&self, spinner: &Spinner, idle_limit: Duration) -> Option<Job> {
        let deadline = deadline_after(idle_limit);
        loop {
            let woken = self.parker.spin_then_park(spinner, deadline);
            if let Some(job) = lock(&self.job).take() {
                return Some(job);
            }
            let mut pool = lock(self.home);
            match pool.idle.iter().position(|member| member.number == self.number) {
                // Dismissed, unless a job came just now.
                None => return lock(&self.job).take(),
                // The wake-up was for a job that had already been taken.
                Some(_) if woken => {}
                Some(index) => {
                    pool.idle.remove(index);
                    let own = pool.members.remove(&self.number);
                    let previous = mem::replace(&mut pool.retired, own);
                    drop(pool);
                    previous.into_iter().for_each(|thread| _ = thread.join());
                    return None;
                }
            }
        }
    }
}
