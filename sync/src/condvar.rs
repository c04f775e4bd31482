//! A condition variable.
#![allow(unsafe_code)]

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use roving_pthread::const_fn;
use roving_pthread::shim::deadline_after;

use crate::wait::{BlockedWaiter, Caller, Cancelled, Reason, WaitClass, WaitKind, WaitQueue, Waiter, block_on, host};
use crate::{MutexGuard, RawMutex};

static WAITING: WaitKind = WaitKind::on_object("condvar", WaitClass::Other);

/// Whether a timed wait on a [`Condvar`] ran out of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the deadline came first. If so, the wait used up no notification.
    pub fn timed_out(self) -> bool {
        self.0
    }
}

/// Lets ULTs, OS threads and async tasks wait, in one queue, for a change to the data in a [`Mutex`](crate::Mutex).
///
/// A wait returns only when notified or out of time, but the data may change again before it has the mutex back, so
/// check the condition in a loop.
///
/// ```
/// use roving_sync::{Condvar, Mutex};
///
/// let (ready, changed) = (Mutex::new(false), Condvar::new());
/// std::thread::scope(|scope| {
///     scope.spawn(|| {
///         *ready.lock() = true;
///         changed.notify_one();
///     });
///     changed.wait_while(&mut ready.lock(), |ready| !*ready);
/// });
/// ```
#[derive(Default)]
pub struct Condvar {
    queue: WaitQueue,
}

impl Condvar {
    const_fn! {
        /// A condition variable with no waiters.
        pub fn new() -> Self {
            Self { queue: WaitQueue::new(()) }
        }
    }

    /// Wakes the waiter that has waited longest. Returns whether there was one.
    #[inline]
    pub fn notify_one(&self) -> bool {
        self.queue.may_have_waiters() && self.queue.lock().claim_one()
    }

    /// Wakes every waiter. Returns how many there were.
    #[inline]
    pub fn notify_all(&self) -> usize {
        if self.queue.may_have_waiters() { self.queue.lock().claim_all() } else { 0 }
    }

    /// Whether anybody is queued at this instant.
    #[doc(hidden)]
    pub fn has_waiters(&self) -> bool {
        !self.queue.lock().is_empty()
    }

    /// Unlocks the mutex, waits for a notification, and locks it again.
    #[inline]
    pub fn wait<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>) {
        self.wait_with(guard, None);
    }

    /// Like [`wait`](Self::wait), for at most `timeout`. The mutex is held on return either way.
    pub fn wait_for<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) -> WaitTimeoutResult {
        self.wait_with(guard, deadline_after(timeout))
    }

    /// Like [`wait`](Self::wait), until `deadline` at the latest. The mutex is held on return either way.
    pub fn wait_until<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, deadline: Instant) -> WaitTimeoutResult {
        self.wait_with(guard, Some(deadline))
    }

    /// Waits for as long as `condition` holds.
    #[inline]
    pub fn wait_while<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, condition: impl FnMut(&mut T) -> bool) {
        self.wait_while_with(guard, condition, None);
    }

    /// Waits while `condition` holds, for at most `timeout`. It has timed out if the condition still holds.
    pub fn wait_while_for<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: impl FnMut(&mut T) -> bool,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        self.wait_while_with(guard, condition, deadline_after(timeout))
    }

    /// Waits while `condition` holds, until `deadline` at the latest. It has timed out if the condition still holds.
    pub fn wait_while_until<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: impl FnMut(&mut T) -> bool,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        self.wait_while_with(guard, condition, Some(deadline))
    }

    /// Waits from an async task. Dropping the future leaves the mutex unlocked, and passes on any notification it had.
    pub async fn wait_async<'a, T: ?Sized>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        let mutex = MutexGuard::mutex(&guard);
        let mut guard = Some(guard);
        let mut waiter = pin!(Waiter::new(&self.queue));
        let mut unspent = PassOn { condvar: self, waiter: waiter.as_mut(), notified: false };
        // Borrowed exclusively, which keeps the future `Send`.
        let (waiter, guard) = (&mut unspent.waiter, &mut guard);
        poll_fn(move |context| self.poll(waiter.as_ref(), Caller::task(context), || drop(guard.take()))).await;
        unspent.notified = true;
        let guard = mutex.lock_async().await;
        unspent.notified = false;
        guard
    }

    /// Waits with a mutex that has no guard. Returns whether it was notified, with the mutex held either way.
    ///
    /// # Safety
    ///
    /// The caller must hold `mutex`.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn wait_raw(&self, mutex: &RawMutex, deadline: Option<Instant>) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            if deadline.is_none() && host::park_and_unlock(self, mutex) {
                // A ULT that could suspend just now is not inside a poll, so this is not refused.
                mutex.lock();
                return true;
            }
            self.block(mutex, deadline)
        }
    }

    /// For a host: queues a ULT that is off its stack. The host then unlocks the mutex for it.
    ///
    /// `waker` is called under the queue's spin lock.
    ///
    /// # Safety
    ///
    /// The waiter must be unused, and stay where it is until `waker` has been woken.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn enqueue(&self, waiter: *mut BlockedWaiter, waker: impl FnOnce() -> Waker) {
        // SAFETY: the caller's promise.
        unsafe { self.queue.push_blocked(waiter, waker) }
    }

    /// What its waiters wait for.
    #[doc(hidden)]
    #[inline]
    pub fn reason(&self) -> Reason {
        WAITING.on(self)
    }

    /// # Safety
    ///
    /// The caller must hold `mutex`.
    #[inline(never)]
    unsafe fn block(&self, mutex: &RawMutex, deadline: Option<Instant>) -> bool {
        // Dropped last, on a panic too, since the caller's guard will unlock.
        let mut relock = Relock(None);
        let waiter = pin!(Waiter::new(&self.queue));
        let mut unlock = || {
            relock.0 = Some(mutex);
            // SAFETY: the caller holds the mutex, and `poll` calls this once.
            unsafe { mutex.unlock() };
        };
        block_on(&self.reason(), deadline, |caller| self.poll(waiter.as_ref(), caller, &mut unlock)).is_some()
            || waiter.cancel() == Cancelled::Notified
    }

    #[inline]
    fn wait_with<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, deadline: Option<Instant>) -> WaitTimeoutResult {
        // SAFETY: the guard holds the mutex, and its exclusive borrow keeps the data out of reach meanwhile.
        WaitTimeoutResult(!unsafe { self.wait_raw(MutexGuard::raw(guard), deadline) })
    }

    #[inline]
    fn wait_while_with<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
        deadline: Option<Instant>,
    ) -> WaitTimeoutResult {
        while condition(guard) {
            if self.wait_with(guard, deadline).timed_out() {
                return WaitTimeoutResult(condition(guard));
            }
        }
        WaitTimeoutResult(false)
    }

    /// The first poll queues before it unlocks, so whoever takes the mutex next finds the waiter.
    #[inline(always)]
    fn poll(&self, waiter: Pin<&Waiter<'_>>, caller: Caller<'_>, unlock: impl FnOnce()) -> Poll<()> {
        if !waiter.is_idle() {
            return waiter.poll_notified(caller);
        }
        waiter.arm(caller);
        self.queue.lock().push_back(waiter);
        unlock();
        Poll::Pending
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Condvar").finish_non_exhaustive()
    }
}

/// Locks a mutex again when dropped.
struct Relock<'m>(Option<&'m RawMutex>);

impl Drop for Relock<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(mutex) = self.0 {
            // If this wait is refused with a panic, the second one, made while unwinding, is not.
            let mut again = Relock(Some(mutex));
            mutex.lock();
            again.0 = None;
        }
    }
}

/// Gives the next waiter a notification that an async wait received but did not live to return.
struct PassOn<'a, 'c> {
    condvar: &'c Condvar,
    waiter: Pin<&'a mut Waiter<'c>>,
    notified: bool,
}

impl Drop for PassOn<'_, '_> {
    fn drop(&mut self) {
        if self.notified || self.waiter.cancel() == Cancelled::Notified {
            self.condvar.notify_one();
        }
    }
}
