//! `std`'s atomics, each access to which is a step of the model.

use std::sync::atomic;
pub use std::sync::atomic::{Ordering, fence};

use super::site::Site;

/// One of `std`'s atomics.
#[derive(Debug, Default)]
pub struct Atomic<A>(A, pub(super) Site);

macro_rules! steps {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        /// As in `std`.
        pub fn $name(&self, $($argument: $type),*) -> $result {
            self.1.step();
            self.0.$name($($argument),*)
        }
    )*};
}

macro_rules! atomics {
    ($($name:ident$(<$pointee:ident>)?($value:ty) $($update:ident)*;)*) => {$(
        /// As in `std`.
        pub type $name$(<$pointee>)? = Atomic<atomic::$name$(<$pointee>)?>;

        impl$(<$pointee>)? $name$(<$pointee>)? {
            /// As in `std`.
            pub const fn new(value: $value) -> Self {
                Self(atomic::$name::new(value), Site::new())
            }

            steps! {
                as_ptr() -> *mut $value;
                load(order: Ordering) -> $value;
                store(value: $value, order: Ordering) -> ();
                swap(value: $value, order: Ordering) -> $value;
                compare_exchange(old: $value, new: $value, success: Ordering, failure: Ordering)
                    -> Result<$value, $value>;
                fetch_update(set: Ordering, fetch: Ordering, update: impl FnMut($value) -> Option<$value>)
                    -> Result<$value, $value>;
                $($update(value: $value, order: Ordering) -> $value;)*
            }
        }
    )*};
}

atomics! {
    AtomicPtr<T>(*mut T);
    AtomicBool(bool) fetch_and fetch_or;
    AtomicU8(u8) fetch_and fetch_or fetch_add fetch_sub;
    AtomicU32(u32) fetch_and fetch_or fetch_add fetch_sub;
    AtomicU64(u64) fetch_and fetch_or fetch_add fetch_sub;
    AtomicUsize(usize) fetch_and fetch_or fetch_add fetch_sub;
}
