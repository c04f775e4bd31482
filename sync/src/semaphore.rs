//! A counting semaphore.

use std::fmt;
use std::time::{Duration, Instant};

use roving_pthread::const_fn;
use roving_pthread::shim::deadline_after;

use crate::permits::{self, Permits};
use crate::wait::{WaitClass, WaitKind};

static ACQUIRING: WaitKind = WaitKind::on_object("semaphore", WaitClass::Other);

/// A count of permits, shared by any mix of ULTs, OS threads and async tasks.
///
/// Waiters are served in order, so one that needs many permits holds up those behind it until there are enough.
/// Newcomers may overtake, but a blocking waiter does not starve.
///
/// ```
/// let slots = roving_sync::Semaphore::new(3);
/// let two = slots.acquire_many(2);
/// assert!(slots.try_acquire_many(2).is_none());
/// drop(two);
/// assert_eq!(slots.available_permits(), 3);
/// ```
pub struct Semaphore {
    permits: Permits<0>,
}

impl Semaphore {
    /// The most permits that can be free at once. Making more, or waiting for more, panics.
    pub const MAX_PERMITS: usize = permits::MAX;

    const_fn! {
        /// A semaphore with so many free permits.
        pub fn new(permits: usize) -> Self {
            Self { permits: Permits::new(within_limit(permits)) }
        }
    }

    /// How many permits are free at this instant.
    pub fn available_permits(&self) -> usize {
        self.permits.free()
    }

    /// Adds permits, and wakes the waiters that they satisfy.
    pub fn add_permits(&self, count: usize) {
        assert!(self.permits.give(count), "a semaphore cannot hold more than `Semaphore::MAX_PERMITS` permits");
    }

    /// Takes a permit. A ULT that has to wait yields, and an OS thread sleeps.
    pub fn acquire(&self) -> SemaphorePermit<'_> {
        self.acquire_many(1)
    }

    /// Takes a permit if one is free.
    pub fn try_acquire(&self) -> Option<SemaphorePermit<'_>> {
        self.try_acquire_many(1)
    }

    /// Takes a permit, waiting at most `timeout`.
    pub fn try_acquire_for(&self, timeout: Duration) -> Option<SemaphorePermit<'_>> {
        self.try_acquire_many_for(1, timeout)
    }

    /// Takes a permit, waiting no later than `deadline`.
    pub fn try_acquire_until(&self, deadline: Instant) -> Option<SemaphorePermit<'_>> {
        self.try_acquire_many_until(1, deadline)
    }

    /// Takes a permit from an async task. A future has none until it completes, so dropping it loses none.
    pub async fn acquire_async(&self) -> SemaphorePermit<'_> {
        self.acquire_many_async(1).await
    }

    /// Takes `count` permits, all at once.
    pub fn acquire_many(&self, count: usize) -> SemaphorePermit<'_> {
        self.acquire_with(count, None).expect("a wait with no deadline cannot time out")
    }

    /// Takes `count` permits if so many are free.
    pub fn try_acquire_many(&self, count: usize) -> Option<SemaphorePermit<'_>> {
        self.permits.try_take(count).then(|| SemaphorePermit { semaphore: self, count })
    }

    /// Takes `count` permits, waiting at most `timeout`.
    pub fn try_acquire_many_for(&self, count: usize, timeout: Duration) -> Option<SemaphorePermit<'_>> {
        self.acquire_with(count, deadline_after(timeout))
    }

    /// Takes `count` permits, waiting no later than `deadline`.
    pub fn try_acquire_many_until(&self, count: usize, deadline: Instant) -> Option<SemaphorePermit<'_>> {
        self.acquire_with(count, Some(deadline))
    }

    /// Takes `count` permits from an async task. A future that is woken and then left unpolled holds up nobody.
    pub async fn acquire_many_async(&self, count: usize) -> SemaphorePermit<'_> {
        self.permits.take_async(within_limit(count)).await;
        SemaphorePermit { semaphore: self, count }
    }

    fn acquire_with(&self, count: usize, deadline: Option<Instant>) -> Option<SemaphorePermit<'_>> {
        let taken = self.permits.take(within_limit(count), || ACQUIRING.on(self), deadline);
        taken.then(|| SemaphorePermit { semaphore: self, count })
    }
}

const fn within_limit(count: usize) -> usize {
    assert!(count <= permits::MAX, "a semaphore never has more than `Semaphore::MAX_PERMITS` permits");
    count
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Semaphore").field("available_permits", &self.available_permits()).finish()
    }
}

/// Permits taken from a [`Semaphore`]. Dropping it gives them back.
#[derive(Debug)]
#[must_use = "the permits go back as soon as this is dropped"]
pub struct SemaphorePermit<'a> {
    semaphore: &'a Semaphore,
    count: usize,
}

impl SemaphorePermit<'_> {
    /// Uses the permits up, and does not give them back.
    pub fn forget(self) {
        std::mem::forget(self);
    }
}

impl Drop for SemaphorePermit<'_> {
    fn drop(&mut self) {
        self.semaphore.add_permits(self.count);
    }
}
