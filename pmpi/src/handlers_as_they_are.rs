//! Stands in for handlers.rs, on an MPI that raises a request's errors on that request's communicator.

use std::ffi::c_int;

use mpi::ffi::MPI_Comm;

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
