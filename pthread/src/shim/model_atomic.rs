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

macro_rules! checked_when_freed {
    ($($name:ident($value:ty)),* => $check:expr) => {$(
        #[doc = concat!("loom's `", stringify!($name), "`, which [`free`] checks.")]
        #[derive(Debug, Default)]
        pub struct $name(loom::sync::atomic::$name);

        impl $name {
            /// An atomic that holds `value`.
            #[track_caller]
            pub fn new(value: $value) -> Self {
                Self(loom::sync::atomic::$name::new(value))
            }
        }

        impl Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                let check: fn(&mut loom::sync::atomic::$name) = $check;
                if FREEING.get() && !std::thread::panicking() {
                    check(&mut self.0);
                }
            }
        }
    )*};
}

checked_when_freed!(AtomicU8(u8), AtomicU32(u32), AtomicU64(u64), AtomicUsize(usize) => |word| word.with_mut(|_| ()));
// This one has no `with_mut`, so only a late store is caught, and not a late load.
checked_when_freed!(AtomicBool(bool) => |flag| {
    // SAFETY: the borrow is exclusive.
    unsafe { flag.unsync_load() };
});
