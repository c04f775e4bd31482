//! Stands in for handlers.rs, on an MPI that always raises a request's errors on that request's communicator.

use std::ffi::c_int;

use mpi::ffi::{self, MPI_Comm};
use roving_mpi::engine::Completion;

pub struct Raiser;

impl Raiser {
    pub fn on(_: Option<MPI_Comm>) -> Self {
        Self
    }

    pub fn catch(&mut self, call: impl FnOnce() -> c_int) -> c_int {
        call()
    }

    pub fn raise(self, code: c_int) -> c_int {
        code
    }
}

#[cold]
pub unsafe fn raise_on(comm: MPI_Comm, code: c_int) -> c_int {
    // SAFETY: the caller promises that the communicator is valid.
    unsafe { ffi::PMPI_Comm_call_errhandler(comm, code) };
    code
}

/// MPI has raised the first error of each call.
pub fn owed(completion: Completion, comm: Option<MPI_Comm>) -> Option<MPI_Comm> {
    comm.filter(|_| !completion.is_raised)
}

pub fn of_request(comm: Option<MPI_Comm>) -> Option<MPI_Comm> {
    comm
}

pub unsafe fn guard_world() {}
