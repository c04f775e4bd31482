//! The shim on `std` and the kernel.
#![allow(unsafe_code)]

use std::ptr;
use std::time::Instant;

pub use std::cell::Cell;
pub use std::sync::{Mutex, MutexGuard, atomic};
pub use std::{thread, thread_local};

pub use crate::lock;

/// Makes a function `const`, except under loom, whose types cannot be built at compile time.
#[doc(hidden)]
#[macro_export]
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility const fn $($rest)*
    };
}

/// Declares a `static`, which under loom is made anew for each execution.
#[doc(hidden)]
#[macro_export]
macro_rules! global {
    ($(#[$attribute:meta])* static $name:ident: $type:ty = $value:expr;) => {
        $(#[$attribute])* static $name: $type = $value;
    };
}

/// The current time.
#[inline]
pub fn now() -> Instant {
    Instant::now()
}

/// `std`'s `UnsafeCell` with the interface of loom's, which checks each access for a race.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct UnsafeCell<T: ?Sized>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    /// Wraps a value.
    pub const fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    /// Unwraps the value.
    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

impl<T: ?Sized> UnsafeCell<T> {
    /// Lends a pointer for reading.
    #[inline(always)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    /// Lends a pointer for writing.
    #[inline(always)]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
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
