//! A mutex that its holder can lock again.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::task::Waker;
use std::time::{Duration, Instant};

use roving_pthread::const_fn;
use roving_pthread::shim::atomic::AtomicUsize;
use roving_pthread::shim::atomic::Ordering::Relaxed;
use roving_pthread::shim::{Cell, deadline_after};

use crate::RawMutex;
use crate::wait::host::{caller_id, reserve_caller_id};

/// A recursive mutex that guards no data. It is valid when all zero, and needs no destructor.
#[derive(Default)]
pub struct RawReentrantMutex {
    mutex: RawMutex,
    /// The holder's [`caller_id`], or zero. Only the holder writes its own number, so nobody else can read it as theirs.
    owner: AtomicUsize,
    /// How many times the holder has locked it again.
    repeats: Cell<usize>,
}

// SAFETY: only the holder of `mutex` touches `repeats`.
unsafe impl Sync for RawReentrantMutex {}

impl RawReentrantMutex {
    const_fn! {
        /// An unlocked mutex.
        pub fn new() -> Self {
            Self { mutex: RawMutex::new(), owner: AtomicUsize::new(0), repeats: Cell::new(0) }
        }
    }

    /// Locks, waiting for as long as it takes.
    #[inline]
    pub fn lock(&self) {
        self.lock_until(None);
    }

    /// Locks, unless the deadline comes first. Returns whether it did.
    #[inline]
    pub fn lock_until(&self, deadline: Option<Instant>) -> bool {
        self.enter(|| self.mutex.lock_until(deadline))
    }

    /// Locks if nobody else holds the mutex. Returns whether it did.
    #[inline]
    pub fn try_lock(&self) -> bool {
        self.enter(|| self.mutex.try_lock())
    }

    /// Whether anybody holds the mutex at this instant.
    #[inline]
    pub fn is_locked(&self) -> bool {
        self.mutex.is_locked()
    }

    /// Whether the calling ULT, or else OS thread, holds the mutex.
    #[inline]
    pub fn is_owned_by_caller(&self) -> bool {
        self.owner.load(Relaxed) == caller_id()
    }

    /// Undoes one lock. The store that frees the mutex is the last access to it.
    ///
    /// # Safety
    ///
    /// The caller must hold the mutex.
    #[inline]
    pub unsafe fn unlock(&self) {
        if let Some(fewer) = self.repeats.get().checked_sub(1) {
            self.repeats.set(fewer);
        } else {
            self.owner.store(0, Relaxed);
            // SAFETY: the caller holds it, and this is the outermost unlock.
            unsafe { self.mutex.unlock() };
        }
    }

    /// Lends the plain mutex inside to `wait`, such as a condvar's, and then restores the owner and the depth.
    ///
    /// # Safety
    ///
    /// The caller must hold the mutex, and `wait` must return with the plain one held, and not unwind.
    pub unsafe fn with_unowned<R>(&self, wait: impl FnOnce(&RawMutex) -> R) -> R {
        let repeats = self.repeats.replace(0);
        self.owner.store(0, Relaxed);
        let result = wait(&self.mutex);
        self.owner.store(caller_id(), Relaxed);
        self.repeats.set(repeats);
        result
    }

    #[inline]
    fn enter(&self, lock: impl FnOnce() -> bool) -> bool {
        let caller = caller_id();
        if self.owner.load(Relaxed) == caller {
            self.repeats.set(self.repeats.get().checked_add(1).expect("a recursive mutex was locked too many times"));
        } else if lock() {
            self.owner.store(caller, Relaxed);
        } else {
            return false;
        }
        true
    }
}

/// A mutex that the ULT or OS thread that holds it can lock again.
///
/// Two ULTs on one worker exclude each other, which a lock keyed by OS thread would not do. Guards give shared access
/// only, so put a `Cell` or `RefCell` inside. There is no async form, because a task has no identity to lock under.
///
/// ```
/// let depth = roving_sync::ReentrantMutex::new(std::cell::Cell::new(0));
/// let outer = depth.lock();
/// depth.lock().set(2);
/// assert_eq!(outer.get(), 2);
/// ```
#[derive(Default)]
pub struct ReentrantMutex<T: ?Sized> {
    raw: RawReentrantMutex,
    data: T,
}

// SAFETY: one ULT or OS thread at a time reaches the data, which amounts to sending it.
unsafe impl<T: ?Sized + Send> Sync for ReentrantMutex<T> {}
impl<T: ?Sized + UnwindSafe> UnwindSafe for ReentrantMutex<T> {}
impl<T: ?Sized + RefUnwindSafe> RefUnwindSafe for ReentrantMutex<T> {}

impl<T> ReentrantMutex<T> {
    const_fn! {
        /// An unlocked mutex that guards `value`.
        pub fn new(value: T) -> Self {
            Self { raw: RawReentrantMutex::new(), data: value }
        }
    }

    /// Takes the data out.
    pub fn into_inner(self) -> T {
        self.data
    }
}

impl<T: ?Sized> ReentrantMutex<T> {
    /// Locks, at once if the caller holds the mutex already.
    #[inline]
    pub fn lock(&self) -> ReentrantMutexGuard<'_, T> {
        self.raw.lock();
        self.guard()
    }

    /// Locks if nobody else holds the mutex.
    #[inline]
    pub fn try_lock(&self) -> Option<ReentrantMutexGuard<'_, T>> {
        self.raw.try_lock().then(|| self.guard())
    }

    /// Locks, waiting at most `timeout`.
    pub fn try_lock_for(&self, timeout: Duration) -> Option<ReentrantMutexGuard<'_, T>> {
        self.raw.lock_until(deadline_after(timeout)).then(|| self.guard())
    }

    /// Locks, waiting no later than `deadline`.
    pub fn try_lock_until(&self, deadline: Instant) -> Option<ReentrantMutexGuard<'_, T>> {
        self.raw.lock_until(Some(deadline)).then(|| self.guard())
    }

    /// Whether anybody holds the mutex at this instant.
    pub fn is_locked(&self) -> bool {
        self.raw.is_locked()
    }

    /// Whether the calling ULT, or else OS thread, holds the mutex.
    pub fn is_owned_by_current_thread(&self) -> bool {
        self.raw.is_owned_by_caller()
    }

    /// Reaches the data without locking, since the borrow is exclusive.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.data
    }

    /// The caller has just locked `raw`.
    #[inline]
    fn guard(&self) -> ReentrantMutexGuard<'_, T> {
        ReentrantMutexGuard { mutex: self, _owner: reserve_caller_id(), _stays_with_owner: PhantomData }
    }
}

impl<T> From<T> for ReentrantMutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for ReentrantMutex<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::debug_lock(out, "ReentrantMutex", self.try_lock())
    }
}

/// Shared access to the data of a locked [`ReentrantMutex`]. It cannot leave the OS thread that locked:
///
/// ```compile_fail
/// static MUTEX: roving_sync::ReentrantMutex<()> = roving_sync::ReentrantMutex::new(());
/// let guard = MUTEX.lock();
/// std::thread::spawn(move || drop(guard));
/// ```
#[must_use = "the mutex unlocks as soon as the guard is dropped"]
pub struct ReentrantMutexGuard<'a, T: ?Sized> {
    mutex: &'a ReentrantMutex<T>,
    /// A guard can outlive its ULT, in a neighbour's hands. A ULT that got the same number could then enter anywhere.
    _owner: Option<Waker>,
    _stays_with_owner: PhantomData<*const ()>,
}

// SAFETY: a shared guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for ReentrantMutexGuard<'_, T> {}

impl<T: ?Sized> Deref for ReentrantMutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.mutex.data
    }
}

impl<T: ?Sized> Drop for ReentrantMutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the guard stands for one lock by this caller, and ends here.
        unsafe { self.mutex.raw.unlock() };
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for ReentrantMutexGuard<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(out)
    }
}
