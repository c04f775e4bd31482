//! ULTs and service threads in `roving::model`, and what a model refuses.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use roving::sync::{Condvar, Event, Mutex};
use roving::{is_thread_main, scope, spawn, spawn_local, spawn_on, spawn_service, yield_now};
use roving_loom_downstream::{Unguarded, fails, finds, outcomes, with_runtime};

#[test]
fn an_update_is_lost_between_two_ults() {
    finds(with_runtime, "lost update", |is_faulty| {
        let total = Mutex::new(0);
        let add = || {
            if is_faulty {
                let seen = *total.lock();
                *total.lock() = seen + 1;
            } else {
                *total.lock() += 1;
            }
        };
        scope(|scope| drop([scope.spawn(add), scope.spawn(add)]));
        assert_eq!(total.into_inner(), 2, "lost update");
    });
}

#[test]
fn an_update_is_lost_across_a_yield_on_one_worker() {
    finds(with_runtime, "lost update", |is_faulty| {
        let total = std::rc::Rc::new(Cell::new(0));
        let adders = [total.clone(), total.clone()].map(|total| {
            spawn_local(move || {
                let seen = total.get();
                if is_faulty {
                    yield_now();
                }
                total.set(seen + 1);
            })
        });
        adders.into_iter().for_each(|adder| adder.join().unwrap());
        assert_eq!(total.get(), 2, "lost update");
    });
}

#[test]
fn ults_that_take_mutexes_in_two_orders_deadlock() {
    finds(with_runtime, "deadlock", |is_faulty| {
        let pair = [Mutex::new(()), Mutex::new(())];
        let take = |first: usize| drop((pair[first].lock(), pair[1 - first].lock()));
        scope(|scope| {
            scope.spawn(|| take(0));
            take(usize::from(is_faulty));
        });
    });
}

#[test]
fn a_service_threads_wake_up_is_lost() {
    finds(with_runtime, "deadlock", |is_faulty| {
        let shared = Arc::new((Mutex::new(false), Condvar::new()));
        let lent = shared.clone();
        let notify = move || {
            *lent.0.lock() = true;
            lent.1.notify_one();
        };
        let service = spawn_service("notifier", notify).unwrap();
        let mut ready = shared.0.lock();
        if is_faulty || !*ready {
            shared.1.wait(&mut ready);
        }
        drop(ready);
        service.join().unwrap();
    });
}

#[test]
fn a_detached_ult_that_never_ends_is_a_deadlock() {
    fails(with_runtime, "deadlock", || drop(spawn(|| Event::new().wait())));
}

#[test]
fn a_ult_that_deadlocks_in_one_of_looms_own_calls_fails_the_model() {
    fails(with_runtime, "deadlock", || drop(spawn_on(1, loom::thread::park)));
}

#[test]
fn a_race_is_found_in_ults_that_nobody_joins() {
    finds(with_runtime, "Causality violation", |is_faulty| {
        let shared = Arc::new((Mutex::new(()), Unguarded::default()));
        for shared in [shared.clone(), shared] {
            spawn(move || {
                let _held = (!is_faulty).then(|| shared.0.lock());
                shared.1.increment();
            });
        }
    });
}

#[test]
fn a_ult_fails_while_its_scope_is_inside_one_of_looms_own_calls() {
    finds(with_runtime, "came early", |is_faulty| {
        let (flags, held) = (loom::sync::Arc::new([(); 2].map(|()| AtomicBool::new(false))), Mutex::new(()));
        scope(|scope| {
            let _held = held.lock();
            scope.spawn(|| assert!(!flags[1].load(Acquire) || flags[0].load(Relaxed), "came early"));
            for index in if is_faulty { [1, 0] } else { [0, 1] } {
                // Release: pairs with the acquire above.
                flags[index].store(true, Release);
            }
        });
    });
}

#[test]
fn a_scope_that_panics_fails_the_model_though_its_ult_never_ends() {
    fails(with_runtime, "planted", || {
        let never = Event::new();
        scope(|scope| {
            scope.spawn(|| never.wait());
            panic!("planted");
        });
    });
}

#[test]
fn a_ult_may_spin_on_a_flag_and_a_relaxed_flag_orders_nothing() {
    finds(with_runtime, "Causality violation", |is_faulty| {
        let shared = Arc::new((AtomicBool::new(false), Unguarded::default()));
        let lent = shared.clone();
        spawn_on(1, move || {
            lent.1.increment();
            // Release: pairs with the acquire below.
            lent.0.store(true, if is_faulty { Relaxed } else { Release });
        });
        // Acquire: pairs with the release above.
        while !shared.0.load(Acquire) {
            yield_now();
        }
        shared.1.increment();
    });
}

#[test]
fn a_ult_may_spin_until_a_neighbour_has_slept() {
    roving::model(|| {
        let sleeper = spawn_local(|| roving::sleep(Duration::from_secs(3600)));
        yield_now();
        while !sleeper.is_finished() {
            yield_now();
        }
    });
}

#[test]
fn a_panic_fails_the_model_from_any_thread() {
    fails(with_runtime, "planted", || panic!("planted"));
    fails(with_runtime, "planted", || _ = spawn_local(|| panic!("planted")).join());
    fails(with_runtime, "planted", || _ = spawn_on(1, || panic!("planted")));
    fails(with_runtime, "planted", || _ = spawn_service("faulty", || panic!("planted")).unwrap().join());
}

#[test]
fn a_ult_runs_on_the_main_thread_or_the_other_and_a_service_thread_on_neither() {
    let whereabouts = || (roving::current_worker(), is_thread_main());
    assert_eq!(outcomes(with_runtime, whereabouts), [(Some(0), true)]);
    let of_ult = outcomes(with_runtime, move || spawn(whereabouts).join().unwrap());
    assert_eq!(of_ult, [(Some(0), true), (Some(1), false)]);
    let of_service = outcomes(with_runtime, move || spawn_service("asker", whereabouts).unwrap().join().unwrap());
    assert_eq!(of_service, [(None, false)]);
}

#[test]
fn a_service_thread_spawns_ults_and_has_its_own_locals() {
    roving::ult_local!(static DEPTH: Cell<u32> = Cell::new(0));

    roving::model(|| {
        let body = || {
            assert_eq!((DEPTH.with(|depth| depth.replace(1)), roving::current_name()), (0, Some("spawner".into())));
            spawn_on(0, || assert!(roving::is_ult()));
        };
        spawn_service("spawner", body).unwrap().join().unwrap();
    });
}

#[test]
fn a_future_shares_a_mutex_with_a_ult() {
    roving::model(|| {
        let total = Mutex::new(0);
        scope(|scope| {
            scope.spawn(|| *total.lock() += 1);
            roving::block_on(async { *total.lock_async().await += 1 });
        });
        assert_eq!(total.into_inner(), 2);
    });
}

#[test]
fn what_loom_cannot_follow_is_refused_with_the_cause() {
    fails(with_runtime, "cannot start a `Runtime`", || drop(roving::Runtime::new()));
    fails(with_runtime, "cannot offload", || roving::blocking(|| ()));
    fails(with_runtime, "cannot wait for I/O", || drop(roving::net::TcpListener::bind("127.0.0.1:0")));
}
