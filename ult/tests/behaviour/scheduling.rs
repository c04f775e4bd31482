//! Who runs when and where.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use roving_sync::{Barrier, Condvar, Mutex};
use roving_ult::{Builder, Config, Scheduler, SpawnError};
use roving_ult::{current_worker, scope, sleep, sleep_until, spawn, spawn_migrating, spawn_on, yield_now};

use crate::on_workers;

#[test]
fn ults_start_in_order_and_take_turns() {
    on_workers(1, |_| {
        let log = Arc::new(Mutex::new(String::new()));
        let ults = ['a', 'b', 'c'].map(|letter| {
            let log = log.clone();
            spawn(move || {
                for _ in 0..2 {
                    log.lock().push(letter);
                    yield_now();
                }
            })
        });
        yield_now();
        ults.into_iter().for_each(|ult| ult.join().unwrap());
        assert_eq!(*log.lock(), "abcabc");
    });
}

#[test]
fn a_started_ult_keeps_its_thread() {
    on_workers(4, |_| {
        let barrier = Barrier::new(32);
        scope(|scope| {
            for _ in 0..32 {
                scope.spawn(|| {
                    let home = current_worker();
                    for _ in 0..50 {
                        barrier.wait();
                        yield_now();
                        assert_eq!(current_worker(), home);
                    }
                });
            }
        });
    });
}

#[test]
fn new_ults_are_stolen_from_a_worker_that_never_yields() {
    on_workers(3, |_| {
        static ARRIVED: AtomicUsize = AtomicUsize::new(0);
        ARRIVED.store(0, Relaxed);
        let meet = || {
            ARRIVED.fetch_add(1, Relaxed);
            while ARRIVED.load(Relaxed) < 3 {
                std::thread::yield_now();
            }
            current_worker().unwrap()
        };
        let others = [spawn(meet), spawn(meet)];
        assert_eq!(meet() + others.into_iter().map(|ult| ult.join().unwrap()).sum::<usize>(), 1 + 2);
    });
}

/// Each ULT blocks its worker until all have started, so none may end up where only a blocked worker can reach it.
#[test]
fn stolen_ults_stay_stealable_until_they_start() {
    on_workers(8, |_| {
        for _ in 0..300 {
            let all_started = std::sync::Barrier::new(8);
            let leaders = scope(|scope| {
                let burst = [(); 8].map(|()| scope.spawn(|| all_started.wait().is_leader()));
                burst.into_iter().filter_map(|ult| ult.join().unwrap().then_some(())).count()
            });
            assert_eq!(leaders, 1);
        }
    });
}

#[test]
fn a_migrating_ult_leaves_a_worker_that_is_hogged() {
    on_workers(2, |_| {
        let wander = || {
            let first = current_worker().unwrap();
            let moved = Arc::new(AtomicBool::new(false));
            let seen = moved.clone();
            let hog = spawn_on(first, move || {
                while !seen.load(Relaxed) {
                    std::thread::yield_now();
                }
            });
            while current_worker() == Some(first) {
                yield_now();
            }
            moved.store(true, Relaxed);
            hog.join().unwrap();
        };
        // SAFETY: it uses no thread-local and holds only `Send` values.
        unsafe { spawn_migrating(wander) }.join().unwrap();
    });
}

#[test]
fn no_kind_of_busy_ult_starves_a_timer() {
    on_workers(1, |_| {
        let busy: [fn(); 3] = [yield_now, || spawn(|| ()).join().unwrap(), || sleep(Duration::ZERO)];
        for step in busy {
            let sleeper = spawn(|| sleep(Duration::from_millis(2)));
            while !sleeper.is_finished() {
                step();
            }
        }
    });
}

/// Turns are counted, and not timed: a machine that stalls lengthens the turns too.
#[test]
fn a_timer_fires_soon_after_quick_turns_have_become_slow_ones() {
    on_workers(1, |_| {
        let (is_slow, slow_turns, stop) = (AtomicBool::new(false), AtomicUsize::new(0), AtomicBool::new(false));
        let mut longest = 0;
        scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    while !stop.load(Relaxed) {
                        if is_slow.load(Relaxed) {
                            std::thread::sleep(Duration::from_millis(2));
                            slow_turns.fetch_add(1, Relaxed);
                        }
                        yield_now();
                    }
                });
            }
            for round in 0..5 {
                is_slow.store(false, Relaxed);
                (0..5000 + 17 * round).for_each(|_| yield_now());
                is_slow.store(true, Relaxed);
                sleep(Duration::from_millis(1));
                longest = longest.max(slow_turns.swap(0, Relaxed));
            }
            stop.store(true, Relaxed);
        });
        assert!(longest < 50, "a wait of half a turn lasted {longest}");
    });
}

#[test]
fn an_endless_chain_of_spawns_does_not_starve_started_ults() {
    fn relay(stop: Arc<AtomicBool>) {
        if !stop.load(Relaxed) {
            spawn(move || relay(stop));
        }
    }
    on_workers(1, |_| {
        let stop = Arc::new(AtomicBool::new(false));
        relay(stop.clone());
        (0..100).for_each(|_| yield_now());
        stop.store(true, Relaxed);
    });
}

#[test]
fn sleepers_wake_in_order_and_never_early() {
    on_workers(1, |_| {
        let (start, order) = (Instant::now(), Mutex::new(Vec::new()));
        scope(|scope| {
            for millis in [30, 10, 20] {
                let (order, deadline) = (&order, start + Duration::from_millis(millis));
                scope.spawn(move || {
                    let in_time = Instant::now() < start + Duration::from_millis(10);
                    sleep_until(deadline);
                    assert!(Instant::now() >= deadline);
                    order.lock().push((in_time, millis));
                });
            }
        });
        // One that started late had nothing to wait for.
        assert!(order.lock().iter().filter(|(in_time, _)| *in_time).is_sorted());
    });
}

#[test]
fn ults_and_an_os_thread_pass_a_turn_round() {
    on_workers(2, |_| {
        let (turn, changed) = (Mutex::new(0), Condvar::new());
        let play = |seat| {
            for _ in 0..500 {
                let mut turn = turn.lock();
                changed.wait_while(&mut turn, |turn| *turn % 4 != seat);
                *turn += 1;
                changed.notify_all();
            }
        };
        std::thread::scope(|threads| {
            threads.spawn(|| play(3));
            scope(|scope| (0..3).for_each(|seat| drop(scope.spawn_on(seat % 2, move || play(seat)))));
        });
        assert_eq!(*turn.lock(), 2000);
    });
}

#[test]
fn shutdown_waits_for_detached_ults_and_then_refuses_more() {
    static FINISHED: AtomicUsize = AtomicUsize::new(0);
    static SPAWNERS: Mutex<Vec<roving_ult::Spawner>> = Mutex::new(Vec::new());
    on_workers(3, |scheduler| {
        SPAWNERS.lock().push(scheduler.spawner());
        for _ in 0..100 {
            spawn(|| {
                sleep(Duration::from_millis(5));
                spawn(|| FINISHED.fetch_add(1, Relaxed));
            });
        }
    });
    let spawners = std::mem::take(&mut *SPAWNERS.lock());
    assert_eq!(FINISHED.load(Relaxed), 100 * spawners.len());
    for spawner in spawners {
        assert!(matches!(Builder::new().spawner(spawner).spawn(|| ()), Err(SpawnError::NoRuntime)));
    }
}

#[test]
fn a_worker_cannot_start_a_second_scheduler() {
    on_workers(1, |_| assert!(Scheduler::start(Config::default()).unwrap_err().to_string().contains("already")));
}
