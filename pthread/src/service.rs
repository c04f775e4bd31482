//! Service threads: OS threads of the runtime that never run a ULT.
#![allow(unsafe_code)]

use std::sync::Mutex;
use std::thread::{Builder, JoinHandle};
use std::{io, mem, ptr};

use crate::{OnDrop, affinity, heap_has_room, lock};

static CPUS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Has new service threads run on these CPUs, however their creators are bound. With none, they inherit their creators'.
pub fn set_service_cpus(cpus: Vec<usize>) {
    *lock(&CPUS) = cpus;
}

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
    let cpus = lock(&CPUS).clone();
    let body = move || {
        if !cpus.is_empty() {
            // SAFETY: the calling thread is alive. If the process has lost those CPUs, it keeps the ones that it has.
            let _ = unsafe { affinity::bind(libc::pthread_self(), &cpus) };
        }
        body()
    };
    // The mask is inherited, so setting it here leaves no moment in which the new thread could take a signal.
    let spawn = || Builder::new().name(name.to_owned()).spawn(body);
    let thread = if heap_has_room() {
        SignalMask::all_but_faults().during(spawn)
    } else {
        Err(io::ErrorKind::OutOfMemory.into())
    };
    thread.map_err(|error| io::Error::new(error.kind(), format!("cannot start the service thread {name:?}: {error}")))
}

/// The signals that a thread blocks. The threads and the processes that it starts inherit them.
pub struct SignalMask(libc::sigset_t);

impl SignalMask {
    /// The calling thread's.
    pub fn current() -> Self {
        Self::replace(None)
    }

    /// Gives the calling thread this mask while `call` runs.
    pub fn during<R>(&self, call: impl FnOnce() -> R) -> R {
        let earlier = Self::replace(Some(self));
        let _restore = OnDrop(|| _ = Self::replace(Some(&earlier)));
        call()
    }

    fn all_but_faults() -> Self {
        // SAFETY: all zero is a valid set, and the pointers are to it.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigfillset(&mut set);
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS] {
                libc::sigdelset(&mut set, fault);
            }
            Self(set)
        }
    }

    /// Sets the calling thread's mask, if one is given, and returns the earlier one.
    fn replace(mask: Option<&Self>) -> Self {
        // SAFETY: all zero is a valid set, and each pointer is null or to a live set.
        unsafe {
            let mut earlier = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_SETMASK, mask.map_or(ptr::null(), |mask| &mask.0), &mut earlier);
            Self(earlier)
        }
    }
}
