//! What is known of one direction of a descriptor, and who waits for more.
//!
//! The reactor is edge-triggered: it counts events. An operation that finds nothing to do records the count that it
//! started from, and the descriptor is worth trying again once the count has moved past that. So an event that comes
//! during the operation is never erased by it.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Poll, ready};

use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use roving_pthread::shim::atomic::{AtomicBool, AtomicU64};
use roving_sync::wait::{Caller, WaitQueue, Waiter};

use super::reactor;

pub(super) struct Readiness {
    events: AtomicU64,
    exhausted_at: AtomicU64,
    /// Whether the end of the stream, an error or urgent data has been reported.
    irregular: AtomicBool,
    waiters: WaitQueue,
}

impl Readiness {
    /// It starts out worth trying.
    pub fn new() -> Self {
        let (events, exhausted_at) = (AtomicU64::new(1), AtomicU64::new(0));
        Self { events, exhausted_at, irregular: AtomicBool::new(false), waiters: WaitQueue::new(()) }
    }

    /// Counts an event, and wakes every waiter.
    pub fn signal(&self, irregular: bool) {
        if irregular {
            self.irregular.store(true, Relaxed);
        }
        // Release: pairs with the acquire in `poll`, so that whoever sees the event knows whether it was irregular.
        self.events.fetch_add(1, Release);
        self.waiters.lock().claim_all();
    }

    pub fn waiter(&self) -> Waiter<'_> {
        Waiter::new(&self.waiters)
    }

    /// Tries `operation` whenever that is worthwhile, until it gives something other than `WouldBlock`.
    pub fn poll<T>(
        &self,
        waiter: Pin<&Waiter<'_>>,
        caller: Caller<'_>,
        operation: &mut impl Operation<T>,
    ) -> Poll<io::Result<T>> {
        if !waiter.is_idle() {
            ready!(waiter.poll_notified(caller));
        }
        loop {
            // Acquire: pairs with the release in `signal`.
            let events = self.events.load(Acquire);
            if events != self.exhausted_at.load(Relaxed) || operation.ignores_cache() {
                match operation.attempt() {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {
                        if !operation.ignores_cache() {
                            self.exhausted_at.store(events, Relaxed);
                        }
                    }
                    Ok(done) if operation.exhausted(&done) && !self.irregular.load(Relaxed) => {
                        self.exhausted_at.store(events, Relaxed);
                        return Poll::Ready(Ok(done));
                    }
                    result => return Poll::Ready(result),
                }
            }
            waiter.arm(caller);
            let mut waiters = self.waiters.lock();
            // `signal` counts before it locks, so it either finds this waiter or is seen here.
            if self.events.load(Relaxed) == events {
                waiters.push_back(waiter);
                drop(waiters);
                return match reactor::ensure_running() {
                    Ok(()) => Poll::Pending,
                    Err(error) => Poll::Ready(Err(error)),
                };
            }
        }
    }
}

/// A nonblocking call on a descriptor.
pub(super) trait Operation<T> {
    fn attempt(&mut self) -> io::Result<T>;

    /// Whether this result proves that another attempt would block, which saves making one.
    fn exhausted(&self, _result: &T) -> bool {
        false
    }

    /// Whether its `WouldBlock` may mean something else than other operations', so that they cannot share a record.
    fn ignores_cache(&self) -> bool {
        true
    }
}

impl<T, F: FnMut() -> io::Result<T>> Operation<T> for F {
    fn attempt(&mut self) -> io::Result<T> {
        self()
    }
}

/// A read from a TCP stream into a buffer of `capacity` bytes.
pub(super) struct StreamRead<F> {
    pub capacity: usize,
    pub read: F,
}

impl<F: FnMut() -> io::Result<usize>> Operation<usize> for StreamRead<F> {
    fn attempt(&mut self) -> io::Result<usize> {
        (self.read)()
    }

    /// TCP stops short only when its queue is empty, or at something irregular.
    fn exhausted(&self, &count: &usize) -> bool {
        0 < count && count < self.capacity
    }

    fn ignores_cache(&self) -> bool {
        false
    }
}
