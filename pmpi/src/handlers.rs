//! Raises a twin's errors on the communicator that the blocking call would have raised them on.
//!
//! MPICH raises the errors of `MPI_Testsome` on `MPI_COMM_WORLD`, and before version 5 those of `MPI_Test` too. So a
//! truncated `MPI_Recv` on a communicator that returns its errors would end the job. To catch that first, the program's
//! handlers are reached through trampolines, and the world's `MPI_ERRORS_ARE_FATAL` is replaced by a stand-in. They keep
//! quiet about the engine's `MPI_Testsome`, whose waiters each raise their own error.
//! Neither can ask MPI anything, since MPICH holds a lock that is not recursive while it calls a handler.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use mpi::ffi::{self, MPI_Comm, MPI_Comm_errhandler_function, MPI_Errhandler};
use roving_mpi::engine::{self, Completion};
use roving_mpi::raw;

use crate::{fail, lifecycle};

/// MPICH passes a handler no arguments of its own beyond a null, so it can be called as either type.
type Handler = unsafe extern "C" fn(*mut MPI_Comm, *mut c_int);
type Variadic = unsafe extern "C" fn(*mut MPI_Comm, *mut c_int, ...);

macro_rules! trampolines {
    ($($slot:literal)*) => { [$(trampoline::<$slot>),*] };
}

/// A program with more distinct functions than this has the later ones called directly.
const TRAMPOLINES: [Handler; 16] = trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

static FUNCTIONS: [OnceLock<Variadic>; TRAMPOLINES.len()] = [const { OnceLock::new() }; _];
static FATAL_STAND_IN: OnceLock<MPI_Errhandler> = OnceLock::new();
/// Whether the program has set a handler. Until it does, every error is fatal wherever it is raised.
static IS_NEEDED: AtomicBool = AtomicBool::new(false);
/// From version 5, a handler that is set on `MPI_COMM_SELF` takes the place of the world's.
static GOES_TO_SELF: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// While this thread tests a twin: where its error belongs, until it has been raised there.
    static OWED: Cell<Option<MPI_Comm>> = const { Cell::new(None) };
}

/// The communicator that is still to hear of an error, should the twin fail.
pub struct Raiser(Option<MPI_Comm>);

impl Raiser {
    #[inline]
    pub fn on(comm: Option<MPI_Comm>) -> Self {
        Self(comm.filter(|_| cfg!(before_mpich_5) && IS_NEEDED.load(Relaxed)))
    }

    /// Makes a call that must not suspend, and keeps its error from any other communicator's handler.
    #[inline]
    pub fn catch(&mut self, call: impl FnOnce() -> c_int) -> c_int {
        if self.0.is_none() {
            return call();
        }
        let outer = swap_owed(self.0);
        let code = call();
        self.0 = swap_owed(outer);
        code
    }

    /// Raises the twin's error, if it has one that is still owed.
    pub fn raise(self, code: c_int) -> c_int {
        // SAFETY: the twin was started on this communicator.
        self.0.filter(|_| code != 0).map_or(code, |comm| unsafe { raise_on(comm, code) })
    }
}

/// Calls the handler of `comm`, and returns what a stock call would then. From version 5 that is zero if a function ran.
///
/// # Safety
///
/// The communicator must be valid.
#[cold]
pub unsafe fn raise_on(comm: MPI_Comm, code: c_int) -> c_int {
    let (mut handler, mut keeps_code) = (raw::errors_return(), true);
    // SAFETY: the caller's promise, and the handler's reference is ours to free.
    unsafe {
        if !cfg!(before_mpich_5) && ffi::PMPI_Comm_get_errhandler(comm, &mut handler) == 0 {
            keeps_code = handler == raw::errors_return();
            ffi::PMPI_Errhandler_free(&mut handler);
        }
        ffi::PMPI_Comm_call_errhandler(comm, code);
    }
    if keeps_code { code } else { 0 }
}

/// Where the error of a request that was tested with others is still to be raised. `comm` is that of a twin.
pub fn owed(_: Completion, comm: Option<MPI_Comm>) -> Option<MPI_Comm> {
    comm.or(Some(hears_the_rest()))
}

/// Where MPICH raises an error that it puts down to no communicator.
fn hears_the_rest() -> MPI_Comm {
    if GOES_TO_SELF.load(Relaxed) { raw::comm_self() } else { raw::comm_world() }
}

/// The communicator to give to [`owed`] for a request of the program's own.
pub fn of_request(comm: Option<MPI_Comm>) -> Option<MPI_Comm> {
    comm.filter(|_| !cfg!(before_mpich_5))
}

/// Puts the stand-in in place, if the errors that belong to no communicator are fatal.
///
/// # Safety
///
/// The world must be initialised.
pub unsafe fn guard_world() {
    let (comm, mut current) = (hears_the_rest(), raw::errors_return());
    // SAFETY: the caller's promise, and the handles are MPI's own or ours.
    unsafe {
        if lifecycle::serves_callers() {
            ffi::PMPI_Comm_get_errhandler(comm, &mut current);
            if current == ffi::RSMPI_ERRORS_ARE_FATAL {
                ffi::PMPI_Comm_set_errhandler(comm, *FATAL_STAND_IN.get_or_init(make_stand_in));
            }
            ffi::PMPI_Errhandler_free(&mut current);
        }
    }
}

// Not inlined, so that a migrating ULT cannot keep the address of another thread's cell.
#[inline(never)]
fn swap_owed(comm: Option<MPI_Comm>) -> Option<MPI_Comm> {
    OWED.replace(comm)
}

/// Whether an error that is being raised on `comm` belongs there.
fn belongs_to(comm: MPI_Comm) -> bool {
    if engine::is_testing_together() {
        return false;
    }
    let elsewhere = swap_owed(None).filter(|&owed| owed != comm);
    swap_owed(elsewhere);
    elsewhere.is_none()
}

unsafe extern "C" fn trampoline<const SLOT: usize>(comm: *mut MPI_Comm, code: *mut c_int) {
    // SAFETY: these are the arguments that MPI has for the program's function.
    unsafe {
        if let Some(function) = FUNCTIONS[SLOT].get().filter(|_| belongs_to(*comm)) {
            function(comm, code, ptr::null::<()>());
        }
    }
}

unsafe extern "C" fn fatal(comm: *mut MPI_Comm, code: *mut c_int) {
    let (mut text, mut length) = ([0_u8; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: MPI passes both pointers, the text has the length that it asks for, and this call takes no lock.
    unsafe {
        if belongs_to(*comm) {
            ffi::PMPI_Error_string(*code, text.as_mut_ptr().cast(), &mut length);
            fail(format_args!("fatal MPI error: {}", String::from_utf8_lossy(&text[..length as usize])));
        }
    }
}

fn as_variadic(handler: Handler) -> MPI_Comm_errhandler_function {
    // SAFETY: on Linux a function with these fixed arguments can be called as a variadic one.
    Some(unsafe { mem::transmute::<Handler, Variadic>(handler) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Comm_create_errhandler(
    function: MPI_Comm_errhandler_function,
    made: *mut MPI_Errhandler,
) -> c_int {
    let slot = function.filter(|_| lifecycle::serves_callers()).and_then(|function| {
        FUNCTIONS.iter().position(|slot| ptr::fn_addr_eq(*slot.get_or_init(|| function), function))
    });
    // SAFETY: the trampoline calls the caller's function.
    unsafe { ffi::PMPI_Comm_create_errhandler(slot.map_or(function, |slot| as_variadic(TRAMPOLINES[slot])), made) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Comm_set_errhandler(comm: MPI_Comm, handler: MPI_Errhandler) -> c_int {
    // SAFETY: the first call is the caller's. MPI is initialised for the rest, whose handles are its own or ours.
    unsafe {
        let code = ffi::PMPI_Comm_set_errhandler(comm, handler);
        if code == 0 {
            IS_NEEDED.store(lifecycle::serves_callers(), Relaxed);
            GOES_TO_SELF.fetch_or(!cfg!(before_mpich_5) && comm == raw::comm_self(), Relaxed);
            guard_world();
        }
        code
    }
}

fn make_stand_in() -> MPI_Errhandler {
    let mut made = raw::errors_return();
    // SAFETY: MPI is initialised, and writes only the handle.
    unsafe { ffi::PMPI_Comm_create_errhandler(as_variadic(fatal), &mut made) };
    made
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Comm_get_errhandler(comm: MPI_Comm, handler: *mut MPI_Errhandler) -> c_int {
    // SAFETY: a call that succeeds has written the handle, with a reference that is ours to free.
    unsafe {
        let code = ffi::PMPI_Comm_get_errhandler(comm, handler);
        if code == 0 && FATAL_STAND_IN.get() == Some(&*handler) {
            ffi::PMPI_Errhandler_free(handler);
            *handler = ffi::RSMPI_ERRORS_ARE_FATAL;
        }
        code
    }
}
