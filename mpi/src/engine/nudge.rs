//! Makes MPI look at the network when there is nothing of our own to test.
//!
//! MPI has no call for this. A probe would have to name a communicator, and one on `MPI_COMM_SELF` does not reach
//! MPICH's network. Testing a request that never completes does, and matches nothing.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use mpi::ffi::{MPI_Request, MPI_Status};

use crate::{gate, raw};

/// A generalised request, made on first use.
#[derive(Default)]
pub(super) struct Nudge(Mutex<Option<Unending>>);

struct Unending(MPI_Request);

// SAFETY: a request means the same on every thread.
unsafe impl Send for Unending {}

impl Nudge {
    /// Does nothing if somebody else is at it.
    ///
    /// # Safety
    ///
    /// MPI must be initialised, and the level must admit this thread.
    pub unsafe fn drive(&self) {
        // SAFETY: the callbacks touch nothing, and the lock makes the request ours alone.
        gate::exclusive(|| unsafe {
            // MPI may call the program back, with its locks held.
            let _ban = roving::no_suspend();
            let Ok(mut request) = self.0.try_lock() else { return };
            let Unending(request) = request.get_or_insert_with(|| {
                let mut request = raw::request_null();
                raw::MPI_Grequest_start(Some(query), Some(free), Some(cancel), ptr::null_mut(), &mut request);
                Unending(request)
            });
            raw::MPI_Test(request, &mut 0, raw::status_ignore());
        });
    }

    /// # Safety
    ///
    /// As for [`drive`](Self::drive), and the caller must be inside [`gate::exclusive`].
    pub unsafe fn release(&self) {
        if let Some(Unending(mut request)) = roving_pthread::lock(&self.0).take() {
            // SAFETY: the request is ours, and testing it once it is complete frees it.
            unsafe {
                raw::MPI_Grequest_complete(request);
                raw::MPI_Test(&mut request, &mut 0, raw::status_ignore());
            }
        }
    }
}

extern "C" fn query(_: *mut c_void, _: *mut MPI_Status) -> i32 {
    0
}

extern "C" fn free(_: *mut c_void) -> i32 {
    0
}

extern "C" fn cancel(_: *mut c_void, _: i32) -> i32 {
    0
}
