//! Tells one waiter that a service thread has finished something.

use std::task::{Poll, Waker};

use roving_pthread::fork;
use roving_pthread::shim::atomic::AtomicBool;
use roving_pthread::shim::atomic::Ordering::{Acquire, Release};
use roving_pthread::shim::{Mutex, lock};
use roving_sync::wait::{self, Reason};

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
            assert!(!fork::is_stranded(), "cannot wait for a service thread: {}", fork::REFUSAL);
            // If `open` has the lock first, the load below sees its store. Otherwise it finds this waker.
            let _stale = lock(&self.waker).replace(waker.clone());
        }
        if self.is_open() { Poll::Ready(()) } else { Poll::Pending }
    }

    pub fn wait(&self, reason: &Reason) {
        wait::block_on(reason, None, |caller| self.poll(caller.waker));
    }
}
