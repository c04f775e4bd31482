//! Tells diagnosis how each communicator was made, and what the program calls it.

use std::ffi::{CStr, c_char, c_int};

use mpi::ffi::MPI_Comm;
use roving_mpi::gate::callbacks::enclosed;
use roving_mpi::watch::{self, Origin};
use roving_mpi::{raw, stock};

use crate::entry;

/// Makes a call that writes a new communicator to `made`. If it `is_finished`, that may be used when the call returns.
pub unsafe fn making(origin: Origin, made: *mut MPI_Comm, is_finished: bool, call: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: it is the caller's argument, in which a call that succeeds leaves a valid handle or the null one.
    unsafe {
        // It returns zero once an error handler has run.
        if raw::is_from_mpich_5() && !made.is_null() {
            *made = raw::comm_null();
        }
        let code = call();
        match made.as_ref().filter(|&&made| code == 0 && made != raw::comm_null()) {
            Some(&made) if is_finished => origin.assign(made),
            Some(&made) => origin.assign_unfinished(made),
            None => {}
        }
        code
    }
}

/// Null is left for the call itself to refuse.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: it is the caller's string.
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned() }
}

entry!(MPI_Comm_set_name PMPI_Comm_set_name(comm: MPI_Comm, name: *const c_char) => {
    let code = enclosed(|| stock!(PMPI_Comm_set_name(comm, name)));
    if code == 0 {
        watch::set_name(comm, &text(name));
    }
    code
});
