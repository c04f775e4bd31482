//! Counts the calls under way, so that finalising can wait for them. It knows nothing of MPI, so that loom can run it.
//!
//! A caller counts itself and then looks at the flag. Finalising clears the flag and then looks at the counts. So
//! either the caller is refused, or it is waited for.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use roving_pthread::CachePadded;
use roving_pthread::shim::MODEL;
use roving_pthread::shim::atomic::{AtomicBool, AtomicUsize, fence};

/// Whether calls are let in, and how many are inside. Each worker counts on a cache line of its own.
pub struct Passes<const N: usize> {
    pub(super) is_open: AtomicBool,
    pub(super) counts: [CachePadded<AtomicUsize>; N],
}

/// Keeps MPI from being finalised.
#[derive(Debug)]
pub struct Pass<'p>(&'p AtomicUsize);

impl<const N: usize> Passes<N> {
    pub fn open(&self) {
        // Release: pairs with the loads in `is_open` and `hold`.
        self.is_open.store(true, Release);
    }

    /// Refuses new passes. Those that are held last until [`is_vacant`](Self::is_vacant).
    pub fn close(&self) {
        self.is_open.store(false, Relaxed);
        // SeqCst: pairs with the increment and the load in `hold`.
        fence(SeqCst);
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        // Acquire: pairs with the release in `open`.
        self.is_open.load(Acquire)
    }

    pub fn is_vacant(&self) -> bool {
        // Acquire: pairs with the release in `Pass::drop`.
        self.counts.iter().all(|count| count.load(Acquire) == 0)
    }

    /// A pass, unless they are refused. Callers that give different `place`s share no cache line.
    #[inline]
    pub fn hold(&self, place: usize) -> Option<Pass<'_>> {
        let count = &*self.counts[place % N];
        // SeqCst, with the load: pairs with the fence in `close`. loom needs a fence to see that.
        count.fetch_add(1, SeqCst);
        if MODEL {
            fence(SeqCst);
        }
        Some(Pass(count)).filter(|_| self.is_open.load(SeqCst))
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        // Release: pairs with the acquire in `is_vacant`.
        self.0.fetch_sub(1, Release);
    }
}
