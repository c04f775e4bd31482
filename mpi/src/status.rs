//! Which message a receive asks for, and which it got.
#![allow(unsafe_code)]

use std::fmt;

use mpi::datatype::Equivalence;
use mpi::ffi::MPI_Status;
use mpi::raw::AsRaw;
use mpi::{Rank, Tag};

use crate::engine::matching::Envelope;
use crate::{gate, raw, reason};

/// Stands for a number that happens to be this MPI's wildcard, so that MPI refuses it as it does other negative ranks.
pub(crate) const NO_RANK: Rank = Rank::MIN + 1;

/// The rank, or one that MPI refuses as a destination if it is the wildcard.
#[inline]
pub fn no_wildcard(rank: Rank) -> Rank {
    if rank == raw::any_source() { NO_RANK } else { rank }
}

/// In place of a source or a tag, matches every one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// The source or the tag that a receive or a probe asks for: a number, or [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Select(Option<i32>);

impl Select {
    #[inline]
    fn source(self) -> Rank {
        self.0.map_or_else(raw::any_source, no_wildcard)
    }

    #[inline]
    fn tag(self) -> Tag {
        self.0.unwrap_or_else(raw::any_tag)
    }
}

impl Envelope {
    #[inline]
    pub(crate) fn new(source: impl Into<Select>, tag: impl Into<Select>) -> Self {
        Self { source: source.into().source(), tag: tag.into().tag() }
    }
}

impl From<i32> for Select {
    #[inline]
    fn from(number: i32) -> Self {
        Self(Some(number))
    }
}

impl From<Any> for Select {
    #[inline]
    fn from(_: Any) -> Self {
        Self(None)
    }
}

/// The envelope of a message that was received or probed.
#[derive(Clone, Copy)]
pub struct Status(pub(crate) MPI_Status);

impl Status {
    /// The sender's rank.
    pub fn source(&self) -> Rank {
        self.0.MPI_SOURCE
    }

    /// The message's tag.
    pub fn tag(&self) -> Tag {
        self.0.MPI_TAG
    }

    /// How many `T`s the message holds. It is `None` if that is no whole number, or this thread may not call MPI.
    pub fn count<T: Equivalence>(&self) -> Option<usize> {
        let _pass = gate::enter(&reason!("MPI_Get_count")).ok()?;
        // SAFETY: we hold a pass.
        unsafe { self.count_unchecked::<T>() }
    }

    /// # Safety
    ///
    /// The caller must hold a pass.
    pub(crate) unsafe fn count_unchecked<T: Equivalence>(&self) -> Option<usize> {
        let (datatype, mut count) = (T::equivalent_datatype(), -1);
        // SAFETY: MPI filled the status, and the datatype is live.
        gate::exclusive(|| unsafe { raw::MPI_Get_count(&self.0, datatype.as_raw(), &mut count) });
        count.try_into().ok()
    }
}

impl From<Status> for mpi::point_to_point::Status {
    fn from(status: Status) -> Self {
        Self::from_raw(status.0)
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Status").field("source", &self.source()).field("tag", &self.tag()).finish_non_exhaustive()
    }
}
