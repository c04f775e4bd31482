//! What C callers and statics rely on.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{needs_drop, zeroed};
use std::panic::{RefUnwindSafe, UnwindSafe};

use roving_sync::{Barrier, Condvar, Event, Failures, Mutex, ReentrantMutex, RwLock, Semaphore, WaitSync, channel};

use roving_test_support::cast::{BRIEF, Kind};

type All = (Mutex<()>, ReentrantMutex<()>, RwLock<()>, Condvar, Semaphore, Barrier, Event);

const fn fits<T>(_: &T) -> bool {
    size_of::<T>() <= 56 && !needs_drop::<T>()
}

static STATICS: All = (
    Mutex::new(()),
    ReentrantMutex::new(()),
    RwLock::new(()),
    Condvar::new(),
    Semaphore::new(0),
    Barrier::new(0),
    Event::new(),
);

#[test]
fn primitives_fit_56_bytes_and_need_no_destructor() {
    let (mutex, reentrant, rwlock, condvar, semaphore, barrier, event) = &STATICS;
    assert!(fits(mutex) && fits(reentrant) && fits(rwlock) && fits(condvar));
    assert!(fits(semaphore) && fits(barrier) && fits(event));
}

#[test]
fn primitives_can_be_used_across_a_caught_panic() {
    fn check<T: UnwindSafe + RefUnwindSafe>() {}
    check::<(All, WaitSync, Failures, channel::Sender<Cell<u8>>, channel::Receiver<&mut u8>)>();
}

#[test]
fn zeroed_memory_works_like_a_static() {
    // SAFETY: each primitive is valid when all zero.
    let zeroed: &All = roving_test_support::cast::share(unsafe { zeroed() });
    for (mutex, reentrant, rwlock, condvar, semaphore, barrier, event) in [&STATICS, zeroed] {
        let check = async move {
            assert!(condvar.wait_for(&mut mutex.try_lock().unwrap(), BRIEF).timed_out());
            drop((reentrant.try_lock().unwrap(), reentrant.lock()));
            drop(rwlock.try_write().unwrap());
            assert_eq!(semaphore.available_permits(), 0);
            assert!(barrier.wait().is_leader());
            assert!(!event.is_set() && event.set());
        };
        Kind::Thread.spawn(check).join();
    }
}

#[test]
fn a_default_primitive_is_like_a_new_one() {
    let (mutex, rwlock, condvar, event) = <(Mutex<()>, RwLock<()>, Condvar, Event)>::default();
    assert!(!mutex.is_locked() && !rwlock.is_locked() && !condvar.notify_one() && !event.is_set());
}

#[test]
fn futures_are_send_even_if_the_data_is_not_sync() {
    let (mutex, condvar) = (roving_test_support::cast::share(Mutex::new(Cell::new(1))), &STATICS.3);
    let (sender, receiver) = channel::bounded(1);
    let task = Kind::Task.spawn(async move {
        let guard = mutex.lock_async().await;
        sender.send_async(guard.clone()).await.unwrap();
        drop(condvar.wait_async(guard));
        receiver.recv_async().await
    });
    assert_eq!(task.join(), Ok(Cell::new(1)));
}
