//! The C++ runtime's record of the exceptions that a thread is throwing or handling, in a program that has that runtime.
//!
//! It is empty at every switch. A ULT that suspends inside a handler or a destructor keeps its own on its stack.

use std::ffi::{c_uint, c_void};
use std::ptr::{self, NonNull};

/// `__cxa_eh_globals`, of the Itanium C++ ABI.
#[repr(C)]
struct Record {
    caught: *mut c_void,
    uncaught: c_uint,
}

/// The calling OS thread's record.
#[derive(Clone, Copy)]
pub(crate) struct Exceptions(NonNull<Record>);

impl Exceptions {
    /// `None` if the program has no C++ runtime.
    #[inline(never)]
    pub fn of_thread() -> Option<Self> {
        type GetGlobals = Option<unsafe extern "C" fn() -> NonNull<Record>>;
        let address = weak!("__cxa_get_globals");
        // SAFETY: the ABI gives the function this signature, and no precondition.
        unsafe { std::mem::transmute::<usize, GetGlobals>(address).map(|get| Self(get())) }
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        // SAFETY: the pointer is not `Send`, so its thread is alive and is the caller's.
        let record = unsafe { self.0.read() };
        record.caught.addr() | record.uncaught as usize == 0
    }

    /// Empties the record while `switch` runs, and then restores it on whichever thread the caller has resumed.
    #[cold]
    #[inline(never)]
    pub fn set_aside_during(self, switch: impl FnOnce()) {
        // SAFETY: as in `is_empty`.
        let own = unsafe { self.0.replace(Record { caught: ptr::null_mut(), uncaught: 0 }) };
        switch();
        if let Some(resumed) = Self::of_thread() {
            // SAFETY: as in `is_empty`.
            unsafe { resumed.0.write(own) };
        }
    }
}
