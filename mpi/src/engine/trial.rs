//! Has MPI check the arguments of a send or a receive that it is not to see yet.
#![allow(unsafe_code)]

use mpi::ffi::{MPI_Comm, MPI_Request};

use super::matching::{Envelope, Place};
use crate::{gate, raw};

/// A persistent request that is never started. MPI has checked its arguments, and keeps its datatype and communicator.
#[derive(Debug)]
pub struct Trial(MPI_Request);

impl Trial {
    /// Gives the code of `init` if MPI refuses the arguments.
    ///
    /// # Safety
    ///
    /// `init` must make a persistent request, and the caller must be allowed to call MPI until the result is dropped.
    #[inline]
    pub unsafe fn new(init: impl FnOnce(*mut MPI_Request) -> i32) -> Result<Self, i32> {
        let mut request = raw::request_null();
        // MPICH 5 returns zero once an error handler has run.
        let code = gate::exclusive(|| init(&mut request));
        if request == raw::request_null() { Err(code) } else { Ok(Self(request)) }
    }

    /// The trial of a receive.
    ///
    /// # Safety
    ///
    /// The caller must be allowed to call MPI until the result is dropped.
    #[inline]
    pub unsafe fn of_receive(Place(at, count, of): Place, wanted: Envelope, comm: MPI_Comm) -> Result<Self, i32> {
        // SAFETY: the caller's promise. The buffer is not touched.
        unsafe { Self::new(|request| raw::MPI_Recv_init(at, count, of, wanted.source, wanted.tag, comm, request)) }
    }
}

impl Drop for Trial {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is ours, and inactive.
        gate::exclusive(|| unsafe { raw::MPI_Request_free(&mut self.0) });
    }
}
