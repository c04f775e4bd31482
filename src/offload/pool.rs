//! The service threads that run offloaded calls.
//!
//! A job never queues: it goes to an idle thread or to a new one. Jobs may wait for each other, here or through a peer,
//! so any bound on the threads could deadlock.
//!
//! Each few neighbouring workers have a pool of their own, so that no lock is common to all. Other threads use the first.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{array, io, mem};

use roving_pthread::shim::{MODEL, Mutex, deadline_after, lock, thread};
use roving_pthread::{CachePadded, Parker, Spinner};
use roving_sync::wait::host;

use crate::fork::{self, Uninheritable};
use crate::latch::Latch;
use crate::{ServiceHandle, spawn_service};

pub(crate) const DEFAULT_IDLE: Duration = Duration::from_secs(10);
/// Fewer would leave more threads idle.
const WORKERS_PER_POOL: usize = 8;
const POOL_COUNT: usize = if MODEL { 2 } else { 32 };

roving_pthread::global! {
    static POOLS: LazyLock<[CachePadded<Mutex<Pool>>; POOL_COUNT]> =
        LazyLock::new(|| array::from_fn(|_| CachePadded::new(Mutex::new(Pool::new()))));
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
}

impl Pool {
    fn new() -> Self {
        let (members, idle) = Default::default();
        Self { members, idle, retired: None, hired: 0, idle_limit: DEFAULT_IDLE }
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

/// Starts `job`. On failure it has been dropped without running.
pub(super) fn submit(job: Job) -> io::Result<()> {
    submit_to(host::worker_number().map_or(0, |worker| worker / WORKERS_PER_POOL % POOL_COUNT), job)
}

pub(super) fn submit_to(pool: usize, job: Job) -> io::Result<()> {
    roving_pthread::shim::refuse_in_model("offload a call, as `blocking` and `fs` do: use `spawn_service`");
    fork::check()?;
    let home = &POOLS[pool];
    let mut pool = lock(home);
    if let Some(member) = pool.idle.pop() {
        *lock(&member.job) = Some(job);
        drop(pool);
        member.parker.unpark();
        return Ok(());
    }
    pool.hired += 1;
    let member = Arc::new(Member { home, number: pool.hired, job: Mutex::new(Some(job)), parker: Parker::new() });
    // Starting a thread is slow, and other callers must not wait for it.
    drop(pool);
    let (thread_member, alive) = (member.clone(), Uninheritable::new());
    let _until_listed = lock(&member.job);
    // The job of a thread that never started is dropped last, with `member`, and its destructor may come back here.
    let handle = spawn_service("roving-offload", move || thread_member.serve(alive))?;
    lock(home).members.insert(member.number, handle);
    Ok(())
}

/// How many threads of the first pool have no job.
pub(crate) fn idle_in_first() -> usize {
    lock(&POOLS[0]).idle.len()
}

pub(crate) fn set_idle_limit(limit: Duration) {
    POOLS.iter().for_each(|pool| lock(pool).idle_limit = limit);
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
            let idle_limit = self.go_idle();
            let _ = panic::catch_unwind(AssertUnwindSafe(|| done.open()));
            next = idle_limit.and_then(|limit| self.await_job(&spinner, limit));
        }
    }

    /// Returns how long to stay, or `None` if dismissed.
    fn go_idle(self: &Arc<Self>) -> Option<Duration> {
        let mut pool = lock(self.home);
        pool.members.contains_key(&self.number).then(|| {
            pool.idle.push(self.clone());
            pool.idle_limit
        })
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
