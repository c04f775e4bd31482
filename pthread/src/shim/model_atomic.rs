//! loom's atomics, with a check for use after free.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Deref;

pub use loom::sync::atomic::*;

thread_local! {
    /// Set during [`free`]. A model's threads all share it, but loom switches between them only at a shared access.
    static FREEING: Cell<bool> = const { Cell::new(false) };
}

/// Drops a value as C frees memory: the model fails unless every access to its atomics happened before.
///
/// An ordinary drop checks nothing, because loom cannot see the order that `std`'s `Arc` gives.
pub fn free<T>(value: T) {
    FREEING.set(true);
    drop(value);
    FREEING.set(false);
}

/// Plain memory beside an atomic, which each access reads and [`free`] writes.
#[derive(Debug, Default)]
struct Witness(loom::cell::UnsafeCell<()>);

// SAFETY: it holds nothing.
unsafe impl Sync for Witness {}

impl Drop for Witness {
    fn drop(&mut self) {
        if FREEING.get() && !std::thread::panicking() {
            self.0.with_mut(|_| ());
        }
    }
}

macro_rules! checked_when_freed {
    ($($name:ident($value:ty)),*) => {$(
        #[doc = concat!("loom's `", stringify!($name), "`, which [`free`] checks.")]
        #[derive(Debug, Default)]
        pub struct $name(loom::sync::atomic::$name, Witness);

        impl $name {
            /// An atomic that holds `value`.
            #[track_caller]
            pub fn new(value: $value) -> Self {
                Self(loom::sync::atomic::$name::new(value), Witness::default())
            }
        }

        impl Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                self.1.0.with(|_| &self.0)
            }
        }
    )*};
}

checked_when_freed!(AtomicBool(bool), AtomicU8(u8), AtomicU32(u32), AtomicU64(u64), AtomicUsize(usize));
