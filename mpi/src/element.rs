//! The numbers that windows hold and that teams exchange.
#![allow(unsafe_code)]

use std::any::type_name;
use std::fmt::Debug;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};

use mpi::datatype::Equivalence;
use mpi::ffi::MPI_Datatype;
use mpi::raw::AsRaw;

use crate::reason::Reason;
use crate::{Error, Result, SystemOperation};

/// A primitive integer or floating-point type, of up to 64 bits. Any bits that a peer writes are a valid value.
pub trait Element: Equivalence + Copy + Default + Debug + Send + Sync + sealed::Number + 'static {}

/// An [`Element`] that is an integer.
pub trait Integer: Element {}

mod sealed {
    pub trait Number: Sized {
        const IS_INTEGER: bool;

        /// A relaxed atomic load. `at` must be aligned and live.
        unsafe fn load(at: *mut Self) -> Self;
        /// A relaxed atomic store. `at` must be aligned and live.
        unsafe fn store(self, at: *mut Self);
    }
}

macro_rules! elements {
    (integers: $($type:ty => $atomic:ty),*) => {
        elements!(true: $($type => $atomic),*);
        $(impl Integer for $type {})*
    };
    ($is_integer:literal: $($type:ty => $atomic:ty),*) => {$(
        impl Element for $type {}

        impl sealed::Number for $type {
            const IS_INTEGER: bool = $is_integer;

            #[inline]
            unsafe fn load(at: *mut Self) -> Self {
                // SAFETY: the caller vouches for the address, and the two types have one size and alignment.
                Self::from_ne_bytes(unsafe { <$atomic>::from_ptr(at.cast()) }.load(Relaxed).to_ne_bytes())
            }

            #[inline]
            unsafe fn store(self, at: *mut Self) {
                // SAFETY: as above, and any bits are a valid integer.
                unsafe { <$atomic>::from_ptr(at.cast()).store(std::mem::transmute_copy(&self), Relaxed) };
            }
        }
    )*};
}

elements!(integers: i8 => AtomicU8, i16 => AtomicU16, i32 => AtomicU32, i64 => AtomicU64, isize => AtomicUsize);
elements!(integers: u8 => AtomicU8, u16 => AtomicU16, u32 => AtomicU32, u64 => AtomicU64, usize => AtomicUsize);
elements!(false: f32 => AtomicU32, f64 => AtomicU64);

#[inline]
pub(crate) fn datatype<T: Element>() -> MPI_Datatype {
    T::equivalent_datatype().as_raw()
}

pub(crate) fn bytes<T: Element>(elements: &[T]) -> &[u8] {
    // SAFETY: an element has no padding.
    unsafe { slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}

pub(crate) fn bytes_mut<T: Element>(elements: &mut [T]) -> &mut [u8] {
    // SAFETY: an element has no padding, and any bits are a valid one.
    unsafe { slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements)) }
}

/// Refuses what MPI would refuse only on some ranks, or at the target.
pub(crate) fn check_operation<T: Element>(operation: SystemOperation, call: &Reason) -> Result<()> {
    let arithmetic = [SystemOperation::sum, SystemOperation::product, SystemOperation::min, SystemOperation::max];
    if T::IS_INTEGER || arithmetic.iter().any(|known| known().as_raw() == operation.as_raw()) {
        return Ok(());
    }
    Err(Error::invalid(call, format_args!("a bitwise or logical operation needs integers, not {}", type_name::<T>())))
}

/// Refuses a transfer too long for MPI to count. The margin leaves room for a header.
#[inline]
pub(crate) fn check_size<T>(elements: &[T], call: &Reason) -> Result<()> {
    const LARGEST: usize = (1 << 31) - (1 << 24);

    match size_of_val(elements) {
        ..=LARGEST => Ok(()),
        size => {
            Err(Error::invalid(call, format_args!("it would move {size} bytes, and the most at once is {LARGEST}")))
        }
    }
}
