//! Signal handlers that last for a while.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

/// It must keep `errno`, which belongs to the code that it interrupts.
type Function = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// A signal's handler, until it is dropped.
pub(super) struct Handler {
    signal: c_int,
    function: usize,
    earlier: libc::sigaction,
}

impl Handler {
    pub fn install(signal: c_int, function: Function) -> Self {
        let (earlier, function) = (action_of(signal), function as usize);
        // On the worker's signal stack, since its ULT's may be nearly full.
        let sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        // SAFETY: the function has the signature that `SA_SIGINFO` asks for.
        unsafe {
            libc::sigaction(signal, &libc::sigaction { sa_sigaction: function, sa_flags, ..earlier }, ptr::null_mut())
        };
        Self { signal, function, earlier }
    }

    /// Installs it only if the program has no handler of its own for the signal.
    pub fn install_if_free(signal: c_int, function: Function) -> Option<Self> {
        matches!(action_of(signal).sa_sigaction, libc::SIG_DFL | libc::SIG_IGN).then(|| Self::install(signal, function))
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        if action_of(self.signal).sa_sigaction == self.function {
            // SAFETY: puts back what was there.
            unsafe { libc::sigaction(self.signal, &self.earlier, ptr::null_mut()) };
        }
    }
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: all zero is a valid `sigaction`, and the call only fills it in.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}
