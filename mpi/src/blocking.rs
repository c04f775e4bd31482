//! Starts a nonblocking call, and waits for it.
#![allow(unsafe_code)]

use mpi::ffi::MPI_Request;

use crate::order::Turn;
use crate::reason::Reason;
use crate::watch::{Occupancy, note_collective};
use crate::{Comm, Error, Result, engine, gate, raw};

/// What starting an operation gives: MPI's code, or else why its arguments were refused.
pub(crate) trait Started {
    fn check(self, call: &Reason) -> Result<()>;
}

impl Started for i32 {
    #[inline]
    fn check(self, call: &Reason) -> Result<()> {
        Error::check(self, call)
    }
}

impl Started for Result<i32, String> {
    #[inline]
    fn check(self, call: &Reason) -> Result<()> {
        self.map_err(|cause| Error::invalid(call, cause))?.check(call)
    }
}

/// Makes a blocking collective out of the nonblocking one that `start` makes, in its turn. `check` is called at the end.
///
/// # Safety
///
/// As for [`run`]. `check` is called with a pass held.
#[inline(always)]
pub(crate) unsafe fn run_in_turn<B: ?Sized, S: Started>(
    (comm, call): (&Comm, &Reason),
    buffer: &mut B,
    start: impl FnOnce(&mut B, *mut MPI_Request) -> S,
    check: impl FnOnce(&mut B) -> Result<()>,
) -> Result<()> {
    let (_pass, mut request) = (gate::enter_to_wait(call)?, raw::request_null());
    let (_occupancy, turn) = (Occupancy::begin(call), Turn::take_if_needed(comm));
    // SAFETY: we hold a pass, and then the request has been started, and is ours alone.
    unsafe {
        if let Some(turn) = &turn {
            turn.wait(call);
        }
        gate::exclusive(|| start(buffer, &mut request)).check(call)?;
        note_collective(call);
        drop(turn);
        Error::check(engine::wait(call, &mut request, raw::status_ignore()), call).and(check(buffer))
    }
}

/// Makes a blocking call out of the nonblocking one that `start` makes.
///
/// # Safety
///
/// If `start` returns zero it must have started the request, on memory that is valid until this returns.
#[inline(always)]
pub(crate) unsafe fn run<S: Started>(call: &Reason, start: impl FnOnce(*mut MPI_Request) -> S) -> Result<()> {
    let (_pass, mut request) = (gate::enter_to_wait(call)?, raw::request_null());
    gate::exclusive(|| start(&mut request)).check(call)?;
    // SAFETY: the request has been started, and is ours alone.
    Error::check(unsafe { engine::wait(call, &mut request, raw::status_ignore()) }, call)
}
