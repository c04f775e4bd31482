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
    /// Whether it will soon wake by itself, and look for receivers.
    is_ticking: AtomicBool,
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

    /// Like [`ring`](Self::ring), for what can wait until the thread's next tick.
    #[inline]
    pub fn ring_unless_ticking(&self) {
        // SeqCst: pairs with the fence in `tick_if`. We see the flag cleared, or that thread sees what we wrote.
        fence(SeqCst);
        if !self.is_ticking.load(Relaxed) {
            self.ring();
        }
    }

    /// Returns what `is_needed` does. If that is `true`, the thread must call this again after a bounded sleep.
    pub fn tick_if(&self, is_needed: impl FnOnce() -> bool) -> bool {
        self.is_ticking.store(false, Relaxed);
        // SeqCst: pairs with the fence in `ring_unless_ticking`.
        fence(SeqCst);
        let is_needed = is_needed();
        self.is_ticking.store(is_needed, Relaxed);
        is_needed
    }

    /// Sleeps until it is rung, unless it has been already. Only one thread may call this.
    pub fn sleep(&self, deadline: Option<Instant>) {
        self.parker.park(deadline);
        self.is_rung.store(false, Relaxed);
        // SeqCst: pairs with the fence in `ring`.
        fence(SeqCst);
    }
}
