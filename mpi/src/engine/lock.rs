//! A lock that pollers take all the time, and that must not starve its other callers.
//!
//! It never sleeps, so an async poll may take it. Such a poll cannot yield either, so the holder keeps its thread, even
//! on an MPI that is built on Roving and would switch ULTs in its calls.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use roving_pthread::shim::UnsafeCell;
use roving_pthread::shim::atomic::{AtomicU32, AtomicUsize};
use roving_pthread::{Backoff, const_fn};
use roving_sync::wait::host::caller_id;
use roving_ult::{NoSuspend, no_suspend};

/// How many rounds the pollers sit out for a caller. It is bounded, since that caller may have lost its CPU.
const COURTESY: u32 = 64;

pub(crate) struct Lock<T> {
    /// By `caller_id`, or zero.
    holder: AtomicUsize,
    /// How many more rounds the pollers sit out. It is only a hint.
    courtesy: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    const_fn! {
        pub fn new(value: T) -> Self {
            Self { holder: AtomicUsize::new(0), courtesy: AtomicU32::new(0), value: UnsafeCell::new(value) }
        }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_slow())
    }

    /// Takes the lock only if nobody holds it or waits for it.
    #[inline]
    pub fn lock_to_poll(&self) -> Option<Guard<'_, T>> {
        if let Some(left) = self.courtesy.load(Relaxed).checked_sub(1) {
            self.courtesy.store(left, Relaxed);
            return None;
        }
        self.try_lock()
    }

    /// Whether the caller holds it, as one inside a callback of MPI's may.
    #[inline]
    pub fn is_held_by_caller(&self) -> bool {
        self.holder.load(Relaxed) == caller_id()
    }

    #[inline]
    fn try_lock(&self) -> Option<Guard<'_, T>> {
        // Acquire: pairs with the release in `Guard::drop`.
        self.holder.compare_exchange(0, caller_id(), Acquire, Relaxed).ok().map(|_| Guard(self, no_suspend()))
    }

    #[cold]
    fn lock_slow(&self) -> Guard<'_, T> {
        let mut backoff = Backoff::default();
        loop {
            self.courtesy.store(COURTESY, Relaxed);
            backoff.snooze();
            if let Some(guard) = self.try_lock() {
                self.courtesy.store(0, Relaxed);
                return guard;
            }
        }
    }
}

pub(crate) struct Guard<'l, T>(&'l Lock<T>, #[expect(dead_code, reason = "it is only dropped")] NoSuspend);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: we hold the lock.
        self.0.value.with(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: we hold the lock, and the guard is borrowed exclusively.
        self.0.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // Release: pairs with the acquire in `try_lock`.
        self.0.holder.store(0, Release);
    }
}
