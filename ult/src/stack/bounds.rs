//! Where a stack is, and the sizes that stacks come in.

use std::ops::Range;

use super::guard::{GUARD_SIZE, page_size};

/// Enough for the scheduler's own frames, even unoptimised, and a small body. A smaller request is rounded up to this.
const MIN_SIZE: usize = 32 << 10;
/// No address space holds this, so a larger request fails when it is mapped.
const MAX_SIZE: usize = 1 << 60;
/// There are two to the power of this many classes of size in each doubling.
const CLASS_BITS: u32 = 2;

/// Where a ULT's stack is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    /// Its lowest usable address, or zero while the ULT has none.
    pub bottom: usize,
    /// Its size in bytes.
    pub size: usize,
}

impl Stack {
    /// The part to run on. Tops are staggered, because stacks with one page offset would share their cache sets.
    #[inline]
    pub(crate) fn staggered(self) -> Range<usize> {
        let colour = (self.bottom >> 12).wrapping_mul(0x9e37_79b9) >> 20 & 31;
        self.bottom..self.bottom + self.size - colour * 64
    }

    /// All of it, up to an aligned top.
    pub(crate) fn whole(self) -> Range<usize> {
        self.bottom..(self.bottom + self.size) & !15
    }

    /// The place of its guard, if it is one of ours.
    pub(crate) fn guard(self) -> Range<usize> {
        self.bottom.saturating_sub(GUARD_SIZE)..self.bottom
    }
}

/// The least size that serves a request.
pub(crate) fn exact_size(requested: usize) -> usize {
    round_up(requested.clamp(MIN_SIZE, MAX_SIZE), page_size())
}

/// The size of a request's class, which is at most a quarter more. ULTs with many sizes then share a few kinds of stack.
pub(crate) fn class_size(requested: usize) -> usize {
    let size = exact_size(requested);
    round_up(size, 1 << (size.ilog2() - CLASS_BITS))
}

/// Unlike `next_multiple_of`, it does not divide.
fn round_up(size: usize, power_of_two: usize) -> usize {
    (size + power_of_two - 1) & !(power_of_two - 1)
}

/// Counts the classes from zero, for a size that is a class's.
#[inline]
pub(super) const fn class_number(size: usize) -> usize {
    let within_doubling = size >> (size.ilog2() - CLASS_BITS) & ((1 << CLASS_BITS) - 1);
    ((size.ilog2() - MIN_SIZE.ilog2()) << CLASS_BITS) as usize + within_doubling
}
