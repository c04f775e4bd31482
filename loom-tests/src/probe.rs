//! Values that fail the model when they are used without the ordering that a primitive promises.
#![allow(unsafe_code)]

use std::alloc::{Layout, dealloc};
use std::cell::RefCell;
use std::ops::Deref;
use std::ptr::NonNull;

use roving_pthread::shim::{Cell, atomic};

/// A number in plain memory, on which loom reports any race.
#[derive(Debug, Default)]
pub struct Plain(Cell<u32>);

// SAFETY: loom runs one thread at a time, and panics before an access that would race.
unsafe impl Sync for Plain {}

impl Plain {
    /// Reads it.
    #[track_caller]
    pub fn get(&self) -> u32 {
        self.0.get()
    }

    /// Writes it.
    #[track_caller]
    pub fn set(&self, value: u32) {
        self.0.set(value);
    }

    /// Adds one.
    #[track_caller]
    pub fn increment(&self) {
        self.set(self.get() + 1);
    }
}

thread_local! {
    /// The memory of this execution's [`Freeable`]s.
    static ALLOCATED: RefCell<Vec<(NonNull<u8>, Layout)>> = const { RefCell::new(Vec::new()) };
}

/// Gives back the memory of the previous execution.
pub(crate) fn reclaim() {
    for (memory, layout) in ALLOCATED.take() {
        // SAFETY: it came from a `Box` of that layout, and the threads that used it have ended.
        unsafe { dealloc(memory.as_ptr(), layout) };
    }
}

/// Lends a value to all the threads of this execution, past which the reference must not be kept. It is not dropped.
pub fn share<T>(value: T) -> &'static T {
    // SAFETY: the memory stays until the execution has ended.
    unsafe { Freeable::new(value).0.as_ref() }
}

/// A pointer such as C holds: copies share one object, with no count, and any holder may free it.
pub struct Freeable<T>(NonNull<T>);

// SAFETY: it lends only `&T`, until one thread drops the value.
unsafe impl<T: Send + Sync> Send for Freeable<T> {}

impl<T> Freeable<T> {
    /// Puts `value` on the heap, for the rest of this execution.
    pub fn new(value: T) -> Self {
        let memory = NonNull::from(Box::leak(Box::new(value)));
        if size_of::<T>() > 0 {
            ALLOCATED.with_borrow_mut(|allocated| allocated.push((memory.cast(), Layout::new::<T>())));
        }
        Self(memory)
    }

    /// Drops the value, and fails the model if any access to its atomics, earlier or later, is not ordered before.
    ///
    /// Call it once. The memory stays, so that a late access reaches loom and is reported.
    pub fn free(self) {
        // SAFETY: the value is dropped once. What stays behind is loom's handles, which are plain indices.
        atomic::free(unsafe { self.0.read() });
    }
}

impl<T> Clone for Freeable<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Freeable<T> {}

impl<T> Deref for Freeable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the memory stays until the execution has ended.
        unsafe { self.0.as_ref() }
    }
}
