//! Which OS thread is the main one.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many times a thread has become the main one.
static INITS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The value that this thread last gave `INITS`. Unlike a thread id, it is never reused.
    static LAST_INIT: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

/// Makes the calling OS thread the main one. Starting a runtime does this.
#[inline(never)]
pub fn become_thread_main() {
    LAST_INIT.set(INITS.fetch_add(1, Relaxed) + 1);
}

/// Whether the caller runs on the OS thread that last started the runtime, which holds for every ULT on that thread.
///
/// Before any start, the main thread is the process's first.
///
/// ```
/// # use roving_pthread::is_thread_main;
/// assert!(!std::thread::spawn(is_thread_main).join().unwrap());
/// ```
// Not inlined, so that a migrating ULT cannot keep the address of another thread's `LAST_INIT`.
#[inline(never)]
pub fn is_thread_main() -> bool {
    if let Some(number) = crate::shim::number_in_model() {
        return number == 0;
    }
    match INITS.load(Relaxed) {
        0 => is_first_thread(),
        latest => LAST_INIT.get() == latest,
    }
}

/// Whether the caller is on the thread with which the process began.
pub fn is_first_thread() -> bool {
    // SAFETY: neither call has a precondition.
    unsafe { libc::gettid() == libc::getpid() }
}
