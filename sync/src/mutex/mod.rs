//! A mutex that guards data.
#![allow(unsafe_code)]

mod raw;

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::{Duration, Instant};

use roving_pthread::const_fn;
use roving_pthread::shim::{UnsafeCell, deadline_after};

pub use raw::RawMutex;

/// Mutual exclusion between any mix of ULTs, OS threads and async tasks.
///
/// The guard may be held across a yield or an `.await`. A panic unlocks the mutex and does not poison it. Newcomers
/// may overtake waiters, but a blocking waiter does not starve.
///
/// ```
/// static TOTAL: roving_sync::Mutex<u32> = roving_sync::Mutex::new(0);
///
/// std::thread::scope(|scope| {
///     for _ in 0..4 {
///         scope.spawn(|| *TOTAL.lock() += 1);
///     }
/// });
/// assert_eq!(*TOTAL.lock(), 4);
/// ```
#[derive(Default)]
pub struct Mutex<T: ?Sized> {
    raw: RawMutex,
    data: UnsafeCell<T>,
}

// SAFETY: the lock lets one thread at a time reach the data, which amounts to sending it.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}
impl<T: ?Sized + UnwindSafe> UnwindSafe for Mutex<T> {}
impl<T: ?Sized + RefUnwindSafe> RefUnwindSafe for Mutex<T> {}

impl<T> Mutex<T> {
    const_fn! {
        /// An unlocked mutex that guards `value`.
        pub fn new(value: T) -> Self {
            Self { raw: RawMutex::new(), data: UnsafeCell::new(value) }
        }
    }

    /// Takes the data out.
    pub fn into_inner(self) -> T {
        self.data.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Locks. A ULT that has to wait yields, and an OS thread sleeps.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.raw.lock();
        self.guard()
    }

    /// Locks if nobody holds the mutex.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.raw.try_lock().then(|| self.guard())
    }

    /// Locks, waiting at most `timeout`.
    pub fn try_lock_for(&self, timeout: Duration) -> Option<MutexGuard<'_, T>> {
        self.raw.lock_until(deadline_after(timeout)).then(|| self.guard())
    }

    /// Locks, waiting no later than `deadline`.
    pub fn try_lock_until(&self, deadline: Instant) -> Option<MutexGuard<'_, T>> {
        self.raw.lock_until(Some(deadline)).then(|| self.guard())
    }

    /// Locks from an async task. A future that is dropped, or just left unpolled, holds up nobody.
    pub async fn lock_async(&self) -> MutexGuard<'_, T> {
        self.raw.lock_async().await;
        self.guard()
    }

    /// Whether somebody holds the mutex at this instant.
    pub fn is_locked(&self) -> bool {
        self.raw.is_locked()
    }

    /// Reaches the data without locking, since the borrow is exclusive.
    pub fn get_mut(&mut self) -> &mut T {
        // SAFETY: the exclusive borrow rules out any guard.
        self.data.with_mut(|data| unsafe { &mut *data })
    }

    /// The caller has just locked `raw`.
    #[inline]
    fn guard(&self) -> MutexGuard<'_, T> {
        MutexGuard { mutex: self, _access: PhantomData }
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::debug_lock(out, "Mutex", self.try_lock())
    }
}

/// Access to the data of a locked [`Mutex`]. Dropping it unlocks, on whichever thread that happens.
#[must_use = "the mutex unlocks as soon as the guard is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    mutex: &'a Mutex<T>,
    _access: PhantomData<&'a mut T>,
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// The mutex that `guard` holds.
    pub fn mutex(guard: &Self) -> &'a Mutex<T> {
        guard.mutex
    }

    #[inline]
    pub(crate) fn raw(guard: &Self) -> &'a RawMutex {
        &guard.mutex.raw
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        self.mutex.data.with(|data| unsafe { &*data })
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock, and is borrowed exclusively.
        self.mutex.data.with_mut(|data| unsafe { &mut *data })
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the guard holds the lock, and ends here.
        unsafe { self.mutex.raw.unlock() };
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(out)
    }
}
