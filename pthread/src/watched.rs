//! A cell that one thread uses, and that others may glance at.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::transmute_copy;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// False only in the build that the benchmark compares with, to learn what diagnosis costs while it is off.
pub const HAS_DIAGNOSIS: bool = !cfg!(roving_without_diagnosis);

/// A [`Cell`] whose stores are atomic, which costs its owner nothing. A glance is only a hint, so loom does not see it.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Watched<T: Word>(Cell<T>);

/// What a [`Watched`] can hold.
///
/// # Safety
///
/// It must have no padding, and the size and alignment of a thin pointer.
pub unsafe trait Word: Copy {}

// SAFETY: as the trait asks.
unsafe impl Word for usize {}
// SAFETY: as the trait asks.
unsafe impl<T> Word for *const T {}
// SAFETY: as the trait asks.
unsafe impl<T> Word for std::ptr::NonNull<T> {}

impl<T: Word> Watched<T> {
    /// Wraps a value.
    pub const fn new(value: T) -> Self {
        Self(Cell::new(value))
    }

    /// The value, for the owner.
    #[inline(always)]
    pub fn get(&self) -> T {
        self.0.get()
    }

    /// Stores a value.
    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: `T` is a `Word`, and the only accesses that can race with this are atomic loads of the same size.
        unsafe { AtomicPtr::<()>::from_ptr(self.0.as_ptr().cast()).store(transmute_copy(&value), Relaxed) };
    }

    /// Stores a value, and returns the earlier one.
    #[inline(always)]
    pub fn replace(&self, value: T) -> T {
        let earlier = self.get();
        self.set(value);
        earlier
    }

    /// A recent value. This alone may be called from another thread.
    pub fn glance(&self) -> T {
        // SAFETY: as in `set`, which stored a `T`.
        unsafe { transmute_copy(&AtomicPtr::<()>::from_ptr(self.0.as_ptr().cast()).load(Relaxed)) }
    }
}

impl Watched<usize> {
    /// Adds one.
    #[inline(always)]
    pub fn count(&self) {
        if HAS_DIAGNOSIS {
            // SAFETY: as in `set`. With the load atomic too, the compiler makes one instruction of the two.
            let count = unsafe { AtomicUsize::from_ptr(self.0.as_ptr()) };
            count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }
}
