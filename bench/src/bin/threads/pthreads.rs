//! The C library's mutex and condition variable.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};

use crate::blocking::Locks;

/// The workloads never move one that is in use.
pub struct PthreadLocks {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    counter: UnsafeCell<u64>,
    condvar: UnsafeCell<libc::pthread_cond_t>,
}

// SAFETY: the mutex guards the counter.
unsafe impl Sync for PthreadLocks {}

impl Default for PthreadLocks {
    fn default() -> Self {
        Self {
            mutex: libc::PTHREAD_MUTEX_INITIALIZER.into(),
            counter: 0.into(),
            condvar: libc::PTHREAD_COND_INITIALIZER.into(),
        }
    }
}

pub struct Guard<'a>(&'a PthreadLocks);

impl Locks for PthreadLocks {
    type Guard<'a> = Guard<'a>;

    fn lock(&self) -> Guard<'_> {
        // SAFETY: the mutex is initialised.
        unsafe { libc::pthread_mutex_lock(self.mutex.get()) };
        Guard(self)
    }

    fn wait<'a>(&'a self, guard: Guard<'a>) -> Guard<'a> {
        // SAFETY: the guard holds the mutex.
        unsafe { libc::pthread_cond_wait(self.condvar.get(), guard.0.mutex.get()) };
        guard
    }

    fn notify_one(&self) {
        // SAFETY: the condition variable is initialised.
        unsafe { libc::pthread_cond_signal(self.condvar.get()) };
    }

    fn notify_all(&self) {
        // SAFETY: as above.
        unsafe { libc::pthread_cond_broadcast(self.condvar.get()) };
    }
}

impl Deref for Guard<'_> {
    type Target = u64;

    fn deref(&self) -> &u64 {
        // SAFETY: the guard holds the mutex.
        unsafe { &*self.0.counter.get() }
    }
}

impl DerefMut for Guard<'_> {
    fn deref_mut(&mut self) -> &mut u64 {
        // SAFETY: as above.
        unsafe { &mut *self.0.counter.get() }
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { libc::pthread_mutex_unlock(self.0.mutex.get()) };
    }
}
