//! Objects that live in memory which C has initialised.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ops::Deref;

/// The layout of `ABT_mutex_memory` and its like: an `int` that the initialiser chooses, and then zeros.
///
/// It is aligned only as an `int` is, so the primitive sits at the first multiple of 8 after that `int`. An object on
/// the heap has the same layout.
#[repr(C)]
pub struct Memory<T> {
    pub first: c_int,
    rest: UnsafeCell<[c_int; 15]>,
    primitive: PhantomData<T>,
}

/// A primitive that can live in a [`Memory`].
///
/// # Safety
///
/// It must be valid when all zero, and may be changed only through shared references.
pub unsafe trait Zeroable {}

impl<T> Memory<T> {
    pub fn new(first: c_int) -> Self {
        Self { first, rest: [0; _].into(), primitive: PhantomData }
    }

    /// # Safety
    ///
    /// The memory must only ever be used as a `P`.
    #[inline]
    pub unsafe fn view<P: Zeroable>(&self) -> &P {
        const { assert!(size_of::<P>() <= 56 && align_of::<P>() <= 8) };
        let start = self.rest.get().map_addr(|address| (address + 4) & !7);
        // SAFETY: `start` is aligned, at least 56 bytes follow it, and they began as zeros.
        unsafe { &*start.cast() }
    }
}

impl<T: Zeroable> Deref for Memory<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the type parameter says what the memory is used as.
        unsafe { self.view() }
    }
}
