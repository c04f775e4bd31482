//! Wakes the service thread. While that thread is awake, ringing writes nothing that other threads share.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use roving_pthread::Parker;
use roving_pthread::shim::atomic::{AtomicBool, fence};

#[derive(Default)]
#[repr(align(128))]
pub(super) struct Bell {
    /// Whether it has been rung since the thread last woke.
    is_rung: AtomicBool,
    parker: Parker,
}

impl Bell {
    /// Makes sure that the thread sees what the caller has written, before its next sleep or by ending it.
    #[inline]
    pub fn ring(&self) {
        // SeqCst: pairs with the fence in `sleep`. We see the flag cleared, or that thread sees what we wrote.
        fence(SeqCst);
        if !self.is_rung.load(Relaxed) {
            self.is_rung.store(true, Relaxed);
            self.parker.unpark();
        }
    }

    /// Sleeps until it is rung, unless it has been already. Only one thread may call this.
    pub fn sleep(&self, deadline: Option<Instant>) {
        self.parker.park(deadline);
        self.is_rung.store(false, Relaxed);
        // SeqCst: pairs with the fence in `ring`.
        fence(SeqCst);
    }
}
