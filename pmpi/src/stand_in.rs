//! On MPICH, a handler of ours in the place of the world's `MPI_ERRORS_ARE_FATAL`.
//!
//! MPICH raises the errors of our tests there, and they would end the job before they could be moved to the communicator
//! that they belong to. The program still sees `MPI_ERRORS_ARE_FATAL`.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mpi::ffi::{self, MPI_Comm, MPI_Errhandler};
use roving_mpi::gate::callbacks::enclosed;
use roving_mpi::{raw, stock};

use crate::handlers::{Own, put_all_off, trampoline_to};
use crate::{entry, fail, lifecycle, windows};

static FATAL_STAND_IN: OnceLock<Own> = OnceLock::new();
/// From MPICH 5, a handler that is set on `MPI_COMM_SELF` takes the place of the world's.
static GOES_TO_SELF: AtomicBool = AtomicBool::new(false);
/// Whether the program has given that communicator a handler, whether one was fatal, and whether the last returns.
static WAS_GIVEN_HANDLER: AtomicBool = AtomicBool::new(false);
static WAS_MADE_FATAL: AtomicBool = AtomicBool::new(false);
static RETURNS_ERRORS: AtomicBool = AtomicBool::new(false);

/// Where MPICH raises an error that it puts down to no communicator.
pub fn hears_the_rest() -> MPI_Comm {
    if GOES_TO_SELF.load(Relaxed) { raw::comm_self() } else { raw::comm_world() }
}

/// On MPICH, puts the stand-in in place if the errors that belong to no communicator are fatal.
pub unsafe fn guard_world() {
    if !raw::is_mpich() || !lifecycle::serves_callers() {
        return;
    }
    let (comm, mut current) = (hears_the_rest(), raw::errors_return());
    // SAFETY: the world is initialised, and the handles are MPI's own or ours.
    unsafe {
        stock!(PMPI_Comm_get_errhandler(comm, &mut current));
        if current == ffi::RSMPI_ERRORS_ARE_FATAL {
            let make = || Own::new(trampoline_to(fatal, Some(size_of::<MPI_Comm>())));
            stock!(PMPI_Comm_set_errhandler(comm, FATAL_STAND_IN.get_or_init(make).0));
        }
        ffi::PMPI_Errhandler_free(&mut current);
    }
}

/// In MPICH, a communicator that has inherited only the default goes by the handler that the world has at the time.
fn follows_world(comm: MPI_Comm) -> bool {
    comm != hears_the_rest() && WAS_GIVEN_HANDLER.load(Relaxed) && !WAS_MADE_FATAL.load(Relaxed)
}

/// Whether the handler at this address is the stand-in, and stands for `MPI_ERRORS_RETURN` on `comm`.
pub fn returns_errors(handler: *const (), comm: MPI_Comm) -> bool {
    handler == fatal as *const () && follows_world(comm) && RETURNS_ERRORS.load(Relaxed)
}

#[inline(never)]
unsafe extern "C-unwind" fn fatal(comm: *mut c_void, code: *mut c_int, _: *const c_void) {
    let mut cure = "";
    // SAFETY: MPI passes a communicator and a code.
    unsafe {
        if follows_world(*comm.cast()) {
            if !RETURNS_ERRORS.load(Relaxed) {
                ffi::PMPI_Comm_call_errhandler(hears_the_rest(), *code);
                return;
            } else if !raw::is_from_mpich_5() {
                return;
            }
            // MPICH 5 would now return zero, from a call that does not pass through the interposer.
            cure =
                "\nThis error cannot be returned: set MPI_ERRORS_RETURN on this communicator too, or before it is made";
        }
    }
    let (mut text, mut length) = ([0_u8; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: MPI passes the code, the text has the length that it asks for, and this call takes no lock.
    unsafe { ffi::PMPI_Error_string(*code, text.as_mut_ptr().cast(), &mut length) };
    fail(format_args!("fatal MPI error: {}{cure}", String::from_utf8_lossy(&text[..length as usize])));
}

entry!(MPI_Comm_set_errhandler PMPI_Comm_set_errhandler(comm: MPI_Comm, handler: MPI_Errhandler) => {
    windows::put_back(comm);
    let code = enclosed(|| stock!(PMPI_Comm_set_errhandler(comm, handler)));
    if code == 0 {
        GOES_TO_SELF.fetch_or(raw::is_from_mpich_5() && comm == raw::comm_self(), Relaxed);
        if comm == hears_the_rest() {
            WAS_GIVEN_HANDLER.store(true, Relaxed);
            WAS_MADE_FATAL.fetch_or(handler == ffi::RSMPI_ERRORS_ARE_FATAL, Relaxed);
            RETURNS_ERRORS.store(handler == raw::errors_return(), Relaxed);
            if raw::is_from_mpich_5() && handler == raw::errors_return() && FATAL_STAND_IN.get().is_some() {
                put_all_off();
            }
        }
        guard_world();
    }
    code
});

entry!(MPI_Comm_get_errhandler PMPI_Comm_get_errhandler(comm: MPI_Comm, handler: *mut MPI_Errhandler) => {
    windows::put_back(comm);
    let code = enclosed(|| stock!(PMPI_Comm_get_errhandler(comm, handler)));
    if code == 0 && handler.as_ref().is_some_and(|handler| FATAL_STAND_IN.get().is_some_and(|own| own.0 == *handler)) {
        ffi::PMPI_Errhandler_free(handler);
        *handler = ffi::RSMPI_ERRORS_ARE_FATAL;
    }
    code
});
