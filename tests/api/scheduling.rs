//! Sleeping, idling and fairness.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use roving::sync::{Condvar, Mutex};

use crate::support::process::cpu_time_of;
use crate::support::*;

#[test]
fn many_sleepers_are_never_early_and_use_no_cpu_meanwhile() {
    in_runtime(&["ROVING_WORKERS=2", "ROVING_THREADS=pthread"], || {
        let count = if roving::is_ult() { 10_000 } else { 200 };
        let (started, mutex, never) = (AtomicUsize::new(0), Mutex::new(()), Condvar::new());
        let wait = |on_condvar: bool| {
            let deadline = Instant::now() + Duration::from_secs(1);
            started.fetch_add(1, Relaxed);
            match on_condvar {
                true => assert!(never.wait_until(&mut mutex.lock(), deadline).timed_out()),
                false => roving::sleep_until(deadline),
            }
            assert!(Instant::now() >= deadline);
        };
        roving::scope(|scope| {
            (0..count).for_each(|index| drop(scope.spawn(move || wait(index % 2 == 0))));
            eventually(|| started.load(Relaxed) == count);
            // A loaded machine may push the wake-ups into some of these slices, but spinning would fill them all.
            let quietest = (0..4).map(|_| cpu_time_of(|| roving::sleep(100 * MILLISECOND))).min().unwrap();
            assert!(quietest < 5 * MILLISECOND, "{quietest:?}");
        });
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
