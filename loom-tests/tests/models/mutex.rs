//! The mutex and the recursive mutex.
#![allow(unsafe_code)]

use roving_loom_tests::{Freeable, Kind, Plain, Polled, deadline, model, model_each, model_each_with, share};
use roving_pthread::shim::expire_deadlines;
use roving_sync::{Mutex, MutexGuard, RawMutex, ReentrantMutex};

pub fn lock<T>(kind: Kind, mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    kind.wait(|| mutex.lock(), mutex.lock_async())
}

#[test]
fn two_lockers_exclude_each_other() {
    model_each([Kind::LOCKERS, Kind::LOCKERS], |[first, second]| {
        let mutex = share(Mutex::new(0));
        let other = first.spawn(move || *lock(first, mutex) += 1);
        second.run(move || *lock(second, mutex) += 1);
        other.join();
        assert_eq!(*mutex.try_lock().unwrap(), 2);
    });
}

#[test]
fn try_lock_sees_the_last_holders_writes() {
    model(|| {
        let mutex = share(Mutex::new(0));
        let other = Kind::Thread.spawn(|| *mutex.lock() += 1);
        let won = mutex.try_lock().map(|mut count| *count += 1).is_some();
        other.join();
        assert_eq!(*mutex.lock(), 1 + u32::from(won));
    });
}

#[test]
fn two_waiters_are_both_served() {
    model_each([Kind::POLLERS, &[Kind::Thread, Kind::Task, Kind::Stalling]], |kinds| {
        let mutex = share(Mutex::new(0));
        let held = mutex.lock();
        let waiters = kinds.map(|kind| kind.spawn(move || *lock(kind, mutex) += 1));
        drop(held);
        waiters.into_iter().for_each(|waiter| waiter.join());
        assert_eq!(*mutex.lock(), 2);
    });
}

/// The first waiter's wake-up starts a grace, which the barger's unlocks spend, and its loss reserves the mutex.
#[test]
fn a_barger_strands_no_waiter() {
    let body = |[second, barger]: [Kind; 2]| {
        let mutex = share(Mutex::new(0));
        let held = mutex.lock();
        let waiters = [Kind::Thread, second].map(|kind| kind.spawn_to_wait(move || *lock(kind, mutex) += 1));
        barger.run(move || {
            drop(held);
            (0..3).for_each(|_| *mutex.lock() += 1);
        });
        waiters.into_iter().for_each(|waiter| waiter.join());
        assert_eq!(*mutex.lock(), 5);
    };
    model_each_with(1, [Kind::LOCKERS, &[Kind::Thread, Kind::Stalling]], body);
    model(move || body([Kind::Thread; 2]));
}

#[test]
fn a_waiter_that_times_out_leaves_no_reservation_and_passes_its_wake_up_on() {
    model_each([Kind::POLLERS], |[patient]| {
        let (mutex, deadline) = (share(Mutex::new(0)), deadline());
        let held = mutex.lock();
        let timed = Kind::Thread.spawn_to_wait(move || mutex.try_lock_until(deadline).map(|mut count| *count += 1));
        let patient = patient.spawn_to_wait(move || *lock(patient, mutex) += 1);
        drop(held);
        let held = mutex.lock();
        expire_deadlines();
        drop(held);
        let served = timed.join().is_some();
        patient.join();
        assert_eq!(*mutex.lock(), 1 + u32::from(served));
    });
}

#[test]
fn a_future_that_is_dropped_or_never_polled_again_holds_nobody_up() {
    for dropped in [false, true] {
        model_each([Kind::POLLERS], move |[kind]| {
            let mutex = share(Mutex::new(0));
            let held = mutex.lock();
            let mut future = Some(Polled::pending(mutex.lock_async()));
            let waiter = kind.spawn(move || *lock(kind, mutex) += 1);
            let holder = Kind::Thread.spawn(move || drop(held));
            future.take_if(|_| dropped);
            waiter.join();
            holder.join();
        });
    }
}

#[test]
fn a_future_that_changes_task_is_woken_there() {
    model(|| {
        let mutex = share(Mutex::new(0));
        let mut held = mutex.lock();
        let mut future = Polled::pending(mutex.lock_async());
        let holder = Kind::Thread.spawn(move || *held += 1);
        future.change_waker();
        assert_eq!(*future.finish(), 1);
        holder.join();
    });
}

#[test]
fn the_next_holder_may_free_the_mutex() {
    model_each_with(3, [Kind::ALL, Kind::BLOCKING], |[waiter, holder]| {
        let mutex = Freeable::new(RawMutex::new());
        mutex.lock();
        // SAFETY: it was locked for this thread.
        let holder = holder.spawn(move || unsafe { mutex.unlock() });
        waiter.run(move || {
            waiter.wait(|| mutex.lock(), mutex.lock_async());
            // SAFETY: we hold it.
            unsafe { mutex.unlock() };
            mutex.free();
        });
        holder.join();
    });
}

#[test]
fn a_recursive_mutex_admits_only_its_holder_again() {
    model_each([Kind::BLOCKING, Kind::BLOCKING], |[first, second]| {
        let mutex = share(ReentrantMutex::new(Plain::default()));
        let nest = || {
            let outer = mutex.lock();
            mutex.try_lock().expect("the holder was refused").increment();
            outer.increment();
        };
        let other = first.spawn(nest);
        second.run(nest);
        other.join();
        assert_eq!(mutex.try_lock().unwrap().get(), 4);
    });
}

#[test]
fn two_ults_of_one_worker_share_the_mutex_with_any_other_kind() {
    model_each([Kind::POLLERS], |[kind]| {
        let mutex = share(Mutex::new(0));
        let other = kind.spawn(move || *lock(kind, mutex) += 1);
        Kind::Ult.run(|| {
            let held = mutex.lock();
            let neighbour = roving_ult::spawn_local(|| *mutex.lock() += 1);
            roving_ult::yield_now();
            drop(held);
            neighbour.join().unwrap();
        });
        other.join();
        assert_eq!(*mutex.lock(), 2);
    });
}

/// The neighbour is woken, perhaps with the mutex reserved for it, and cannot run until the stalling caller is done.
#[test]
fn a_stalling_caller_never_waits_for_a_ult_of_its_own_worker() {
    model(|| {
        let mutex = share(Mutex::new(0));
        Kind::Ult.run(|| {
            let held = mutex.lock();
            let neighbour = roving_ult::spawn_local(|| *mutex.lock() += 1);
            roving_ult::yield_now();
            drop(held);
            let held = mutex.lock();
            roving_ult::yield_now();
            let holder = Kind::Thread.spawn(move || {
                drop(held);
                mutex.try_lock().map(drop)
            });
            let ban = roving_ult::no_suspend();
            *mutex.lock() += 1;
            drop(ban);
            neighbour.join().unwrap();
            holder.join();
        });
        assert_eq!(*mutex.lock(), 2);
    });
}
