//! The mutexes, the reader-writer lock and the semaphore.

use std::cell::Cell;
use std::panic::{catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use roving_sync::{Barrier, Mutex, ReentrantMutex, RwLock, RwLockWriteGuard, Semaphore};
use roving_ult::{spawn_local, yield_now};

use roving_test_support::cast::{BRIEF, Kind, assert_times_out, join_all, on_one_worker, pending, poll_once, share};

#[test]
fn a_mutex_excludes_every_kind_across_a_yield() {
    let total = share(Mutex::new(0));
    join_all(Kind::mix(3).map(|kind| {
        kind.spawn(async move {
            for _ in 0..100 {
                let mut total = kind.wait(|| total.lock(), total.lock_async()).await;
                let seen = *total;
                kind.yield_now().await;
                *total = seen + 1;
            }
        })
    }));
    assert_eq!(*total.lock(), 900);
}

#[test]
fn readers_of_every_kind_share_and_never_see_half_a_write() {
    let (pair, inside) = (share(RwLock::new((0, 0))), share(Barrier::new(6)));
    join_all(Kind::mix(2).map(|kind| {
        kind.spawn(async move {
            let together = kind.wait(|| pair.read(), pair.read_async()).await;
            kind.wait(|| inside.wait(), inside.wait_async()).await;
            drop(together);
            for _ in 0..100 {
                let mut writing = kind.wait(|| pair.write(), pair.write_async()).await;
                writing.0 += 1;
                kind.yield_now().await;
                writing.1 += 1;
                let written = *writing;
                assert_eq!(*RwLockWriteGuard::downgrade(writing), written);
                let reading = kind.wait(|| pair.read(), pair.read_async()).await;
                assert_eq!(reading.0, reading.1);
            }
        })
    }));
    assert_eq!(*pair.read(), (600, 600));
}

#[test]
fn a_semaphore_never_lends_more_than_it_has() {
    let (semaphore, lent) = (share(Semaphore::new(3)), share(AtomicUsize::new(0)));
    join_all(Kind::mix(3).map(|kind| {
        kind.spawn(async move {
            for count in (0..=3).cycle().take(100) {
                let _permits = kind.wait(|| semaphore.acquire_many(count), semaphore.acquire_many_async(count)).await;
                assert!(lent.fetch_add(count, Relaxed) + count <= 3);
                kind.yield_now().await;
                lent.fetch_sub(count, Relaxed);
            }
        })
    }));
    assert_eq!(semaphore.available_permits(), 3);
}

#[test]
fn a_semaphore_refuses_more_than_its_limit_and_stays_usable() {
    let semaphore = Semaphore::new(Semaphore::MAX_PERMITS);
    assert!(catch_unwind(|| semaphore.add_permits(1)).is_err());
    assert!(catch_unwind(|| semaphore.try_acquire_many_for(usize::MAX, BRIEF).is_some()).is_err());
    semaphore.try_acquire_many(Semaphore::MAX_PERMITS).unwrap().forget();
    assert!(semaphore.try_acquire().is_none());
}

#[test]
fn a_recursive_mutex_tells_apart_the_ults_of_one_worker() {
    on_one_worker(|| {
        let mutex = share(ReentrantMutex::new(Cell::new(0)));
        let (outer, inner) = (mutex.lock(), mutex.lock());
        let neighbour = spawn_local(|| {
            assert!(!mutex.is_owned_by_current_thread() && mutex.try_lock().is_none());
            mutex.lock().get()
        });
        yield_now();
        drop(inner);
        yield_now();
        outer.set(1);
        drop(outer);
        assert_eq!(neighbour.join().unwrap(), 1);
    });
}

#[test]
fn timed_locks_give_up_at_their_deadline_and_leave_no_trace() {
    let (mutex, reentrant) = (share(Mutex::new(())), share(ReentrantMutex::new(())));
    let (rwlock, semaphore) = (share(RwLock::new(())), share(Semaphore::new(1)));
    let held = (mutex.lock(), reentrant.lock(), rwlock.write(), semaphore.acquire());
    let soon = || Instant::now() + BRIEF;
    assert_times_out(move || mutex.try_lock_for(BRIEF).or_else(|| mutex.try_lock_until(soon())).is_none());
    assert_times_out(move || reentrant.try_lock_for(BRIEF).or_else(|| reentrant.try_lock_until(soon())).is_none());
    assert_times_out(move || rwlock.try_read_for(BRIEF).or_else(|| rwlock.try_read_until(soon())).is_none());
    assert_times_out(move || rwlock.try_write_for(BRIEF).or_else(|| rwlock.try_write_until(soon())).is_none());
    assert_times_out(move || {
        semaphore.try_acquire_for(BRIEF).or_else(|| semaphore.try_acquire_until(soon())).is_none()
    });
    drop(held);
    Kind::Ult.spawn(async { drop((mutex.lock(), reentrant.lock(), rwlock.write(), semaphore.acquire())) }).join();
}

#[test]
fn a_panic_unlocks_and_does_not_poison() {
    let (mutex, reentrant, rwlock) = (Mutex::new(0), ReentrantMutex::new(0), RwLock::new(0));
    let panicked = catch_unwind(|| {
        let _held = (mutex.lock(), reentrant.lock(), rwlock.write());
        assert_eq!(format!("{mutex:?} {rwlock:?}"), "Mutex(<locked>) RwLock(<locked>)");
        resume_unwind(Box::new(()))
    });
    assert!(panicked.unwrap_err().is::<()>());
    assert!(!reentrant.is_locked());
    assert_eq!(format!("{mutex:?} {rwlock:?}"), "Mutex(0) RwLock(0)");
}

#[test]
fn futures_that_are_woken_and_left_unpolled_hold_nobody_up() {
    on_one_worker(|| {
        let (mutex, rwlock, semaphore) = (share(Mutex::new(())), share(RwLock::new(())), share(Semaphore::new(1)));
        let held = (mutex.lock(), rwlock.read(), semaphore.acquire());
        let (mut locking, mut writing) = (pending(mutex.lock_async()), pending(rwlock.write_async()));
        let mut acquiring = pending(semaphore.acquire_async());
        let behind = [
            spawn_local(|| drop(mutex.lock())),
            spawn_local(|| drop(rwlock.read())),
            spawn_local(|| drop(semaphore.acquire())),
        ];
        yield_now();
        drop(held);
        behind.into_iter().for_each(|ult| ult.join().unwrap());
        assert!(poll_once(locking.as_mut()).is_ready() && poll_once(writing.as_mut()).is_ready());
        assert!(poll_once(acquiring.as_mut()).is_ready());
    });
}

/// A ULT's number is its descriptor's address, which the next spawn would reuse.
#[test]
fn a_recursive_guard_that_outlives_its_ult_keeps_later_ults_out() {
    on_one_worker(|| {
        let mutex = share(ReentrantMutex::new(()));
        let held = spawn_local(|| mutex.lock()).join().unwrap();
        assert!(spawn_local(|| mutex.try_lock().is_none()).join().unwrap());
        drop(held);
        assert!(spawn_local(|| mutex.try_lock().is_some()).join().unwrap());
    });
}
