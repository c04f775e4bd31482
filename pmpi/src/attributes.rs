//! Puts a frame of ours between MPI and the program's attribute callbacks.
//!
//! A callback that ends in `return MPI_Barrier(comm)` may be compiled as a jump. That call would then have a return
//! address inside MPI, and be taken for MPI's own.

use std::ffi::c_int;
use std::hint::black_box;
use std::{mem, ptr};

use roving_mpi::gate::callbacks::Beneficiary;

use crate::entry::Word;
use crate::slots::{Slots, trampolines};

/// Fortran's copying callback has this many arguments. One that has fewer never looks at the rest.
type Callback = unsafe extern "C-unwind" fn(Word, Word, Word, Word, Word, Word, Word) -> c_int;

const RELAYS: &[Callback] = trampolines!(relay: Callback);

static CALLBACKS: Slots<Callback> = Slots::new();

unsafe extern "C-unwind" fn relay<const SLOT: usize>(
    a: Word,
    b: Word,
    c: Word,
    d: Word,
    e: Word,
    f: Word,
    g: Word,
) -> c_int {
    // SAFETY: these are the arguments that MPI has for the program's function.
    let call = |callback: &Callback| unsafe { callback(a, b, c, d, e, f, g) };
    black_box(Beneficiary::NOBODY.marking(|| CALLBACKS.get(SLOT).map_or(0, call)))
}

/// What MPI is to call for `callback`, which must be a function pointer or null.
pub unsafe fn relayed<F: Copy>(callback: F) -> F {
    // SAFETY: the caller's promise. The standard ABI's predefined callbacks are 0 and 1, and no function is there.
    unsafe {
        if mem::transmute_copy::<F, usize>(&callback) <= 1 {
            return callback;
        }
        let new: Callback = mem::transmute_copy(&callback);
        let slot = CALLBACKS.find_or_fill(new, |known| ptr::fn_addr_eq(*known, new));
        slot.map_or(callback, |slot| mem::transmute_copy(&RELAYS[slot]))
    }
}
