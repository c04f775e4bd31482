//! Says why a window was refused, where the cause may be that we have raised the thread level.
//!
//! On some networks, TCP among them, and for one process, Open MPI 4 has windows only below `MPI_THREAD_MULTIPLE`. The failure is fatal by
//! default, so while a window is made its communicator has a handler of ours, which passes each error on.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, OnceLock};

use mpi::ffi::{self, MPI_Comm, MPI_Errhandler};
use roving_mpi::{raw, stock};
use roving_pthread::lock;

use crate::{handlers, lifecycle};

static OURS: OnceLock<handlers::Own> = OnceLock::new();
/// The handlers that ours has taken the place of.
static DISPLACED: Mutex<Vec<Displaced>> = Mutex::new(Vec::new());

struct Displaced(MPI_Comm, MPI_Errhandler);

// SAFETY: handles mean the same on every thread.
unsafe impl Send for Displaced {}

pub fn may_be_refused() -> bool {
    raw::is_before_open_mpi_5() && lifecycle::is_raised()
}

/// The communicator has our handler until this is dropped, until its first error, or until its handler is got or set.
pub struct Watch(MPI_Comm);

impl Watch {
    pub unsafe fn on(comm: MPI_Comm) -> Option<Self> {
        if !may_be_refused() || comm == raw::comm_null() {
            return None;
        }
        let mut theirs = raw::errors_return();
        // SAFETY: MPI is initialised at `MPI_THREAD_MULTIPLE`, and the communicator is the caller's.
        unsafe {
            stock!(PMPI_Comm_get_errhandler(comm, &mut theirs));
            lock(&DISPLACED).push(Displaced(comm, theirs));
            stock!(PMPI_Comm_set_errhandler(comm, OURS.get_or_init(|| handlers::Own::new(explain)).0));
        }
        Some(Self(comm))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: a communicator is not freed while a window is made on it.
        unsafe { put_back(self.0) };
    }
}

/// Ends any watch on the communicator.
pub unsafe fn put_back(comm: MPI_Comm) {
    for Displaced(_, mut theirs) in lock(&DISPLACED).extract_if(.., |displaced| displaced.0 == comm) {
        // SAFETY: the communicator is valid, and the handler's reference is ours to free.
        unsafe {
            stock!(PMPI_Comm_set_errhandler(comm, theirs));
            ffi::PMPI_Errhandler_free(&mut theirs);
        }
    }
}

unsafe extern "C-unwind" fn explain(comm: *mut c_void, code: *mut c_int, _: *const c_void) {
    // SAFETY: MPI passes a communicator and a code, and Open MPI lets a handler call it.
    unsafe {
        let (comm, code) = (*comm.cast::<MPI_Comm>(), *code);
        if code == ffi::MPI_ERR_WIN as c_int {
            eprintln!(
                "roving: MPI has refused a window. Roving has raised the thread level to `multiple`, at which Open MPI 4 \
                 has none on some networks, or for one process; set ROVING_THREAD_LEVEL=serialized"
            );
        }
        put_back(comm);
        ffi::PMPI_Comm_call_errhandler(comm, code);
    }
}
