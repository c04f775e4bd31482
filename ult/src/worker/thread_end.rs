//! Keeps worker 0's thread-locals from ending under its ULTs.
//!
//! A suspended ULT may borrow a `thread_local!`, and may have lent it to another thread, in ways that Roving cannot see.
//! Other workers outlive their ULTs. Worker 0 does not if its runtime is forgotten, abandoned by a panic, or kept in a
//! thread-local. So if its thread ends while a ULT is suspended on it, the process aborts. A process that is exiting
//! keeps its status, as it does inside `std::thread::scope`.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::{mem, ptr};

use roving_pthread::is_first_thread;
use roving_pthread::shim::MODEL;

use super::Worker;
use crate::inspect::panics;

// A thread destroys its thread-locals newest first, so each watch acts before those that were used earlier are gone.
thread_local! {
    static SINCE_START: Watch = const { Watch };
    static SINCE_ABANDONING: Watch = const { Watch };
    static HAS_ABANDONED: Cell<bool> = const { Cell::new(false) };
}

struct Watch;

impl Drop for Watch {
    fn drop(&mut self) {
        // Only `exit` destroys the thread-locals of the first thread.
        if !is_first_thread() && (HAS_ABANDONED.get() || has_suspended_ults()) && !is_called_by(c"exit") {
            eprintln!(
                "roving: aborting, since the thread that started the runtime is ending, and ULTs that are suspended on \
                 it may be using its thread-locals. Let them finish, or drop the runtime, before the thread returns."
            );
            for panic in panics::latest() {
                eprintln!("roving: earlier, {} {}", panic.who, panic.text);
            }
            std::process::abort();
        }
    }
}

/// For a thread that has become worker 0.
pub(super) fn watch() {
    if !MODEL && !is_first_thread() {
        panics::keep();
        // It is gone only if a thread-local's destructor has started this runtime.
        let _ = SINCE_START.try_with(|_| ());
    }
}

/// For a primary ULT that is about to give up its worker, and never resume the others.
pub(super) fn abandon() {
    if has_suspended_ults() {
        HAS_ABANDONED.set(true);
        let _ = SINCE_ABANDONING.try_with(|_| ());
    }
}

/// Whether the calling thread is destroying its thread-locals, so that a ULT which it resumed could find one gone.
pub(super) fn is_too_late_to_resume() -> bool {
    !MODEL && has_suspended_ults() && is_called_by(c"__call_tls_dtors")
}

/// One resident is the primary ULT. A runtime that has only C's ULTs counts none as unfinished.
fn has_suspended_ults() -> bool {
    Worker::current()
        .is_some_and(|worker| worker.remote().tally.residents.count() > 1 && worker.shared().has_unfinished())
}

/// Whether a function of the C library is among the callers. It has no other way to tell why a destructor runs.
fn is_called_by(function: &CStr) -> bool {
    const MAX_FRAMES: usize = 1024;
    let mut frames = vec![ptr::null_mut(); MAX_FRAMES];
    // SAFETY: the call gets the true length of the buffer.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_FRAMES as c_int) };
    frames[..count as usize].iter().any(|return_address| {
        // SAFETY: all zero is a valid `Dl_info`. The address is not followed, and a caller's name stays loaded.
        unsafe {
            let mut info: libc::Dl_info = mem::zeroed();
            // The call may be its function's last instruction.
            libc::dladdr(return_address.wrapping_byte_sub(1), &mut info);
            !info.dli_sname.is_null() && CStr::from_ptr(info.dli_sname) == function
        }
    })
}
