//! What a receive asks for, and what a message carries.

use std::hash::{Hash, Hasher};

use mpi::ffi::MPI_Status;
use mpi::{Rank, Tag};

use crate::raw;

/// A source and a tag, either of which may be MPI's wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// A rank, or `MPI_ANY_SOURCE`.
    pub source: Rank,
    /// A tag, or `MPI_ANY_TAG`.
    pub tag: Tag,
}

impl Hash for Envelope {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(u64::from(self.source as u32) << 32 | u64::from(self.tag as u32));
    }
}

impl Envelope {
    /// That of a message.
    #[inline]
    pub(crate) fn of(status: &MPI_Status) -> Self {
        Self { source: status.MPI_SOURCE, tag: status.MPI_TAG }
    }

    /// Whether some message would match both.
    pub(crate) fn overlaps(self, other: Self) -> bool {
        let agree = |one, other, any| one == other || one == any || other == any;
        agree(self.source, other.source, raw::any_source()) && agree(self.tag, other.tag, raw::any_tag())
    }

    /// Which wildcards it has, as a number below four.
    #[inline]
    pub(super) fn shape(self) -> usize {
        usize::from(self.source == raw::any_source()) | usize::from(self.tag == raw::any_tag()) << 1
    }

    /// It, with the wildcards of that shape too.
    #[inline]
    pub(super) fn widened(self, shape: usize) -> Self {
        Self {
            source: if shape & 1 == 0 { self.source } else { raw::any_source() },
            tag: if shape & 2 == 0 { self.tag } else { raw::any_tag() },
        }
    }
}
