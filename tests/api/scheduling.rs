//! Sleeping, idling and fairness.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use roving::sync::{Condvar, Mutex};
use roving::{JoinHandle, Runtime};

use crate::support::process::cpu_time_of;
use crate::support::*;

/// Starts a crowd that sleeps, or waits on a condvar, for `time`. It returns once all have begun.
fn start_sleepers(time: Duration) -> Vec<JoinHandle<()>> {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    static MUTEX: Mutex<()> = Mutex::new(());
    static SILENT: Condvar = Condvar::new();
    let wait = move |on_condvar: bool| {
        let deadline = Instant::now() + time;
        STARTED.fetch_add(1, Relaxed);
        match on_condvar {
            true => assert!(SILENT.wait_until(&mut MUTEX.lock(), deadline).timed_out()),
            false => roving::sleep_until(deadline),
        }
        assert!(Instant::now() >= deadline);
    };
    let count = if roving::is_ult() { 10_000 } else { 200 };
    let sleepers = (0..count).map(|index| roving::spawn(move || wait(index % 2 == 0))).collect();
    eventually(|| STARTED.load(Relaxed) == count);
    sleepers
}

const BOTH_BACKENDS: &[&str] = &["ROVING_WORKERS=2", "ROVING_THREADS=pthread"];

#[test]
fn many_sleepers_are_never_early() {
    in_runtime(BOTH_BACKENDS, || {
        start_sleepers(Duration::from_secs(1)).into_iter().for_each(|sleeper| sleeper.join().unwrap());
    });
}

#[test]
fn many_sleepers_use_no_cpu() {
    isolated(BOTH_BACKENDS, || {
        // A shutdown would wait for them.
        std::mem::forget(Runtime::new().unwrap());
        start_sleepers(NEVER);
        // The last of them may still be on their way to sleep, but spinning would fill every slice.
        let is_quiet = |_| cpu_time_of(|| roving::sleep(100 * MILLISECOND)) < MILLISECOND;
        assert!((0..100).any(is_quiet));
    });
}

#[test]
fn workers_sleep_through_serial_phases_and_all_join_each_burst() {
    in_runtime(&["ROVING_WORKERS=2", "ROVING_WORKERS=16"], || {
        let workers = roving::Settings::from_env().unwrap().workers.value;
        for _ in 0..4 {
            // Each blocks its OS thread, so the burst ends only if every worker wakes and takes one.
            let all_running = std::sync::Barrier::new(workers);
            let meet = || (all_running.wait(), roving::current_worker()).1;
            let used: BTreeSet<_> = roving::scope(|scope| {
                let burst: Vec<_> = (0..workers).map(|_| scope.spawn(meet)).collect();
                burst.into_iter().map(|handle| handle.join().unwrap()).collect()
            });
            assert_eq!(used.len(), workers);
            let idle = cpu_time_of(|| thread::sleep(100 * MILLISECOND));
            assert!(idle < 20 * MILLISECOND, "{idle:?}");
        }
    });
}

#[test]
fn a_poller_does_not_starve_what_a_foreign_thread_spawns() {
    in_runtime(ONE_WORKER, || {
        static POLLS: AtomicUsize = AtomicUsize::new(0);
        static DONE: AtomicBool = AtomicBool::new(false);
        let poller = roving::spawn_local(|| {
            while !DONE.load(Relaxed) {
                POLLS.fetch_add(1, Relaxed);
                roving::yield_now();
            }
        });
        let foreign = thread::spawn(|| {
            let polls = || POLLS.load(Relaxed);
            let delays = [roving::spawn, |polls| roving::spawn_on(0, polls)].map(|spawn: fn(_) -> _| {
                let (newcomer, spawned_at) = (spawn(polls), polls());
                newcomer.join().unwrap().saturating_sub(spawned_at)
            });
            DONE.store(true, Relaxed);
            delays
        });
        poller.join().unwrap();
        let delays = foreign.join().unwrap();
        assert!(delays.iter().all(|&polls| polls < 1000), "{delays:?}");
    });
}
