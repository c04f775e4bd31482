//! What an MPI call tells a dump, or an error message, about itself.

use std::fmt;

use mpi::ffi::MPI_Comm;
use mpi::{Rank, Tag};
pub use roving_sync::wait::{Reason, WaitClass, WaitKind};

use crate::status::NO_RANK;
pub use crate::status::no_wildcard;
use crate::{raw, watch};

/// The [`Reason`] for a send, a receive, a collective, another call on a communicator, or a call on none.
#[doc(hidden)]
#[macro_export]
macro_rules! reason {
    (@ $kind:expr, $details:expr) => {{
        static KIND: $crate::reason::WaitKind = $kind;
        KIND.with($details)
    }};
    ($call:expr, to $peer:expr, $tag:expr, $comm:expr) => {
        $crate::reason!(@ $crate::reason::sending($call), $crate::reason::details($crate::reason::no_wildcard($peer), $tag, $comm))
    };
    ($call:expr, all of $comm:expr, $root:expr) => {
        $crate::reason!(@ $crate::reason::collective($call), $crate::reason::rooted($root, $comm))
    };
    ($call:expr, all of $comm:expr) => {
        $crate::reason!($call, all of $comm, None)
    };
    ($call:expr, $peer:expr, $tag:expr, $comm:expr) => {
        $crate::reason!(@ $crate::reason::receiving($call), $crate::reason::details($peer, $tag, $comm))
    };
    ($call:expr, $comm:expr) => {
        $crate::reason!(@ $crate::reason::on_comm($call), $crate::reason::details(0, 0, $comm))
    };
    ($call:expr) => {
        $crate::reason!(@ $crate::reason::WaitKind::plain($call, $crate::reason::WaitClass::Other), [0; 3])
    };
}

/// The kind of a send.
pub const fn sending(name: &'static str) -> WaitKind {
    WaitKind { name, class: WaitClass::Send, describe: write_envelope }
}

/// The kind of a receive or a probe.
pub const fn receiving(name: &'static str) -> WaitKind {
    WaitKind { name, class: WaitClass::Receive, describe: write_envelope }
}

/// The kind of a call that every rank of a communicator makes, in one order.
pub const fn collective(name: &'static str) -> WaitKind {
    WaitKind { class: WaitClass::Collective, ..on_comm(name) }
}

/// The kind of any other call on a communicator.
pub const fn on_comm(name: &'static str) -> WaitKind {
    WaitKind { name, class: WaitClass::Other, describe: |[.., comm], out| write_comm(out, comm) }
}

/// The details of a send or a receive.
#[inline]
pub fn details(peer: Rank, tag: Tag, comm: MPI_Comm) -> [usize; 3] {
    [peer as usize, tag as usize, number(comm)]
}

/// The details of a collective.
#[inline]
pub fn rooted(root: Option<Rank>, comm: MPI_Comm) -> [usize; 3] {
    details(root.is_some().into(), root.unwrap_or(0), comm)
}

/// What [`rooted`] was given.
pub(crate) fn root_of([has_root, root, _]: [usize; 3]) -> Option<Rank> {
    (has_root != 0).then_some(root as Rank)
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

fn write_envelope([peer, tag, comm]: [usize; 3], out: &mut fmt::Formatter<'_>) -> fmt::Result {
    match peer as Rank {
        NO_RANK => write!(out, " peer {}", raw::any_source())?,
        peer => write_selector(out, " peer", peer, raw::any_source())?,
    }
    write_selector(out, ", tag", tag as Tag, raw::any_tag())?;
    out.write_str(",")?;
    write_comm(out, comm)
}

/// The alternate form is for a reason that is shown long afterwards, when its handle may stand for another communicator.
fn write_comm(out: &mut fmt::Formatter<'_>, comm: usize) -> fmt::Result {
    let is_lasting = [raw::comm_world(), raw::comm_self()].map(number).contains(&comm);
    match watch::name_of(comm).filter(|_| is_lasting || !out.alternate()) {
        Some(name) => write!(out, " on {name}"),
        // An integer handle may be negative, and its sign says nothing.
        None => write!(
            out,
            " on communicator {:#x}",
            comm & usize::MAX >> (usize::BITS as usize - 8 * size_of::<MPI_Comm>())
        ),
    }
}
