//! Untyped room inside a descriptor, which saves most ULTs an allocation.

use std::mem::MaybeUninit;

use roving_pthread::shim::UnsafeCell;

type Room = MaybeUninit<[u128; 8]>;

/// Holds one value at a time, in place if it fits and else in a box. It never drops what it holds.
pub struct Payload(UnsafeCell<Room>);

impl Payload {
    pub(super) fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    /// Whether a `T` is held in place.
    pub const fn fits<T>() -> bool {
        size_of::<T>() <= size_of::<Room>() && align_of::<T>() <= align_of::<Room>()
    }

    /// Stores a value, over whatever was there.
    ///
    /// # Safety
    ///
    /// Nobody else may be using the payload.
    #[inline]
    pub unsafe fn put<T>(&self, value: T) {
        // SAFETY: the room is the caller's, and large and aligned enough for what is written.
        self.0.with_mut(|room| unsafe {
            if Self::fits::<T>() { room.cast::<T>().write(value) } else { room.cast::<Box<T>>().write(Box::new(value)) }
        });
    }

    /// Moves the value out.
    ///
    /// # Safety
    ///
    /// The payload must hold a `T`, and nobody else may be using it.
    #[inline]
    pub unsafe fn take<T>(&self) -> T {
        // SAFETY: reads what `put` wrote.
        self.0.with_mut(|room| unsafe {
            if Self::fits::<T>() { room.cast::<T>().read() } else { *room.cast::<Box<T>>().read() }
        })
    }

    /// Borrows the value.
    ///
    /// # Safety
    ///
    /// The payload must hold a `T` for as long as the borrow lasts.
    #[inline]
    pub unsafe fn get<T>(&self) -> &T {
        // SAFETY: reads what `put` wrote.
        self.0.with(|room| unsafe { if Self::fits::<T>() { &*room.cast::<T>() } else { &**room.cast::<Box<T>>() } })
    }
}
