//! The functions of `roving.h`.

mod blocking;
mod caller;
mod diagnosis;
mod lifecycle;
mod ults;
pub mod unfinished;
mod wait_sync;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::num::NonZero;
use std::time::Duration;

/// An `int` that is zero or an `errno` value.
type Outcome = Result<(), Errno>;

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Errno(NonZero<c_int>);

impl Errno {
    const BUSY: Self = Self::new(libc::EBUSY);
    const INVALID: Self = Self::new(libc::EINVAL);
    const NO_RESOURCES: Self = Self::new(libc::EAGAIN);
    const NOT_PERMITTED: Self = Self::new(libc::EPERM);
    const TIMED_OUT: Self = Self::new(libc::ETIMEDOUT);

    const fn new(code: c_int) -> Self {
        Self(NonZero::new(code).unwrap())
    }
}

/// An error that has been given a message has only its kind left.
impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self::new(error.raw_os_error().unwrap_or(match error.kind() {
            io::ErrorKind::InvalidInput => libc::EINVAL,
            io::ErrorKind::OutOfMemory => libc::ENOMEM,
            io::ErrorKind::PermissionDenied => libc::EPERM,
            io::ErrorKind::TimedOut => libc::ETIMEDOUT,
            io::ErrorKind::WouldBlock => libc::EAGAIN,
            _ => libc::EIO,
        }))
    }
}

type Body = extern "C" fn(Argument);

/// The `void *` that comes with a callback.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Argument(*mut c_void);

// SAFETY: we only hand it back to its callback, and `roving.h` says on which threads that runs.
unsafe impl Send for Argument {}

/// # Safety
///
/// `text` must be null or a C string.
unsafe fn string(text: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// A timeout in seconds. One that is negative, or too long to represent, is none.
fn timeout(seconds: f64) -> Result<Option<Duration>, Errno> {
    if seconds.is_nan() { Err(Errno::INVALID) } else { Ok(Duration::try_from_secs_f64(seconds).ok()) }
}
