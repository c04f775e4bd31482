//! Failures of the system that no limit can bring about, since root is exempt from `ulimit -u`.
//!
//! These definitions take the place of the C library's in the test binary.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};

const MADV_GUARD_INSTALL: c_int = 102;

static THREADS_LEFT: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The advice that is given in place of a guard's.
static GUARD_ADVICE: AtomicI32 = AtomicI32::new(MADV_GUARD_INSTALL);

/// Lets only this many more threads start.
pub fn allow_threads(count: usize) {
    THREADS_LEFT.store(count, Relaxed);
}

/// Answers as a kernel without guard regions does.
pub fn pretend_old_kernel() {
    let unknown_to_any_kernel = -1;
    GUARD_ADVICE.store(unknown_to_any_kernel, Relaxed);
}

/// Accepts a guard region and installs none, as qemu-user does.
pub fn pretend_to_guard() {
    GUARD_ADVICE.store(libc::MADV_NORMAL, Relaxed);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(id: *mut c_void, how: *mut c_void, body: *mut c_void, data: *mut c_void) -> c_int {
    type Create = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, *mut c_void) -> c_int;

    if THREADS_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
        return libc::EAGAIN;
    }
    // SAFETY: the next definition is the C library's, which takes four pointers, and these are the caller's.
    unsafe {
        std::mem::transmute::<*mut c_void, Create>(libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr()))(
            id, how, body, data,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn madvise(address: *mut c_void, length: usize, advice: c_int) -> c_int {
    let advice = if advice == MADV_GUARD_INSTALL { GUARD_ADVICE.load(Relaxed) } else { advice };
    // SAFETY: the caller's own call.
    unsafe { libc::syscall(libc::SYS_madvise, address, length, advice) as c_int }
}
