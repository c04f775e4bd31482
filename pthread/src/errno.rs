//! `errno`, which a wait must leave as it found it.
#![allow(unsafe_code)]

use std::ffi::c_int;

/// The calling OS thread's `errno`.
#[derive(Clone, Copy, Debug)]
pub struct Errno(*mut c_int);

impl Errno {
    /// Not inlined, since the compiler would keep the address across a switch to another thread.
    #[inline(never)]
    pub fn of_thread() -> Self {
        // SAFETY: it has no precondition. The empty instruction only keeps two calls from being merged.
        unsafe {
            std::arch::asm!("", options(nostack, preserves_flags));
            Self(libc::__errno_location())
        }
    }

    /// Its value.
    #[inline(always)]
    pub fn get(self) -> c_int {
        // SAFETY: the pointer is not `Send`, so its thread is alive and is the caller's.
        unsafe { self.0.read() }
    }

    /// Changes its value.
    #[inline(always)]
    pub fn set(self, value: c_int) {
        // SAFETY: as in `get`.
        unsafe { self.0.write(value) };
    }

    /// Runs `call`, which may move to another thread, and puts `errno` back.
    #[inline]
    pub fn kept_during<R>(call: impl FnOnce() -> R) -> R {
        let earlier = Self::of_thread().get();
        let result = call();
        Self::of_thread().set(earlier);
        result
    }
}
