//! Which elements of a window an operation touches.

use crate::reason::Reason;
use crate::{Error, Result};

/// Equal blocks at equal distances in a window, such as a tile of a matrix. The local buffer holds them end to end,
/// and its length says how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided {
    /// The index of the first element.
    pub start: usize,
    /// The number of elements in a block.
    pub block: usize,
    /// How far each block's start is from the last one's. It is at least `block`.
    pub stride: usize,
}

impl Strided {
    /// `count` elements in a row.
    #[inline]
    pub(super) fn run(start: usize, count: usize) -> Self {
        Self { start, block: count.max(1), stride: count.max(1) }
    }

    /// Checks that `count` elements laid out like this fit a window of `length`.
    #[inline(always)]
    pub(super) fn check(self, count: usize, length: usize, call: &Reason) -> Result<()> {
        let Self { start, block, stride } = self;
        if block == 0 || stride < block || !count.is_multiple_of(block) {
            return Err(self.misshapen(count, call));
        }
        let extent = (count / block).checked_sub(1).map_or(0, |gaps| gaps as u128 * stride as u128 + block as u128);
        let end = start as u128 + extent;
        if end > length as u128 {
            let last = (end - 1).max(start as u128);
            return Err(Error::invalid(call, format_args!("index {last} is out of range for a window of {length}")));
        }
        Ok(())
    }

    #[cold]
    fn misshapen(self, count: usize, call: &Reason) -> Error {
        match self {
            Self { block: 0, .. } => Error::invalid(call, "a block needs an element"),
            Self { block, stride, .. } if stride < block => {
                Error::invalid(call, format_args!("blocks of {block} would overlap at a stride of {stride}"))
            }
            Self { block, .. } => {
                Error::invalid(call, format_args!("{count} elements do not make whole blocks of {block}"))
            }
        }
    }

    /// Where each block of `count` elements starts, in the local buffer and in the window.
    #[inline]
    pub(super) fn starts(self, count: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..count / self.block).map(move |nth| (nth * self.block, self.start + nth * self.stride))
    }
}
