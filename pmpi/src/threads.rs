//! Whether the engine serves the program's OS threads.
//!
//! While each has a CPU, the stock calls are the fastest, and a call that has begun cannot be taken back. So the
//! threads are counted as they are made. Once they outnumber the CPUs, or if there are ULTs, they are served for good.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use roving::ThreadLevel;
use roving_mpi::offload::other_threads_of_program;

use crate::{fail, linkage};

static ARE_SERVED: AtomicBool = AtomicBool::new(false);
/// The rank's CPUs while threads are being counted, and otherwise zero.
static CPUS: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn are_served() -> bool {
    ARE_SERVED.load(Relaxed)
}

/// Call this once MPI has been initialised, with the level that it holds.
pub fn start(level: ThreadLevel) {
    if level == ThreadLevel::Multiple {
        ARE_SERVED.fetch_or(linkage::has_runtime(), Relaxed);
        CPUS.store(roving_pthread::affinity::cpu_count(), Relaxed);
        count(1);
    }
}

/// `uncounted` is the caller, and any thread that it is about to make.
fn count(uncounted: usize) {
    let cpus = CPUS.load(Relaxed);
    if cpus > 0 && !are_served() && other_threads_of_program().saturating_add(uncounted) > cpus {
        ARE_SERVED.store(true, Relaxed);
    }
}

type Body = extern "C" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(*mut libc::pthread_t, *const libc::pthread_attr_t, Body, *mut c_void) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    body: Body,
    argument: *mut c_void,
) -> c_int {
    static NEXT: LazyLock<Option<Create>> = LazyLock::new(|| {
        // SAFETY: a function of that name has this type, and null is `None`.
        unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr())) }
    });

    count(2);
    let next = NEXT.unwrap_or_else(|| fail("the interposer must be loaded before the C library, and is not"));
    // SAFETY: these are the caller's arguments.
    unsafe { next(thread, attributes, body, argument) }
}
