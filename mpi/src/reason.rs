//! What an MPI call tells a dump, or an error message, about itself.

use std::fmt;

use mpi::ffi::MPI_Comm;
use mpi::{Rank, Tag};
pub use roving_sync::wait::{Reason, WaitClass, WaitKind};

use crate::raw;
use crate::status::NO_RANK;

/// The [`Reason`] for a call with a peer, a tag and a communicator, with a communicator alone, or with neither.
#[doc(hidden)]
#[macro_export]
macro_rules! reason {
    ($call:expr, to $peer:expr, $tag:expr, $comm:expr) => {
        $crate::reason!($call, $crate::status::no_wildcard($peer), $tag, $comm)
    };
    ($call:expr, $peer:expr, $tag:expr, $comm:expr) => {{
        static KIND: $crate::reason::WaitKind = $crate::reason::with_peer($call);
        KIND.with($crate::reason::details($peer, $tag, $comm))
    }};
    ($call:expr, $comm:expr) => {{
        static KIND: $crate::reason::WaitKind = $crate::reason::on_comm($call);
        KIND.with($crate::reason::details(0, 0, $comm))
    }};
    ($call:expr) => {{
        static KIND: $crate::reason::WaitKind =
            $crate::reason::WaitKind::plain($call, $crate::reason::WaitClass::Other);
        KIND.with([0; 3])
    }};
}

/// The kind of a point-to-point call.
pub const fn with_peer(name: &'static str) -> WaitKind {
    WaitKind {
        name,
        class: WaitClass::Other,
        describe: |[peer, tag, comm], out| {
            match peer as Rank {
                NO_RANK => write!(out, " peer {}", raw::any_source())?,
                peer => write_selector(out, " peer", peer, raw::any_source())?,
            }
            write_selector(out, ", tag", tag as Tag, raw::any_tag())?;
            out.write_str(",")?;
            write_comm(out, comm)
        },
    }
}

/// The kind of a call on a whole communicator.
pub const fn on_comm(name: &'static str) -> WaitKind {
    WaitKind { name, class: WaitClass::Other, describe: |[.., comm], out| write_comm(out, comm) }
}

/// The details that both kinds show.
#[inline]
pub fn details(peer: Rank, tag: Tag, comm: MPI_Comm) -> [usize; 3] {
    [peer as usize, tag as usize, number(comm)]
}

/// What [`details`] was given.
#[inline]
pub fn parts([peer, tag, comm]: [usize; 3]) -> (Rank, Tag, MPI_Comm) {
    (peer as Rank, tag as Tag, MPI_Comm(comm as _))
}

/// A handle is a pointer in some MPIs and an integer in others.
#[inline]
pub(crate) fn number(comm: MPI_Comm) -> usize {
    comm.0 as usize
}

fn write_selector(out: &mut fmt::Formatter<'_>, label: &str, value: i32, any: i32) -> fmt::Result {
    if value == any { write!(out, "{label} any") } else { write!(out, "{label} {value}") }
}

fn write_comm(out: &mut fmt::Formatter<'_>, comm: usize) -> fmt::Result {
    if comm == number(raw::comm_world()) {
        out.write_str(" on MPI_COMM_WORLD")
    } else if comm == number(raw::comm_self()) {
        out.write_str(" on MPI_COMM_SELF")
    } else {
        // An integer handle may be negative, and its sign says nothing.
        write!(out, " on communicator {:#x}", comm & usize::MAX >> (usize::BITS as usize - 8 * size_of::<MPI_Comm>()))
    }
}
