//! Calls the program's error handlers where the stock call would: in the caller, and for the object of its call.
//!
//! MPI may raise an error on a poller or a service thread, and always in the midst of the engine. So it is given a
//! trampoline for each of the program's functions, which only notes the error. The function is called as the caller's
//! call returns, and there it may throw, jump, wait and call MPI.
//!
//! MPICH raises the errors of `MPI_Testsome` on `MPI_COMM_WORLD`, and before version 5 those of `MPI_Test` too. Such a
//! note is dropped, and the error raised again where it belongs. A trampoline cannot ask MPI anything, since MPICH
//! holds a lock that is not recursive while it calls one.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, ptr};

use mpi::ffi::{self, MPI_Comm, MPI_Errhandler};
use roving_mpi::engine::Completion;
use roving_mpi::gate::callbacks::{Beneficiary, enclosed};
use roving_mpi::{raw, stock};
use roving_pthread::lock;

use crate::method::at_once;
use crate::slots::{Slots, trampolines};
use crate::stand_in::{hears_the_rest, returns_errors};
use crate::{entry, lifecycle};

/// A handler of any kind. After the handle and the code, Open MPI passes the call's name, and MPICH a null.
pub type Handler = unsafe extern "C-unwind" fn(*mut c_void, *mut c_int, *const c_void);
type Variadic = unsafe extern "C-unwind" fn(*mut c_void, *mut c_int, ...);

const TRAMPOLINES: &[Handler] = trampolines!(trampoline: Handler);

static FUNCTIONS: Slots<Function> = Slots::new();
static NOTES: Mutex<Vec<Note>> = Mutex::new(Vec::new());
/// How many there are. Written under their lock, and a caller's own are written before its wait ends.
static NOTE_COUNT: AtomicUsize = AtomicUsize::new(0);
static ARE_ALL_PUT_OFF: AtomicBool = AtomicBool::new(false);

/// Whether handlers are put off even in the calls that we have no other business with. At `MPI_THREAD_MULTIPLE` MPICH
/// calls them under its lock, which a program that has asked for a lower level does not expect.
#[inline(always)]
pub fn are_all_put_off() -> bool {
    ARE_ALL_PUT_OFF.load(Relaxed)
}

pub fn put_all_off() {
    ARE_ALL_PUT_OFF.store(true, Relaxed);
}

/// One of the program's functions.
#[derive(Clone, Copy)]
struct Function {
    body: Variadic,
    /// The size of its handle. The old C++ classes pass an object in its place, so their functions cannot be put off.
    handle_size: Option<usize>,
}

/// An error whose handler is still to be called.
struct Note {
    caller: Beneficiary,
    body: Variadic,
    /// Its first bytes are the handle.
    handle: usize,
    code: c_int,
    name: usize,
}

unsafe extern "C-unwind" fn trampoline<const SLOT: usize>(handle: *mut c_void, code: *mut c_int, name: *const c_void) {
    let Some(&Function { body, handle_size }) = FUNCTIONS.get(SLOT) else { return };
    // SAFETY: these are the arguments that MPI has for the program's function. No handle is larger than a word.
    unsafe {
        match (Beneficiary::of_callback(), handle_size) {
            (Some(Beneficiary::SEVERAL), _) if raw::is_mpich() => {}
            (Some(caller), Some(size)) => {
                let mut note = Note { caller, body, handle: 0, code: *code, name: name.expose_provenance() };
                ptr::copy_nonoverlapping(handle.cast::<u8>(), (&raw mut note.handle).cast(), size);
                with_notes(|notes| notes.push(note));
            }
            _ => body(handle, code, name, ptr::null::<()>()),
        }
    }
    // It keeps this frame under the function, as those of attributes.rs are kept.
    std::hint::black_box(());
}

fn with_notes<R>(change: impl FnOnce(&mut Vec<Note>) -> R) -> R {
    let mut notes = lock(&NOTES);
    let result = change(&mut notes);
    NOTE_COUNT.store(notes.len(), Relaxed);
    result
}

/// Calls the handlers of the errors that the caller's call has raised, and returns its code. It may unwind.
#[inline(always)]
pub unsafe fn call_those_due(code: c_int) -> c_int {
    #[cold]
    unsafe fn call_each(mut code: c_int) -> c_int {
        let caller = Beneficiary::caller();
        let take = |notes: &mut Vec<Note>| Some(notes.remove(notes.iter().position(|note| note.caller == caller)?));
        while let Some(mut note) = with_notes(take) {
            // SAFETY: the note has room for a handle, and any bytes are one.
            if returns_errors(note.body as *const (), unsafe { (&raw const note.handle).cast::<MPI_Comm>().read() }) {
                // MPICH 5 has returned zero, since a function was called.
                code = if code == 0 { note.code } else { code };
                continue;
            }
            let (is_returned, name) = (note.code == code, ptr::with_exposed_provenance::<c_void>(note.name));
            // SAFETY: these are copies of MPI's arguments, and the name is a literal.
            unsafe { (note.body)((&raw mut note.handle).cast(), &mut note.code, name, ptr::null::<()>()) };
            if is_returned {
                code = note.code;
            }
        }
        code
    }

    // SAFETY: the caller's promise.
    if NOTE_COUNT.load(Relaxed) == 0 { code } else { unsafe { call_each(code) } }
}

/// Makes a call that never waits, and then calls its handler. One inside another call leaves that to the outer one.
#[inline(never)]
pub unsafe fn putting_off(call: &dyn Fn() -> c_int) -> c_int {
    match Beneficiary::of_callback() {
        Some(_) => call(),
        // SAFETY: it is the caller's call.
        None => unsafe { call_those_due(Beneficiary::ITSELF.marking(call)) },
    }
}

/// For a twin on `comm` that has failed in the caller's own test. Returns what the stock call would.
#[cold]
pub unsafe fn after_own_test(comm: Option<MPI_Comm>, code: c_int) -> c_int {
    let Some(comm) = comm.filter(|&comm| raw::is_before_mpich_5() && comm != raw::comm_world()) else { return code };
    let caller = Beneficiary::caller();
    with_notes(|notes| notes.retain(|note| note.caller != caller));
    // SAFETY: the twin was started on it.
    unsafe { raise_on(comm, code) }
}

/// For a request on `comm` that has failed in a test of several. Returns what the stock call would.
#[cold]
pub unsafe fn after_joint_test(completion: Completion, comm: Option<MPI_Comm>, code: c_int) -> c_int {
    if completion.is_raised && !raw::is_mpich() {
        let is_ours = |note: &&mut Note| {
            // SAFETY: the note has room for a handle, and any bytes are one.
            let handle = unsafe { (&raw const note.handle).cast::<MPI_Comm>().read() };
            note.caller == Beneficiary::SEVERAL && comm.is_none_or(|comm| comm == handle)
        };
        with_notes(|notes| {
            if let Some(note) = notes.iter_mut().find(is_ours) {
                note.caller = Beneficiary::caller();
            }
        });
        return code;
    }
    // SAFETY: the request was started on it, or else it is a predefined one.
    comm.or(raw::is_mpich().then(hears_the_rest)).map_or(code, |comm| unsafe { raise_on(comm, code) })
}

/// Calls the handler of `comm`, and returns what a stock call would then. From MPICH 5 that is zero if a function ran.
unsafe fn raise_on(comm: MPI_Comm, code: c_int) -> c_int {
    let (mut handler, mut keeps_code) = (raw::errors_return(), true);
    // SAFETY: the communicator is valid, and the handler's reference is ours to free.
    at_once(|| unsafe {
        if raw::is_from_mpich_5() && stock!(PMPI_Comm_get_errhandler(comm, &mut handler)) == 0 {
            keeps_code = handler == raw::errors_return();
            ffi::PMPI_Errhandler_free(&mut handler);
        }
        ffi::PMPI_Comm_call_errhandler(comm, code);
    });
    if keeps_code { code } else { 0 }
}

/// A communicator's handler that is made of one of our own functions, and never freed.
pub struct Own(pub MPI_Errhandler);

// SAFETY: a handle means the same on every thread.
unsafe impl Send for Own {}
// SAFETY: as above, and it is only read.
unsafe impl Sync for Own {}

impl Own {
    /// MPI must be initialised.
    pub unsafe fn new(function: Handler) -> Self {
        let mut made = raw::errors_return();
        // SAFETY: on Linux a function with these fixed arguments can be called as a variadic one.
        unsafe {
            let function = mem::transmute::<Handler, ffi::MPI_Comm_errhandler_function>(function);
            stock!(PMPI_Comm_create_errhandler(function, &mut made));
        }
        Self(made)
    }
}

/// What MPI is to call for `function`, which is that itself if the trampolines have run out.
pub fn trampoline_to(function: Handler, handle_size: Option<usize>) -> Handler {
    // SAFETY: as in `Own::new`.
    let new = Function { body: unsafe { mem::transmute::<Handler, Variadic>(function) }, handle_size };
    let is_same = |known: &Function| ptr::fn_addr_eq(known.body, new.body) && known.handle_size == handle_size;
    FUNCTIONS.find_or_fill(new, is_same).map_or(function, |slot| TRAMPOLINES[slot])
}

macro_rules! makers {
    ($($plain:ident $profiled:ident $handle:ident $function:ident;)*) => {$(
        entry!($plain $profiled(function: Option<Handler>, made: *mut MPI_Errhandler) from caller => {
            ARE_ALL_PUT_OFF.fetch_or(raw::is_mpich() && lifecycle::is_raised(), Relaxed);
            let handle_size = (caller != crate::linkage::Owner::CxxBinding).then_some(size_of::<ffi::$handle>());
            let function = function.map(|function| trampoline_to(function, handle_size));
            enclosed(|| stock!($profiled(mem::transmute::<Option<Handler>, ffi::$function>(function), made)))
        });
    )*};
}

makers! {
    MPI_Comm_create_errhandler PMPI_Comm_create_errhandler MPI_Comm MPI_Comm_errhandler_function;
    MPI_File_create_errhandler PMPI_File_create_errhandler MPI_File MPI_File_errhandler_function;
    MPI_Win_create_errhandler PMPI_Win_create_errhandler MPI_Win MPI_Win_errhandler_function;
}

#[cfg(has_sessions)]
makers! {
    MPI_Session_create_errhandler PMPI_Session_create_errhandler MPI_Session MPI_Session_errhandler_function;
}
