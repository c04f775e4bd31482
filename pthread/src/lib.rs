//! Roving's OS-thread layer: sleeping and waking, service threads, and which thread is the main one.
//!
//! This is the bottom crate. It depends on `libc` and `crossbeam-utils` alone, and holds the one switch between `std` and loom.
//! Programs use it through the `roving` crate, and only what that re-exports is a stable interface.

#[cfg(not(target_os = "linux"))]
compile_error!("Roving runs on Linux only");

#[doc(hidden)]
pub mod affinity;
mod alarm;
mod errno;
#[doc(hidden)]
pub mod fork;
mod heap;
mod main_thread;
mod parker;
mod service;
#[doc(hidden)]
pub mod shim;
mod spin;
mod tls;
mod watched;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use main_thread::is_thread_main;
pub use parker::Parker;
pub use service::spawn_service;
#[doc(hidden)]
pub use {
    alarm::Alarm,
    crossbeam_utils::CachePadded,
    errno::Errno,
    heap::heap_has_room,
    main_thread::{become_thread_main, is_first_thread},
    parker::sleep_until,
    service::{SignalMask, set_service_cpus},
    spin::{Backoff, Spinner},
    watched::{HAS_DIAGNOSIS, Watched, Word},
};

/// Locks an internal mutex, and keeps `errno`. None is held across a switch or left inconsistent by a panic, so poison means nothing.
///
/// loom does not see it, so nothing that loom models may happen meanwhile. Where something does, use the shim's.
#[doc(hidden)]
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    #[cold]
    fn contended<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        // A futex wait that is not needed after all fails with `EAGAIN`.
        Errno::kept_during(|| mutex.lock().unwrap_or_else(PoisonError::into_inner))
    }
    mutex.try_lock().unwrap_or_else(|_| contended(mutex))
}

/// Calls its closure when it is dropped, and so during a panic too.
#[doc(hidden)]
#[must_use = "the closure runs as soon as this is dropped"]
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Marks the branch that calls it as unlikely, as `std::hint::cold_path` does from Rust 1.95.
#[doc(hidden)]
#[cold]
#[inline]
pub fn cold_path() {}

/// Returns `condition`, and tells the compiler that it nearly always holds.
///
/// Otherwise a path through a dozen tests counts as rare, and gets the spills and the jumps.
#[doc(hidden)]
#[inline(always)]
pub fn likely(condition: bool) -> bool {
    if condition {
        true
    } else {
        cold_path();
        false
    }
}

/// Like [`likely`], for a value that is nearly always there.
#[doc(hidden)]
#[inline(always)]
pub fn likely_some<T>(value: Option<T>) -> Option<T> {
    if likely(value.is_some()) { value } else { None }
}
