//! Whether a window has writes that no flush has covered. It knows nothing of MPI, so that loom can run it.
//!
//! The flag is the low bit of a counter, whose other bits number the flushes:
//!
//! | `state` | Meaning |
//! |---|---|
//! | 2n | n flushes have begun, and nothing has been written since the last began |
//! | 2n + 1 | n flushes have begun, and something has been written that needs the next |
//!
//! A writer sets the flag after issuing, and a flusher clears it before flushing, so a write is covered by the flush
//! that clears its flag. A clear flag does not show that this flush has ended: `flushed` does.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use roving_pthread::shim::MODEL;
use roving_pthread::shim::atomic::{AtomicU64, fence};
use roving_sync::{Mutex, MutexGuard};

/// Names the flush that some writes need. A later ticket covers an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// The dirty flag of a window `W`.
#[derive(Default)]
pub struct Dirty<W> {
    state: AtomicU64,
    /// What the last flush to succeed set `state` to.
    flushed: AtomicU64,
    /// Held throughout a flush, which is what a second fencer waits for.
    window: Mutex<W>,
}

impl<W> Dirty<W> {
    /// Records a write that has just been issued.
    #[inline]
    pub fn mark(&self) -> Ticket {
        // A flag that is set is only read, so that workers that write side by side do not fight over its cache line.
        if self.state.load(Relaxed) & 1 == 1 {
            // SeqCst: pairs with the fence in `complete`. We see the flag cleared, or that flush comes after the write.
            fence(SeqCst);
            let state = self.state.load(Relaxed);
            if state & 1 == 1 {
                return Ticket(state + 1);
            }
        }
        // Release: pairs with the swap in `complete`, so that the flush comes after the write.
        Ticket((self.state.fetch_or(1, Release) | 1) + 1)
    }

    /// The ticket for every write that has been marked.
    #[inline]
    pub fn latest(&self) -> Ticket {
        Ticket(self.state.load(Relaxed).next_multiple_of(2))
    }

    /// Whether the ticket's writes have been flushed.
    #[inline]
    pub fn is_complete(&self, ticket: Ticket) -> bool {
        // Acquire: pairs with the store in `complete`.
        self.flushed.load(Acquire) >= ticket.0
    }

    /// Returns once the ticket's writes have been flushed, by `flush` unless another caller's covers them. After a
    /// failure they are still owed, and the next caller tries again.
    #[inline]
    pub fn complete<E>(&self, ticket: Ticket, flush: impl FnOnce(&W) -> Result<(), E>) -> Result<(), E> {
        if self.is_complete(ticket) {
            return Ok(());
        }
        let window = self.window.lock();
        if !self.is_complete(ticket) {
            // Only the lock's holder changes the upper bits.
            let clean = (self.state.load(Relaxed) | 1) + 1;
            // Acquire: pairs with the release in `mark`.
            self.state.swap(clean, Acquire);
            // SeqCst: pairs with the fence in `mark`, and completes puts that were plain stores, of which MPI knows
            // nothing. On x86-64 the swap has done as much.
            if MODEL || !cfg!(target_arch = "x86_64") {
                fence(SeqCst);
            }
            flush(&window)?;
            // Release: pairs with the load in `is_complete`.
            self.flushed.store(clean, Release);
        }
        Ok(())
    }

    /// Waits out a flush in progress, and keeps others from starting.
    pub fn window(&self) -> MutexGuard<'_, W> {
        self.window.lock()
    }
}
