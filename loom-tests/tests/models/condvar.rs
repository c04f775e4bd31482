//! The condition variable.

use roving_loom_tests::{Freeable, Handle, Kind, Polled, deadline, model_each, race_deadlines, share};
use roving_sync::{Condvar, Mutex, MutexGuard};

use crate::mutex::lock;

fn wait<'a, T>(kind: Kind, condvar: &Condvar, mut guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    if kind == Kind::Task {
        return roving_loom_tests::block_on(condvar.wait_async(guard));
    }
    condvar.wait(&mut guard);
    guard
}

fn wait_until_ready(kind: Kind, ready: &Mutex<bool>, condvar: &Condvar) {
    let ready = lock(kind, ready);
    // No loop: a wait returns only when notified.
    assert!(*ready || *wait(kind, condvar, ready));
}

fn queue_waiter(kind: Kind, mutex: &'static Mutex<()>, condvar: &'static Condvar) -> Handle<()> {
    kind.spawn_to_wait(move || drop(wait(kind, condvar, lock(kind, mutex))))
}

#[test]
fn a_notification_is_never_lost() {
    model_each([Kind::ALL, Kind::ALL], |[waiter, notifier]| {
        let (ready, condvar) = (share(Mutex::new(false)), share(Condvar::new()));
        let other = notifier.spawn(move || {
            *lock(notifier, ready) = true;
            condvar.notify_one();
        });
        waiter.run(move || wait_until_ready(waiter, ready, condvar));
        other.join();
    });
}

#[test]
fn notify_all_releases_every_waiter() {
    model_each([&[Kind::Thread], Kind::POLLERS], |kinds| {
        let (ready, condvar) = (share(Mutex::new(false)), share(Condvar::new()));
        let waiters = kinds.map(|kind| kind.spawn(move || wait_until_ready(kind, ready, condvar)));
        *ready.lock() = true;
        condvar.notify_all();
        waiters.into_iter().for_each(Handle::join);
    });
}

#[test]
fn a_timeout_uses_up_no_notification_and_returns_with_the_mutex() {
    model_each([Kind::BLOCKING, Kind::POLLERS], |[timed, untimed]| {
        let (mutex, condvar, deadline) = (share(Mutex::new(())), share(Condvar::new()), deadline());
        let timed = timed.spawn_to_wait(move || {
            let mut guard = mutex.lock();
            let timed_out = condvar.wait_until(&mut guard, deadline).timed_out();
            assert!(mutex.is_locked());
            *guard = ();
            timed_out
        });
        let untimed = queue_waiter(untimed, mutex, condvar);
        drop(mutex.lock());
        let clock = race_deadlines();
        assert!(condvar.notify_one());
        // The one notification went to exactly one of the two.
        let timed_out = timed.join();
        assert_eq!(condvar.notify_one(), !timed_out);
        untimed.join();
        clock.join();
    });
}

#[test]
fn a_dropped_future_passes_its_notification_on() {
    // Polled again while the mutex is held, the future may have got as far as waiting for that.
    for polled_again in [false, true] {
        model_each([Kind::ALL], move |[kind]| {
            let (mutex, condvar) = (share(Mutex::new(())), share(Condvar::new()));
            let mut future = Polled::pending(condvar.wait_async(mutex.lock()));
            let waiter = queue_waiter(kind, mutex, condvar);
            let held = mutex.lock();
            let notifier = Kind::Thread.spawn(|| condvar.notify_one());
            assert!(!polled_again || future.poll().is_pending());
            drop((future, held));
            waiter.join();
            assert!(notifier.join());
        });
    }
}

#[test]
fn a_woken_waiter_may_free_the_condvar() {
    model_each([Kind::ALL, Kind::BLOCKING], |[waiter, notifier]| {
        let (mutex, condvar) = (share(Mutex::new(())), Freeable::new(Condvar::new()));
        let guard = mutex.lock();
        let notifier = notifier.spawn(move || {
            drop(mutex.lock());
            condvar.notify_one()
        });
        waiter.run(move || {
            drop(wait(waiter, &condvar, guard));
            condvar.free();
        });
        assert!(notifier.join());
    });
}

/// POSIX allows this, though a waiter may still be on its way out.
#[test]
fn a_notifier_may_free_the_condvar_beside_a_waiter_that_times_out() {
    model_each([Kind::BLOCKING], |[waiter]| {
        let (mutex, condvar, deadline) = (share(Mutex::new(())), Freeable::new(Condvar::new()), deadline());
        let waiter = waiter.spawn_to_wait(move || condvar.wait_until(&mut mutex.lock(), deadline).timed_out());
        drop(mutex.lock());
        let clock = race_deadlines();
        let notified = condvar.notify_all();
        condvar.free();
        assert_eq!(waiter.join(), notified == 0);
        clock.join();
    });
}
