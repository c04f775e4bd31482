//! The wrappers that the build writes from calls.txt.
// Each has the crate's one condition, and hands its own arguments to functions that have the same.
#![allow(unsafe_op_in_unsafe_fn, unused_variables, clippy::too_many_arguments)]

use std::ffi::{c_int, c_void};
use std::fmt;

use mpi::ffi;
use roving_mpi::reason::{WaitClass, WaitKind};
use roving_mpi::{raw, reason, stock, watch};

use crate::entry::local_entry;
use crate::exchange::{sendrecv, sendrecv_replace};
use crate::messages::{cancel, comm_set_info, improbe, iprobe, mprobe, probe, start, startall};
use crate::waitall::waitall;
use crate::waits::{wait, waitany, waitsome, win_wait};
use crate::{attributes, collectives, entry, files, messages, method, naming, requests, windows};

/// The reason for a call on a window or a file, which may have a peer.
macro_rules! on_object {
    ($call:literal, $noun:literal, $handle:expr, $peer:expr) => {{
        static KIND: WaitKind =
            WaitKind { name: $call, class: WaitClass::Other, describe: |details, out| describe($noun, details, out) };
        let peer: Option<c_int> = $peer;
        KIND.with([$handle as usize, peer.is_some().into(), peer.unwrap_or(0) as usize])
    }};
}

fn describe(noun: &str, [handle, has_peer, peer]: [usize; 3], out: &mut fmt::Formatter<'_>) -> fmt::Result {
    if has_peer != 0 {
        write!(out, " peer {},", peer as c_int)?;
    }
    // An integer handle may be negative, and its sign says nothing.
    write!(out, " on {noun} {:#x}", if (handle as isize) < 0 { handle as u32 as usize } else { handle })
}

include!(concat!(env!("OUT_DIR"), "/wrappers.rs"));
