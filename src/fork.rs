//! Notices that this process is the child of a fork, which copies the runtime's state and none of its threads.
#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::fork::{REFUSAL, is_stranded, strand};

use crate::{Error, ErrorKind};

static LIVE: AtomicUsize = AtomicUsize::new(0);

/// Held by whatever a child cannot inherit in working order: a runtime, the reactor, a thread of the offload pool.
#[derive(Debug)]
pub(crate) struct Uninheritable(());

impl Uninheritable {
    pub fn new() -> Self {
        extern "C" fn in_child() {
            if LIVE.load(Relaxed) > 0 {
                strand();
                // The other ULTs of this worker are the parent's, and must not run a second time here.
                std::mem::forget(roving_ult::no_suspend());
            }
        }
        static WATCHING: Once = Once::new();
        // SAFETY: the handler touches only atomics and this thread's worker, as the child of a threaded process may.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        LIVE.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Uninheritable {
    fn drop(&mut self) {
        LIVE.fetch_sub(1, Relaxed);
    }
}

/// Fails in a child that was forked while anything [`Uninheritable`] was alive. Call it before taking a global lock,
/// whose holder may not exist here.
#[inline]
pub(crate) fn check() -> Result<(), Error> {
    if is_stranded() { Err(Error::new(ErrorKind::Forked, REFUSAL)) } else { Ok(()) }
}
