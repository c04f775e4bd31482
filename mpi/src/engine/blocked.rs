//! A blocking waiter in a line.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use roving_sync::WaitSync;
use roving_sync::wait::host::caller_id;

use super::board::Board;
use super::table::Condition;
use crate::reason::Reason;

/// About how many bytes of a waiter's stack are soon used: by its caller, above the `WaitSync`, by the wait, below it,
/// and further down by its next MPI call.
const CALLER_FRAMES: usize = 576;
const WAIT_FRAMES: usize = 320;
const MPI_FRAMES: usize = 1024;
/// How many bytes of its descriptor a wake and a switch use.
const DESCRIPTOR: usize = 320;

/// While any of these lives, waiters do not nap: a peer may be waiting for them to call MPI, and they cannot tell.
pub(crate) struct Wakeful(());

static WAKEFUL: AtomicUsize = AtomicUsize::new(0);

impl Wakeful {
    pub fn new() -> Self {
        WAKEFUL.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Wakeful {
    fn drop(&mut self) {
        WAKEFUL.fetch_sub(1, Relaxed);
    }
}

/// A waiter, by pointers into its stack.
pub(super) struct Blocked {
    condition: *mut dyn FnMut() -> bool,
    sync: *const WaitSync,
    /// Its `caller_id`, which for a ULT is the address of its descriptor.
    id: usize,
}

// SAFETY: `Board::wait` demands that the condition may be called on another thread.
unsafe impl Send for Blocked {}

impl Board<Blocked> {
    /// Sleeps until the condition has held, or takes a turn at polling for all.
    ///
    /// # Safety
    ///
    /// As for [`wait_until`](super::wait_until).
    #[inline(always)]
    pub unsafe fn wait(&self, reason: &Reason, condition: &mut dyn FnMut() -> bool) {
        let sync = WaitSync::new(1);
        // SAFETY: this erases only the lifetime. The entry is gone once it has completed `sync`, which we wait for.
        let condition = unsafe { std::mem::transmute::<&mut dyn FnMut() -> bool, *mut dyn FnMut() -> bool>(condition) };
        let listed = AbortOnUnwind;
        self.post(Blocked { condition, sync: &sync, id: caller_id() });
        let is_wakeful = || WAKEFUL.load(Relaxed) > 0;
        let _ = sync.all().because(*reason).polling(&self.progress).awake_while(is_wakeful).wait();
        std::mem::forget(listed);
    }
}

impl Condition for Blocked {
    #[inline]
    fn test(&mut self) -> bool {
        // SAFETY: the waiter keeps it alive, and leaves it alone, until `sync` is completed.
        unsafe { (*self.condition)() }
    }

    #[inline]
    fn wake(self) {
        prefetch(self.sync.addr() - WAIT_FRAMES - MPI_FRAMES, MPI_FRAMES);
        // SAFETY: the waiter waits for this, its one completion.
        unsafe { WaitSync::complete_raw(self.sync, 0) };
    }

    /// A test, a wake and a resumption would each miss the cache several times, one miss after another.
    #[inline]
    fn prefetch(&self) {
        prefetch(self.sync.addr() - WAIT_FRAMES, WAIT_FRAMES + CALLER_FRAMES);
        prefetch(self.id, DESCRIPTOR);
    }
}

#[inline(always)]
fn prefetch(start: usize, bytes: usize) {
    for line in (0..bytes / 64).rev().map(|line| start + 64 * line) {
        // SAFETY: it is only a hint, which no address can make fault.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetcht0 [{}]", in(reg) line, options(nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(nomem, nostack, preserves_flags));
        }
    }
}

/// Stops a panic from freeing a stack that the table, and MPI, still point into.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        eprintln!("roving: a panic interrupted an MPI wait whose buffer MPI still holds; aborting");
        std::process::abort();
    }
}
