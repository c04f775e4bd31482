//! The numbers that windows hold and that teams exchange.
#![allow(unsafe_code)]

use std::any::type_name;
use std::fmt::Debug;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul};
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
    use crate::SystemOperation;

    pub trait Number: Sized {
        const IS_INTEGER: bool;
        const IS_UNSIGNED: bool;

        /// Combines each element of `from` into that of `into`. The operation must have passed `check_operation`.
        fn combine(operation: SystemOperation, from: &[Self], into: &mut [Self]);

        /// A relaxed atomic load. `at` must be aligned and live.
        unsafe fn load(at: *mut Self) -> Self;
        /// A relaxed atomic store. `at` must be aligned and live.
        unsafe fn store(self, at: *mut Self);
    }
}

/// Defines `combine`, from what each of `SystemOperation`'s constructors does to two numbers.
macro_rules! combine {
    ($($name:ident => $combine:expr,)*) => {
        fn combine(operation: SystemOperation, from: &[Self], into: &mut [Self]) {
            $(if is_among(operation, &[SystemOperation::$name]) {
                for (from, into) in from.iter().zip(into) {
                    *into = $combine(*from, *into);
                }
                return;
            })*
            unreachable!("the operation has been checked");
        }
    };
}

macro_rules! elements {
    (integers: $($type:ty => $atomic:ty),*) => {$(
        impl Integer for $type {}

        elements!($type => $atomic {
            const IS_INTEGER: bool = true;
            const IS_UNSIGNED: bool = Self::MIN == 0;

            combine! {
                sum => Self::wrapping_add,
                product => Self::wrapping_mul,
                min => Ord::min,
                max => Ord::max,
                bitwise_and => BitAnd::bitand,
                bitwise_or => BitOr::bitor,
                bitwise_xor => BitXor::bitxor,
                logical_and => |a, b| Self::from(a != 0 && b != 0),
                logical_or => |a, b| Self::from(a != 0 || b != 0),
                logical_xor => |a, b| Self::from((a != 0) != (b != 0)),
            }
        });
    )*};
    (floats: $($type:ty => $atomic:ty),*) => {$(
        elements!($type => $atomic {
            const IS_INTEGER: bool = false;
            const IS_UNSIGNED: bool = false;

            combine! {
                sum => Add::add,
                product => Mul::mul,
                min => Self::min,
                max => Self::max,
            }
        });
    )*};
    ($type:ty => $atomic:ty { $($arithmetic:tt)* }) => {
        impl Element for $type {}

        impl sealed::Number for $type {
            $($arithmetic)*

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
    };
}

elements!(integers: i8 => AtomicU8, i16 => AtomicU16, i32 => AtomicU32, i64 => AtomicU64, isize => AtomicUsize);
elements!(integers: u8 => AtomicU8, u16 => AtomicU16, u32 => AtomicU32, u64 => AtomicU64, usize => AtomicUsize);
elements!(floats: f32 => AtomicU32, f64 => AtomicU64);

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

fn is_among(operation: SystemOperation, known: &[fn() -> SystemOperation]) -> bool {
    known.iter().any(|known| known().as_raw() == operation.as_raw())
}

/// Whether every MPI gets this reduction right. MPICH 4.0 compares unsigned integers as signed, and Open MPI's vector
/// sums of 8 and 16 bits saturate.
pub(crate) fn mpi_can_reduce<T: Element>(operation: SystemOperation) -> bool {
    let compares_unsigned = T::IS_UNSIGNED && is_among(operation, &[SystemOperation::min, SystemOperation::max]);
    let adds_narrow = size_of::<T>() <= 2 && is_among(operation, &[SystemOperation::sum]);
    !compares_unsigned && !adds_narrow
}

/// Refuses what MPI would refuse only on some ranks, or at the target.
pub(crate) fn check_operation<T: Element>(operation: SystemOperation, call: &Reason) -> Result<()> {
    let arithmetic = [SystemOperation::sum, SystemOperation::product, SystemOperation::min, SystemOperation::max];
    if T::IS_INTEGER || is_among(operation, &arithmetic) {
        return Ok(());
    }
    Err(Error::invalid(call, format_args!("a bitwise or logical operation needs integers, not {}", type_name::<T>())))
}

/// Refuses a transfer too long for MPI to count. The margin leaves room for a header.
#[inline]
pub(crate) fn check_size<T>(elements: &[T], call: &Reason) -> Result<()> {
    check_bytes(size_of_val(elements), call)
}

#[inline]
pub(crate) fn check_bytes(size: usize, call: &Reason) -> Result<()> {
    const LARGEST: usize = (1 << 31) - (1 << 24);

    match size {
        ..=LARGEST => Ok(()),
        size => {
            Err(Error::invalid(call, format_args!("it would move {size} bytes, and the most at once is {LARGEST}")))
        }
    }
}
