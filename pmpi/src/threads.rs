//! Whether the engine serves the program's OS threads.
//!
//! While each has a CPU, the stock calls are the fastest, and a call that has begun cannot be taken back. So the
//! threads are counted as they are made. Once they outnumber the CPUs, or if there are ULTs, they are served for good.
//!
//! So they are too if they differ in their rounding, since any thread's call may compute the twin of another's reduction,
//! and if diagnosis is on, since it can see no call that goes straight to MPI.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use roving::ThreadLevel;
use roving_mpi::gate::callbacks::{rounds_otherwise, watch_rounding};
use roving_mpi::offload::other_threads_of_program;

use crate::{collectives, fail, linkage};

/// The values of [`STATE`], which only rises. Watched threads are served once one rounds otherwise than the first did.
const LEFT_ALONE: u8 = 0;
const WATCHED: u8 = 1;
const SERVED: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(LEFT_ALONE);
/// The rank's CPUs while threads are being counted, and otherwise zero.
static CPUS: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn are_served() -> bool {
    match STATE.load(Relaxed) {
        LEFT_ALONE => false,
        state => state == SERVED || serve_if_caller_differs(),
    }
}

/// Whether the program is known to have no second thread that may call MPI.
#[inline]
pub fn are_left_alone() -> bool {
    STATE.load(Relaxed) == LEFT_ALONE
}

/// Returns whether watched threads are served from now on, since the caller rounds otherwise than the others.
#[inline(always)]
fn serve_if_caller_differs() -> bool {
    let differs = rounds_otherwise();
    if differs {
        STATE.store(SERVED, Relaxed);
    }
    differs
}

/// Call this once MPI has been initialised, with the level that it holds.
pub fn start(level: ThreadLevel) {
    if roving_mpi::watch::is_on() {
        rise_to(SERVED);
    } else if level == ThreadLevel::Multiple {
        if linkage::has_runtime() {
            rise_to(SERVED);
        }
        CPUS.store(roving_pthread::affinity::cpu_count(), Relaxed);
        count(1);
    }
}

/// `uncounted` is the caller, and any thread that it is about to make.
fn count(uncounted: usize) {
    let cpus = CPUS.load(Relaxed);
    if cpus == 0 || STATE.load(Relaxed) == SERVED {
        return;
    }
    let threads = other_threads_of_program().saturating_add(uncounted);
    if threads > cpus {
        rise_to(SERVED);
    } else if threads > 1 && collectives::wants_twins() {
        rise_to(WATCHED);
    }
}

fn rise_to(state: u8) {
    if collectives::wants_twins() {
        watch_rounding();
    }
    STATE.fetch_max(state, Relaxed);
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
