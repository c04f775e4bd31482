//! Service threads: OS threads of the runtime that never run a ULT.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

/// Runs `body` on a new, named OS thread, whoever calls this.
///
/// The body may block in the kernel without holding up any ULT. It starts with every signal blocked but those that a
/// fault raises, so that the program's handlers run on the program's threads.
///
/// ```
/// let service = roving_pthread::spawn_service("progress", || std::thread::current().name().map(String::from))?;
/// assert_eq!(service.join().unwrap().as_deref(), Some("progress"));
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn spawn_service<T, F>(name: &str, body: F) -> io::Result<JoinHandle<T>>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    if name.contains('\0') {
        let cause = format!("the service thread name {name:?} holds a NUL byte");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    // The mask is inherited, so setting it here leaves no moment in which the new thread could take a signal.
    let _blocked = BlockedSignals::new();
    Builder::new()
        .name(name.to_owned())
        .spawn(body)
        .map_err(|error| io::Error::new(error.kind(), format!("cannot start the service thread {name:?}: {error}")))
}

/// Blocks asynchronous signals on this thread, and restores the earlier mask when dropped.
struct BlockedSignals(MaybeUninit<libc::sigset_t>);

impl BlockedSignals {
    fn new() -> Self {
        let (mut blocked, mut earlier) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
        // SAFETY: `sigfillset` initialises `blocked` before anything reads it, and both pointers are to live sets.
        unsafe {
            libc::sigfillset(blocked.as_mut_ptr());
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS] {
                libc::sigdelset(blocked.as_mut_ptr(), fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), earlier.as_mut_ptr());
        }
        Self(earlier)
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: `new` filled the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, self.0.as_ptr(), ptr::null_mut()) };
    }
}
