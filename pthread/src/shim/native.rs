//! The shim on `std` and the kernel.
#![allow(unsafe_code)]

use std::ptr;
use std::time::Instant;

pub use std::sync::{Mutex, MutexGuard, atomic};
pub use std::{thread, thread_local};

pub use crate::{lock, spawn_service};

/// The current time.
#[inline]
pub fn now() -> Instant {
    Instant::now()
}

/// A word that a thread can sleep on.
#[derive(Debug)]
pub(crate) struct Futex {
    pub word: atomic::AtomicU32,
}

impl Futex {
    pub const fn new(value: u32) -> Self {
        Self { word: atomic::AtomicU32::new(value) }
    }

    /// Sleeps if the word holds `expected`. Returns on a wake, at the deadline, on a signal, or for no reason.
    pub fn wait(&self, expected: u32, deadline: Option<Instant>) {
        let timeout = deadline.map(|deadline| {
            let left = deadline.saturating_duration_since(now());
            libc::timespec {
                tv_sec: left.as_secs().try_into().unwrap_or(i64::MAX),
                tv_nsec: left.subsec_nanos().into(),
            }
        });
        self.call(libc::FUTEX_WAIT, expected, timeout.as_ref());
    }

    /// Wakes one sleeper.
    pub fn wake(&self) {
        self.call(libc::FUTEX_WAKE, 1, None);
    }

    fn call(&self, operation: i32, value: u32, timeout: Option<&libc::timespec>) {
        let timeout = timeout.map_or(ptr::null(), ptr::from_ref);
        // SAFETY: the word is live and aligned, and the timeout is null or live. The kernel only reads them.
        crate::Errno::kept_during(|| unsafe {
            libc::syscall(libc::SYS_futex, self.word.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, timeout)
        });
    }
}
