//! The interposer: a shared library that defines MPI's blocking calls, so that they suspend only the calling ULT,
//! and so that of the OS threads that wait, one polls and the rest sleep.
//!
//! It is a thin layer on `roving-mpi`, and reaches the real MPI through `stock!`. It also holds `roving-abt` and
//! exports its symbols, so that it and the program have one runtime. calls.txt says how each call is made.
//!
//! Every unsafe function here has one condition, unless it states another: its arguments are those that the program
//! gave to the MPI call that it stands for.
#![allow(unsafe_code)]

use abt as _;
use entry::entry;

mod attributes;
mod collectives;
mod entry;
mod exchange;
mod files;
mod handlers;
mod lifecycle;
mod linkage;
mod loading;
mod messages;
mod method;
mod naming;
mod requests;
mod slots;
mod spawn;
mod stand_in;
mod threads;
mod waitall;
mod waits;
mod windows;
mod wrappers;

/// Ends the process, and so the job, for a cause that no MPI error code could convey.
#[cold]
fn fail(cause: impl std::fmt::Display) -> ! {
    eprintln!("roving: {cause}");
    // SAFETY: null stands for every stream. Other threads may be inside MPI, so its exit handlers must not run.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(1)
    }
}
