//! Tells one waiter that a service thread has finished something.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use roving_sync::wait::{self, Reason};

/// Locks an internal mutex. None is held across a switch or left inconsistent by a panic, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Opened once, and awaited by one waiter at a time. It needs no pinning, so the handles that hold one are `Unpin`.
#[derive(Debug, Default)]
pub(crate) struct Latch {
    open: AtomicBool,
    waker: Mutex<Option<Waker>>,
}

impl Latch {
    pub fn open(&self) {
        // Release: pairs with the acquire in `is_open`.
        self.open.store(true, Release);
        let waker = lock(&self.waker).take();
        waker.into_iter().for_each(Waker::wake);
    }

    pub fn is_open(&self) -> bool {
        // Acquire: pairs with the release in `open`.
        self.open.load(Acquire)
    }

    pub fn poll(&self, waker: &Waker) -> Poll<()> {
        if !self.is_open() {
            // If `open` has the lock first, the load below sees its store. Otherwise it finds this waker.
            let _stale = lock(&self.waker).replace(waker.clone());
        }
        if self.is_open() { Poll::Ready(()) } else { Poll::Pending }
    }

    pub fn wait(&self, reason: &Reason) {
        wait::block_on(reason, None, |caller| self.poll(caller.waker));
    }
}
