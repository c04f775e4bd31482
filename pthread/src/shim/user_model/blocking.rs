//! The futex and the internal mutex, on which a thread of the model can sleep.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::atomic::AtomicU32;
use super::clock;
use super::failure::{has_given_up, or_fail_model};
use super::site::{Objects, Site};

/// A word that a thread can sleep on.
#[derive(Debug)]
pub(crate) struct Futex {
    pub word: AtomicU32,
}

impl Futex {
    pub const fn new(value: u32) -> Self {
        Self { word: AtomicU32::new(value) }
    }

    pub fn wait(&self, expected: u32, deadline: Option<Instant>) {
        if let Some(deadline) = deadline {
            return clock::sleep_until(deadline);
        }
        let objects = self.word.1.objects().expect("a destructor cannot wait once its model has failed");
        // Nothing between the look and the sleep is a step of the model.
        if self.word.load(Relaxed) == expected {
            *crate::lock(&objects.sleeper) = Some(loom::thread::current());
            or_fail_model(loom::thread::park);
            *crate::lock(&objects.sleeper) = None;
        }
    }

    pub fn wake(&self) {
        // Only a thread that is parked is unparked, since loom's `unpark` would also end a wait for a mutex.
        if let Some(sleeper) = self.word.1.objects().and_then(|objects| crate::lock(&objects.sleeper).take()) {
            sleeper.unpark();
        }
    }
}

/// A mutex whose holder may take steps of the model.
#[derive(Debug, Default)]
pub struct Mutex<T>(UnsafeCell<T>, Site);

// SAFETY: a site serves one model at a time, and its turn lets one thread of that model at a time reach the data. Once
// the model has failed, no thread that has a guard goes on.
unsafe impl<T: Send> Sync for Mutex<T> {}
impl<T> RefUnwindSafe for Mutex<T> {}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value), Site::new())
    }
}

/// Access to the data of a locked [`Mutex`].
pub struct MutexGuard<'a, T> {
    data: &'a mut T,
    turn: Option<(loom::sync::MutexGuard<'a, ()>, Arc<Objects>)>,
}

/// [`lock`](crate::lock), for a mutex that loom sees.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // SAFETY: the `Arc` is kept beside the guard that borrows from it, and is dropped after that guard.
    let turn = mutex.1.objects().map(|objects| (unsafe { &*Arc::as_ptr(&objects) }.take_turn(), objects));
    // SAFETY: as for `Sync`.
    MutexGuard { data: unsafe { &mut *mutex.0.get() }, turn }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.data
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.data
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        if has_given_up() {
            std::mem::forget(self.turn.take());
        }
    }
}
