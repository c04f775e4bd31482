//! The semaphore and the reader-writer lock, which share a protocol.
#![allow(unsafe_code)]

use roving_loom_tests::{Freeable, Handle, Kind, Plain, Polled, deadline, model, model_each, race_deadlines, share};
use roving_sync::{RawRwLock, RwLock, Semaphore, SemaphorePermit};

fn acquire(kind: Kind, semaphore: &Semaphore, count: usize) -> SemaphorePermit<'_> {
    kind.wait(|| semaphore.acquire_many(count), semaphore.acquire_many_async(count))
}

fn read(kind: Kind, lock: &RwLock<u32>) -> u32 {
    *kind.wait(|| lock.read(), lock.read_async())
}

fn write(kind: Kind, lock: &RwLock<u32>) {
    *kind.wait(|| lock.write(), lock.write_async()) += 1;
}

/// No permit is lost, and no promise or reservation is left to turn a newcomer away.
fn assert_idle(semaphore: &Semaphore, permits: usize) {
    assert_eq!(semaphore.available_permits(), permits);
    let all = semaphore.acquire_many(permits);
    let future = Polled::pending(semaphore.acquire_many_async(permits));
    drop(all);
    future.await_wake();
}

#[test]
fn a_permit_carries_data_and_its_taker_may_free_the_semaphore() {
    model_each([Kind::LOCKERS, Kind::BLOCKING], |[taker, giver]| {
        let (semaphore, data) = (Freeable::new(Semaphore::new(0)), share(Plain::default()));
        let giver = giver.spawn(move || {
            data.set(1);
            semaphore.add_permits(1);
        });
        taker.run(move || {
            acquire(taker, &semaphore, 1).forget();
            semaphore.free();
            assert_eq!(data.get(), 1);
        });
        giver.join();
    });
}

#[test]
fn the_next_holder_may_free_the_rwlock() {
    model_each([Kind::ALL, Kind::BLOCKING], |[waiter, holder]| {
        let lock = Freeable::new(RawRwLock::new());
        lock.write_until(None);
        // SAFETY: it was locked for this thread.
        let holder = holder.spawn(move || unsafe { lock.unlock_write() });
        waiter.run(move || {
            waiter.wait(|| _ = lock.read_until(None), lock.read_async());
            lock.free();
        });
        holder.join();
    });
}

#[test]
fn a_barger_strands_no_waiter() {
    model_each([&[Kind::Thread, Kind::Task, Kind::Stalling], &[Kind::Thread, Kind::Stalling]], |[second, barger]| {
        let semaphore = share(Semaphore::new(2));
        let held = semaphore.acquire_many(2);
        let waiters = [(Kind::Thread, 2), (second, 1)]
            .map(|(kind, count)| kind.spawn_to_wait(move || drop(acquire(kind, semaphore, count))));
        barger.run(move || {
            drop(held);
            (0..2).for_each(|_| drop(semaphore.acquire()));
        });
        waiters.into_iter().for_each(Handle::join);
        assert_idle(semaphore, 2);
    });
}

#[test]
fn a_waiter_that_times_out_lets_those_behind_it_through() {
    model_each([Kind::BLOCKING, Kind::POLLERS], |[timed, patient]| {
        let (semaphore, deadline) = (share(Semaphore::new(0)), deadline());
        let timed = timed.spawn_to_wait(move || semaphore.try_acquire_many_until(2, deadline).is_some());
        let patient = patient.spawn_to_wait(move || drop(acquire(patient, semaphore, 1)));
        let clock = race_deadlines();
        semaphore.add_permits(1);
        assert!(!timed.join());
        patient.join();
        clock.join();
        assert_idle(semaphore, 1);
    });
}

#[test]
fn a_waiter_that_times_out_as_it_is_woken_passes_its_promise_on() {
    model_each([Kind::POLLERS], |[patient]| {
        let (semaphore, deadline) = (share(Semaphore::new(0)), deadline());
        let timed = Kind::Thread.spawn_to_wait(move || drop(semaphore.try_acquire_until(deadline)));
        let patient = patient.spawn_to_wait(move || drop(acquire(patient, semaphore, 1)));
        let clock = race_deadlines();
        semaphore.add_permits(1);
        [timed, patient, clock].into_iter().for_each(Handle::join);
        assert_idle(semaphore, 1);
    });
}

#[test]
fn a_future_that_is_dropped_or_never_polled_again_holds_nobody_up() {
    for dropped in [false, true] {
        model_each([Kind::POLLERS], move |[kind]| {
            let semaphore = share(Semaphore::new(0));
            let mut future = Some(Polled::pending(semaphore.acquire_async()));
            let waiter = kind.spawn(move || drop(acquire(kind, semaphore, 1)));
            let giver = Kind::Thread.spawn(|| semaphore.add_permits(1));
            future.take_if(|_| dropped);
            waiter.join();
            giver.join();
            assert_idle(semaphore, 1);
        });
    }
}

#[test]
fn a_writer_excludes_a_reader_and_a_writer() {
    model_each([Kind::ALL, Kind::ALL], |[first, second]| {
        let lock = share(RwLock::new(0));
        let other = first.spawn(move || write(first, lock));
        second.run(move || {
            write(second, lock);
            assert!(read(second, lock) >= 1);
        });
        other.join();
        assert_eq!(*lock.try_write().unwrap(), 2);
    });
}

#[test]
fn waiting_readers_get_in_together() {
    model_each([&[Kind::Thread], Kind::POLLERS], |kinds| {
        let lock = share(RwLock::new(0));
        let mut held = lock.write();
        let readers = kinds.map(|kind| kind.spawn(move || kind.wait(|| lock.read(), lock.read_async())));
        *held = 1;
        let held = roving_sync::RwLockWriteGuard::downgrade(held);
        let guards = readers.map(Handle::join);
        assert_eq!([*held, *guards[0], *guards[1]], [1; 3]);
    });
}

#[test]
fn a_waiting_writer_holds_back_new_readers_but_not_a_recursive_one() {
    model(|| {
        let lock = share(RwLock::new(0));
        let held = lock.read();
        let writer = Kind::Thread.spawn_to_wait(|| write(Kind::Thread, lock));
        let reader = Polled::pending(lock.read_async());
        assert_eq!(*lock.read_recursive(), 0);
        drop(held);
        writer.join();
        assert_eq!(*reader.finish(), 1);
    });
}

/// The neighbour has been promised a read, and cannot run until the stalling writer is done.
#[test]
fn a_stalling_caller_never_waits_for_a_ult_of_its_own_worker() {
    model(|| {
        let lock = share(RwLock::new(0));
        Kind::Ult.run(|| {
            let held = lock.write();
            let neighbour = roving_ult::spawn_local(|| read(Kind::Ult, lock));
            roving_ult::yield_now();
            let held = roving_sync::RwLockWriteGuard::downgrade(held);
            let reader = Kind::Thread.spawn(move || drop(held));
            let ban = roving_ult::no_suspend();
            write(Kind::Stalling, lock);
            drop(ban);
            assert_eq!(neighbour.join().unwrap(), 1);
            reader.join();
        });
    });
}
