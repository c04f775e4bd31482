//! The lock that lets one thread at a time into MPI, at `MPI_THREAD_SERIALIZED`.
//!
//! A turn can last as long as a blocking call does, so those who wait for one sleep.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use roving_sync::RawReentrantMutex;
use roving_sync::wait::is_inside_poll;

/// An async poll is refused a long wait for a mutex, so it makes short ones.
const SHORT_WAIT: Duration = Duration::from_millis(100);

static MUTEX: RawReentrantMutex = RawReentrantMutex::new();

pub(super) struct Turn(());

pub(super) fn is_held_by_caller() -> bool {
    MUTEX.is_owned_by_caller()
}

pub(super) fn try_turn() -> Option<Turn> {
    MUTEX.try_lock().then(|| Turn(()))
}

pub(super) fn take_turn() -> Turn {
    while !(MUTEX.try_lock() || MUTEX.lock_until(is_inside_poll().then(|| Instant::now() + SHORT_WAIT))) {}
    Turn(())
}

impl Drop for Turn {
    fn drop(&mut self) {
        // SAFETY: a turn never leaves the call that took it.
        unsafe { MUTEX.unlock() };
    }
}
