//! A failure that ends many waits at once.

use std::fmt;

use roving_pthread::shim::atomic::AtomicU64;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use roving_pthread::{CachePadded, const_fn, shim};

use crate::wait::WaitQueue;
use crate::wait::host::{caller_id, worker_number};

/// Every wait that blocks joins a queue and a failure is rare, so the waiters are spread over this many.
const QUEUES: usize = if shim::MODEL { 2 } else { 64 };

/// Fails every unfinished [`WaitSync`](super::WaitSync) that is watching, as when a peer has died.
///
/// A failure starts a new epoch, so it reaches all that were created before it, whether or not anybody waits on them
/// yet, and none created after it.
///
/// ```
/// use roving_sync::{Failures, WaitSync};
///
/// static FAILURES: Failures = Failures::new();
///
/// let before = WaitSync::watching(1, &FAILURES);
/// FAILURES.raise(75);
/// assert_eq!(before.all().wait(), Err(75));
/// assert_eq!(WaitSync::watching(1, &FAILURES).all().try_wait(), None);
/// ```
pub struct Failures {
    /// The epoch in the high half, and the status that started it in the low. Written under the first queue's lock.
    latest: AtomicU64,
    queues: [CachePadded<WaitQueue>; QUEUES],
}

impl Failures {
    const_fn! {
        /// No failure so far.
        pub fn new() -> Self {
            #[cfg(not(roving_loom))]
            let queues = [const { CachePadded::new(WaitQueue::new(())) }; QUEUES];
            #[cfg(roving_loom)]
            let queues = std::array::from_fn(|_| CachePadded::new(WaitQueue::new(())));
            Self { latest: AtomicU64::new(0), queues }
        }
    }

    /// Fails the watchers with `status`. Zero is no error, and does nothing.
    pub fn raise(&self, status: i32) {
        if status != 0 {
            let mut first = self.queues[0].lock();
            // Release: pairs with the acquire in `status_since`.
            self.latest.store(u64::from(self.epoch().wrapping_add(1)) << 32 | u64::from(status as u32), Release);
            first.claim_all();
            drop(first);
            self.queues[1..].iter().for_each(|queue| _ = queue.lock().claim_all());
        }
    }

    /// The queue for the caller to wait in.
    #[inline]
    pub(super) fn queue(&self) -> &WaitQueue {
        // Threads' ids are odd, and differ from one of loom's executions to the next.
        let number = worker_number().unwrap_or_else(|| if shim::MODEL { 1 } else { caller_id() / 2 });
        &self.queues[number % QUEUES]
    }

    pub(super) fn epoch(&self) -> u32 {
        (self.latest.load(Relaxed) >> 32) as u32
    }

    /// The status of the latest failure if there has been one since `epoch`, or else zero.
    pub(super) fn status_since(&self, epoch: u32) -> i32 {
        // Acquire: pairs with the release in `raise`.
        let latest = self.latest.load(Acquire);
        if (latest >> 32) as u32 == epoch { 0 } else { latest as i32 }
    }
}

impl Default for Failures {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Failures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Failures").field("epoch", &self.epoch()).finish_non_exhaustive()
    }
}
