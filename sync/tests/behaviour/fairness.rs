//! No blocking waiter starves.
//!
//! The bargers share one worker and yield only while they hold the lock, so a waiter there never finds it free by luck.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use roving_sync::{Mutex, RwLock, Semaphore};
use roving_ult::{spawn_local, yield_now};

use roving_test_support::cast::{Kind, on_one_worker, share};

/// Keeps `bargers` ULTs taking the lock until each of several waiters has had it. Starvation shows as a hang.
fn assert_no_starvation<G: 'static>(
    bargers: usize,
    barge: impl Fn() -> G + Copy + Send + 'static,
    wait: impl Fn() + Copy + Send + 'static,
) {
    on_one_worker(move || {
        let served = share(AtomicBool::new(false));
        let barger = move || {
            while !served.load(Relaxed) {
                let _held = barge();
                yield_now();
            }
        };
        let bargers: Vec<_> = (0..bargers).map(|_| spawn_local(barger)).collect();
        yield_now();
        let thread = Kind::Thread.spawn(async move { wait() });
        let thread = std::thread::spawn(|| thread.join());
        let ults: Vec<_> = (0..8).map(|_| spawn_local(wait)).collect();
        ults.into_iter().for_each(|ult| ult.join().unwrap());
        while !thread.is_finished() {
            yield_now();
        }
        served.store(true, Relaxed);
        thread.join().unwrap();
        bargers.into_iter().for_each(|barger| barger.join().unwrap());
    });
}

#[test]
fn no_waiter_starves_behind_a_barging_mutex() {
    for bargers in [1, 4] {
        let mutex = share(Mutex::new(()));
        assert_no_starvation(bargers, || mutex.lock(), || drop(mutex.lock()));
    }
}

#[test]
fn a_writer_does_not_starve_behind_overlapping_readers() {
    let lock = share(RwLock::new(()));
    assert_no_starvation(3, || lock.read(), || drop(lock.write()));
}

#[test]
fn neither_a_reader_nor_a_writer_starves_behind_writers() {
    let lock = share(RwLock::new(()));
    assert_no_starvation(2, || lock.write(), || drop(lock.read()));
    assert_no_starvation(2, || lock.write(), || drop(lock.write()));
}

#[test]
fn a_large_request_does_not_starve_behind_small_ones() {
    let semaphore = share(Semaphore::new(4));
    assert_no_starvation(3, || semaphore.acquire(), || drop(semaphore.acquire_many(4)));
}
