//! A reader-writer lock that guards data.
#![allow(unsafe_code)]

mod raw;

use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use roving_pthread::const_fn;
use roving_pthread::shim::{UnsafeCell, deadline_after};

pub use raw::RawRwLock;

/// Many readers or one writer, from any mix of ULTs, OS threads and async tasks.
///
/// Guards may be held across a yield or an `.await`, and a panic does not poison the lock. New readers wait behind a
/// waiting writer, so a reader that locks again must use [`read_recursive`](Self::read_recursive). No blocking waiter
/// starves.
///
/// ```
/// let table = roving_sync::RwLock::new(vec![1]);
/// table.write().push(2);
/// let (first, second) = (table.read(), table.read());
/// assert_eq!(first[0] + second[1], 3);
/// assert!(table.try_write().is_none());
/// ```
#[derive(Default)]
pub struct RwLock<T: ?Sized> {
    raw: RawRwLock,
    data: UnsafeCell<T>,
}

// SAFETY: readers share the data, and a writer has it alone, which amounts to sending it.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}
impl<T: ?Sized + UnwindSafe> UnwindSafe for RwLock<T> {}
impl<T: ?Sized + RefUnwindSafe> RefUnwindSafe for RwLock<T> {}

impl<T> RwLock<T> {
    const_fn! {
        /// An unlocked lock that guards `value`.
        pub fn new(value: T) -> Self {
            Self { raw: RawRwLock::new(), data: UnsafeCell::new(value) }
        }
    }

    /// Takes the data out.
    pub fn into_inner(self) -> T {
        self.data.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Locks for reading. A ULT that has to wait yields, and an OS thread sleeps.
    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.raw.read_until(None);
        RwLockReadGuard(self)
    }

    /// Locks for reading, ahead of any waiting writer. A reader can do this without deadlock, but it can starve writers.
    pub fn read_recursive(&self) -> RwLockReadGuard<'_, T> {
        // If the try fails a writer holds the lock, so the caller is no reader, and can take its turn.
        self.try_read().unwrap_or_else(|| self.read())
    }

    /// Locks for reading if no writer holds the lock.
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.raw.try_read().then(|| RwLockReadGuard(self))
    }

    /// Locks for reading, waiting at most `timeout`.
    pub fn try_read_for(&self, timeout: Duration) -> Option<RwLockReadGuard<'_, T>> {
        self.raw.read_until(deadline_after(timeout)).then(|| RwLockReadGuard(self))
    }

    /// Locks for reading, waiting no later than `deadline`.
    pub fn try_read_until(&self, deadline: Instant) -> Option<RwLockReadGuard<'_, T>> {
        self.raw.read_until(Some(deadline)).then(|| RwLockReadGuard(self))
    }

    /// Locks for reading from an async task. A future that is dropped, or woken and left unpolled, holds up nobody.
    pub async fn read_async(&self) -> RwLockReadGuard<'_, T> {
        self.raw.read_async().await;
        RwLockReadGuard(self)
    }

    /// Locks for writing. A ULT that has to wait yields, and an OS thread sleeps.
    #[inline]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.raw.write_until(None);
        RwLockWriteGuard(self)
    }

    /// Locks for writing if nobody holds the lock.
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        self.raw.try_write().then(|| RwLockWriteGuard(self))
    }

    /// Locks for writing, waiting at most `timeout`.
    pub fn try_write_for(&self, timeout: Duration) -> Option<RwLockWriteGuard<'_, T>> {
        self.raw.write_until(deadline_after(timeout)).then(|| RwLockWriteGuard(self))
    }

    /// Locks for writing, waiting no later than `deadline`.
    pub fn try_write_until(&self, deadline: Instant) -> Option<RwLockWriteGuard<'_, T>> {
        self.raw.write_until(Some(deadline)).then(|| RwLockWriteGuard(self))
    }

    /// Locks for writing from an async task. A future that is dropped, or woken and left unpolled, holds up nobody.
    pub async fn write_async(&self) -> RwLockWriteGuard<'_, T> {
        self.raw.write_async().await;
        RwLockWriteGuard(self)
    }

    /// Whether anybody holds the lock at this instant.
    pub fn is_locked(&self) -> bool {
        self.raw.is_locked()
    }

    /// Whether a writer holds the lock at this instant.
    pub fn is_locked_exclusive(&self) -> bool {
        self.raw.is_locked_exclusive()
    }

    /// Reaches the data without locking, since the borrow is exclusive.
    pub fn get_mut(&mut self) -> &mut T {
        // SAFETY: the exclusive borrow rules out any guard.
        self.data.with_mut(|data| unsafe { &mut *data })
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::debug_lock(out, "RwLock", self.try_read())
    }
}

/// Shared access to the data of a [`RwLock`]. Dropping it unlocks, on whichever thread that happens.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized>(&'a RwLock<T>);

/// Exclusive access to the data of a [`RwLock`]. Dropping it unlocks, on whichever thread that happens.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized>(&'a RwLock<T>);

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Turns a write into a read, with no writer in between.
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        let lock = mem::ManuallyDrop::new(guard).0;
        // SAFETY: the guard held the lock for writing, and will not unlock.
        unsafe { lock.raw.downgrade() };
        RwLockReadGuard(lock)
    }
}

macro_rules! guards {
    ($($guard:ident: $unlock:ident),*) => {$(
        impl<T: ?Sized> Deref for $guard<'_, T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                // SAFETY: the guard keeps out every writer but itself.
                self.0.data.with(|data| unsafe { &*data })
            }
        }

        impl<T: ?Sized> Drop for $guard<'_, T> {
            #[inline]
            fn drop(&mut self) {
                // SAFETY: the guard holds the lock in that mode, and ends here.
                unsafe { self.0.raw.$unlock() };
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(out)
            }
        }
    )*};
}

guards!(RwLockReadGuard: unlock_read, RwLockWriteGuard: unlock_write);

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock alone, and is borrowed exclusively.
        self.0.data.with_mut(|data| unsafe { &mut *data })
    }
}
