//! A timed wait ends both ways, on a thread and on a ULT.

use std::sync::Arc;
use std::time::{Duration, Instant};

use roving::sync::{Barrier, Condvar, Event, Mutex, Progress, ReentrantMutex, RwLock, Semaphore, WaitSync, channel};
use roving_loom_downstream::{bounded, fails, outcomes, plain, with_runtime};

use crate::race;

const HOUR: Duration = Duration::from_secs(3600);

/// Requires `wait` to succeed in some executions and to time out in others, while a thread runs `other`.
#[track_caller]
fn ends_both_ways<T: Send + Sync + 'static>(make: fn() -> T, other: fn(&T), wait: fn(&T) -> bool) {
    let seen = outcomes(bounded, move || {
        let mut has_succeeded = false;
        race(make(), other, |shared| has_succeeded = wait(shared));
        has_succeeded
    });
    assert_eq!(seen, [false, true]);
}

#[test]
fn a_wait_for_a_lock_ends_both_ways() {
    ends_both_ways(Mutex::<()>::default, |lock| drop(lock.lock()), |lock| lock.try_lock_for(HOUR).is_some());
    ends_both_ways(ReentrantMutex::<()>::default, |lock| drop(lock.lock()), |lock| lock.try_lock_for(HOUR).is_some());
    ends_both_ways(RwLock::<()>::default, |lock| drop(lock.write()), |lock| lock.try_read_for(HOUR).is_some());
    ends_both_ways(|| Semaphore::new(1), |slots| drop(slots.acquire()), |slots| slots.try_acquire_for(HOUR).is_some());
}

#[test]
fn a_wait_for_a_signal_ends_both_ways() {
    ends_both_ways(Event::new, |event| _ = event.set(), |event| event.wait_for(HOUR));
    ends_both_ways(|| Barrier::new(2), |both| _ = both.wait_for(HOUR), |both| both.wait_for(HOUR).is_some());
    ends_both_ways(|| channel::bounded(1), |ends| ends.0.send(()).unwrap(), |ends| ends.1.recv_timeout(HOUR).is_ok());
    ends_both_ways(
        <(Mutex<()>, Condvar)>::default,
        |(_, changed)| _ = changed.notify_one(),
        |(mutex, changed)| !changed.wait_for(&mut mutex.lock(), HOUR).timed_out(),
    );
    ends_both_ways(
        || WaitSync::new(1),
        |sync| sync.completers().next().unwrap().complete(0),
        |sync| sync.all().wait_for(HOUR).is_some(),
    );
}

#[test]
fn a_deadline_from_the_real_clock_ends_both_ways() {
    ends_both_ways(Event::new, |event| _ = event.set(), |event| event.wait_until(Instant::now() + HOUR));
}

#[test]
fn a_wait_after_longer_ones_ends_both_ways() {
    let sleep_then_wait = |event: &Event| {
        (0..2).for_each(|_| roving::sleep(2 * HOUR));
        event.wait_for(HOUR)
    };
    ends_both_ways(Event::new, |event| _ = event.set(), sleep_then_wait);
}

#[test]
fn a_wait_that_polls_ends_both_ways() {
    ends_both_ways(
        || (WaitSync::new(1), Progress::new(|| 0)),
        |(sync, _)| sync.completers().next().unwrap().complete(0),
        |(sync, idle)| sync.all().polling(idle).wait_for(HOUR).is_some(),
    );
    let never_completed = || WaitSync::new(1).all().polling(&Progress::new(|| 0)).wait_for(HOUR);
    assert_eq!(outcomes(with_runtime, never_completed), [None]);
}

#[test]
fn a_ults_wait_ends_both_ways() {
    for wait in [|event: &Event| event.wait_for(HOUR), |event: &Event| event.wait_until(Instant::now() + HOUR)] {
        let seen = outcomes(with_runtime, move || {
            let event = Arc::new(Event::new());
            let lent = event.clone();
            roving::spawn(move || lent.set());
            wait(&event)
        });
        assert_eq!(seen, [false, true]);
    }
}

#[test]
fn ults_that_share_a_deadline_time_out_in_the_order_in_which_they_came() {
    let seen = outcomes(with_runtime, || {
        let (deadline, order) = (Instant::now() + HOUR, Arc::new(Mutex::new(Vec::new())));
        let sleepers = [0, 1, 2].map(|number| {
            let order = order.clone();
            roving::spawn_local(move || {
                roving::sleep_until(deadline);
                order.lock().push(number);
            })
        });
        // Something for loom to vary, so that there are many executions, whose ULTs have other addresses.
        roving::spawn_on(1, || ());
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
        order.lock().clone()
    });
    assert_eq!(seen, [[0, 1, 2]]);
}

#[test]
fn trying_again_ends_if_the_signal_comes_and_fails_if_it_does_not() {
    let try_for_ever = |event: &Event| while !event.wait_for(HOUR) {};
    bounded(Box::new(move || assert!(race(Event::new(), |event| _ = event.set(), try_for_ever).is_set())));
    fails(plain, "exceeded maximum number of branches", move || try_for_ever(&Event::new()));
    fails(with_runtime, "exceeded maximum number of branches", move || try_for_ever(&Event::new()));
}
