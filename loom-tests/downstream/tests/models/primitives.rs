//! Each type of `roving::sync`, in a plain `loom::model`.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use roving::sync::{
    Barrier, Condvar, Event, Failures, Mutex, Progress, ReentrantMutex, RwLock, Semaphore, WaitSync, channel,
};
use roving_loom_downstream::{Unguarded, bounded, finds, outcomes, plain};

use crate::{race, twice};

const RACE: &str = "Causality violation";

#[test]
fn an_update_is_lost_between_two_holds_of_a_mutex() {
    finds(plain, "lost update", |is_faulty| {
        let total = twice(Mutex::new(0), move |total| {
            if is_faulty {
                let seen = *total.lock();
                *total.lock() = seen + 1;
            } else {
                *total.lock() += 1;
            }
        });
        assert_eq!(*total.lock(), 2, "lost update");
    });
}

#[test]
fn an_update_is_lost_between_two_holds_of_a_reentrant_mutex() {
    finds(plain, "lost update", |is_faulty| {
        let total = twice(ReentrantMutex::new(Cell::new(0)), move |total| {
            let _outer = (!is_faulty).then(|| total.lock());
            let seen = total.lock().get();
            total.lock().set(seen + 1);
        });
        assert_eq!(total.lock().get(), 2, "lost update");
    });
}

#[test]
fn mutexes_that_are_taken_in_two_orders_deadlock() {
    finds(plain, "deadlock", |is_faulty| {
        let take = |first: usize| move |pair: &[Mutex<()>; 2]| drop((pair[first].lock(), pair[1 - first].lock()));
        race(Default::default(), take(0), take(usize::from(is_faulty)));
    });
}

#[test]
fn joining_a_thread_that_needs_a_held_mutex_deadlocks() {
    finds(plain, "deadlock", |is_faulty| {
        let mutex = Arc::new(Mutex::new(()));
        let lent = mutex.clone();
        let thread = loom::thread::spawn(move || drop(lent.lock()));
        let _held = is_faulty.then(|| mutex.lock());
        thread.join().unwrap();
    });
}

#[test]
fn a_wake_up_is_lost_between_a_look_and_a_wait() {
    finds(plain, "deadlock", |is_faulty| {
        let notify = |(ready, changed): &(Mutex<bool>, Condvar)| {
            *ready.lock() = true;
            changed.notify_one();
        };
        race(Default::default(), notify, |(ready, changed)| {
            let mut guard = ready.lock();
            if !*guard {
                if is_faulty {
                    drop(guard);
                    guard = ready.lock();
                }
                changed.wait(&mut guard);
            }
        });
    });
}

#[test]
fn writers_race_under_a_read_lock() {
    finds(plain, RACE, |is_faulty| {
        twice(RwLock::new(Unguarded::default()), move |data| {
            if is_faulty { data.read().increment() } else { data.write().increment() }
        });
    });
}

#[test]
fn writers_race_under_two_permits() {
    finds(plain, RACE, |is_faulty| {
        twice((Semaphore::new(1 + usize::from(is_faulty)), Unguarded::default()), |(slots, data)| {
            let _slot = slots.acquire();
            data.increment();
        });
    });
}

#[test]
fn the_first_use_of_one_mutex_does_not_order_the_use_of_another() {
    finds(plain, RACE, |is_faulty| {
        let write_then_lock = |(pair, data): &([Mutex<()>; 2], Unguarded)| {
            let _held = (!is_faulty).then(|| pair[0].lock());
            data.increment();
            drop(pair[1].lock());
        };
        let lock_then_write = |(pair, data): &([Mutex<()>; 2], Unguarded)| {
            let _held = pair[0].lock();
            data.increment();
        };
        race(Default::default(), lock_then_write, write_then_lock);
    });
}

/// One thread writes and signals, in the wrong order if it `is_faulty`. The other waits and writes.
fn hand_over<T: Send + Sync + 'static>(is_faulty: bool, through: T, signal: fn(&T), wait: fn(&T)) {
    let give = move |(through, data): &(T, Unguarded)| {
        if !is_faulty {
            data.increment();
        }
        signal(through);
        if is_faulty {
            data.increment();
        }
    };
    race((through, Unguarded::default()), give, |(through, data)| {
        wait(through);
        data.increment();
    });
}

#[test]
fn a_write_after_an_event_races() {
    finds(plain, RACE, |is_faulty| hand_over(is_faulty, Event::new(), |event| _ = event.set(), Event::wait));
}

#[test]
fn a_write_after_a_barrier_races() {
    let arrive = |is_faulty| hand_over(is_faulty, Barrier::new(2), |both| _ = both.wait(), |both| _ = both.wait());
    finds(plain, RACE, arrive);
}

#[test]
fn a_write_after_a_send_races() {
    finds(plain, RACE, |is_faulty| {
        hand_over(is_faulty, channel::bounded(1), |ends| ends.0.send(()).unwrap(), |ends| ends.1.recv().unwrap());
    });
}

#[test]
fn a_write_after_a_completion_races() {
    finds(plain, RACE, |is_faulty| {
        let complete = |sync: &WaitSync| sync.completers().next().unwrap().complete(0);
        hand_over(is_faulty, WaitSync::new(1), complete, |sync| sync.all().wait().unwrap());
    });
}

#[test]
fn a_poller_sees_either_a_completion_or_a_failure() {
    loom::lazy_static!(static ref FAILURES: Failures = Failures::new(););

    let seen = outcomes(plain, || {
        let sync = Arc::new(WaitSync::watching(1, &FAILURES));
        let mut completers = Vec::from_iter(sync.owned_completers());
        let network = Progress::new(move || completers.drain(..).map(|completer| completer.complete(0)).count());
        let raiser = loom::thread::spawn(|| FAILURES.raise(9));
        let outcome = sync.all().polling(&network).wait();
        raiser.join().unwrap();
        outcome
    });
    assert_eq!(seen, [Ok(()), Err(9)]);
}

#[test]
fn two_pollers_do_not_starve_the_thread_that_completes() {
    let seen = outcomes(bounded, || {
        let sync = Arc::new(WaitSync::new(1));
        let completer = sync.owned_completers().next().unwrap();
        loom::thread::spawn(|| completer.complete(4));
        let poll = |sync: &Arc<WaitSync>| assert_eq!(sync.all().polling(&Progress::new(|| 0)).wait(), Err(4));
        twice(sync, poll).pending()
    });
    assert_eq!(seen, [0]);
}

#[test]
fn a_panic_that_is_caught_unlocks_and_fails_nothing() {
    let seen = outcomes(plain, || {
        let mutex = Mutex::new(0);
        let caught = catch_unwind(AssertUnwindSafe(|| {
            let mut guard = mutex.lock();
            *guard = 1;
            panic!("on purpose");
        }));
        (caught.is_err(), *mutex.lock())
    });
    assert_eq!(seen, [(true, 1)]);
}
