//! The condvar, the event and the barrier.

use std::panic::{catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};
use std::time::Instant;

use roving_sync::{Barrier, Condvar, Event, Mutex};
use roving_ult::{spawn_local, yield_now};

use roving_test_support::cast::{
    BRIEF, DEADLINE, Kind, assert_times_out, join_all, on_one_worker, pending, poll_once, share,
};

#[test]
fn a_condvar_passes_a_turn_round_every_kind() {
    let (turn, changed) = (share(Mutex::new(0)), share(Condvar::new()));
    join_all(Kind::mix(2).enumerate().map(|(place, kind)| {
        kind.spawn(async move {
            for _ in 0..50 {
                let mut turn = kind.wait(|| turn.lock(), turn.lock_async()).await;
                while kind == Kind::Task && *turn % 6 != place {
                    turn = changed.wait_async(turn).await;
                }
                changed.wait_while(&mut turn, |turn| *turn % 6 != place);
                *turn += 1;
                changed.notify_all();
            }
        })
    }));
    assert_eq!(*turn.lock(), 300);
}

#[test]
fn a_condvar_notifies_in_order_and_a_dropped_future_passes_its_turn_on() {
    on_one_worker(|| {
        let (woken, condvar) = (share(Mutex::new(Vec::new())), share(Condvar::new()));
        let first = pending(condvar.wait_async(woken.lock()));
        let ults = [1, 2].map(|number| {
            spawn_local(move || {
                let mut woken = woken.lock();
                assert!(!condvar.wait_for(&mut woken, DEADLINE).timed_out());
                woken.push(number);
            })
        });
        yield_now();
        assert!(condvar.notify_one());
        drop(first);
        yield_now();
        assert_eq!(*woken.lock(), [1]);
        assert_eq!(condvar.notify_all(), 1);
        ults.into_iter().for_each(|ult| ult.join().unwrap());
        assert!(!condvar.notify_one());
    });
}

#[test]
fn an_event_releases_every_kind_before_and_after_it_is_set() {
    let (event, data) = (share(Event::new()), share(AtomicUsize::new(0)));
    let wait = |kind: Kind| {
        kind.spawn(async move {
            kind.wait(|| event.wait(), event.wait_async()).await;
            data.load(Relaxed)
        })
    };
    let early: Vec<_> = Kind::mix(3).map(wait).collect();
    data.store(7, Relaxed);
    assert!(event.set() && !event.set());
    assert_eq!(join_all(early.into_iter().chain(Kind::mix(1).map(wait))), [7; 12]);
}

#[test]
fn a_barrier_keeps_every_kind_in_step_with_one_leader_a_round() {
    let (barrier, arrivals) = (share(Barrier::new(6)), share(AtomicUsize::new(0)));
    let leads = join_all(Kind::mix(2).map(|kind| {
        kind.spawn(async move {
            let mut leads = 0;
            for round in 1..=100 {
                arrivals.fetch_add(1, Relaxed);
                leads += usize::from(kind.wait(|| barrier.wait(), barrier.wait_async()).await.is_leader());
                assert!((6 * round..6 * (round + 1)).contains(&arrivals.load(Relaxed)));
            }
            leads
        })
    }));
    assert_eq!(leads.iter().sum::<usize>(), 100);
}

#[test]
fn timed_waits_give_up_at_their_deadline_and_leave_no_trace() {
    let (mutex, condvar) = (share(Mutex::new(())), share(Condvar::new()));
    let (event, barrier) = (share(Event::new()), share(Barrier::new(3)));
    let soon = || Instant::now() + BRIEF;
    assert_times_out(move || condvar.wait_until(&mut mutex.lock(), soon()).timed_out());
    assert_times_out(move || condvar.wait_while_for(&mut mutex.lock(), |()| true, BRIEF).timed_out());
    assert_times_out(move || !event.wait_for(BRIEF) && !event.wait_until(soon()));
    assert_times_out(move || barrier.wait_for(BRIEF).or_else(|| barrier.wait_until(soon())).is_none());
    assert!(!condvar.notify_one());
    let mut arrivals = [pending(barrier.wait_async()), pending(barrier.wait_async())];
    assert!(barrier.wait_for(BRIEF).unwrap().is_leader());
    assert!(arrivals.iter_mut().all(|arrival| poll_once(arrival.as_mut()).is_ready()));
}

#[test]
fn a_waker_that_panics_strands_no_other_waiter() {
    struct Faulty;
    impl Wake for Faulty {
        fn wake(self: Arc<Self>) {
            resume_unwind(Box::new(()));
        }
    }
    on_one_worker(|| {
        let (event, waker) = (share(Event::new()), Waker::from(Arc::new(Faulty)));
        let mut future = pin!(event.wait_async());
        assert!(future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        let behind = spawn_local(|| event.wait());
        yield_now();
        assert!(catch_unwind(|| event.set()).is_err());
        behind.join().unwrap();
    });
}
