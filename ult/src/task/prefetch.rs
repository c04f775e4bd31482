//! Fetches a ULT's memory into the cache before it is needed.
//!
//! A ULT that resumes in a crowd returns through its frames one by one, and would wait for each cache line in turn.

use std::ops::Range;
use std::ptr::NonNull;

use super::Ult;

/// How much is fetched of a ULT's innermost frames. Twice as much gains nothing more.
const FRAME_BYTES: usize = 1024;

impl Ult {
    /// For the front of a queue: fetches its frames, and the descriptor of the ULT `behind` it.
    ///
    /// # Safety
    ///
    /// The caller must have the right to run it, or have locked the queue that has.
    pub unsafe fn prefetch(&self, behind: Option<NonNull<Ult>>) {
        if self.has_started() {
            let (pointer, top) = (self.context.stack_pointer(), self.stack().staggered().end);
            prefetch(pointer..top.min(pointer + FRAME_BYTES));
        }
        if let Some(behind) = behind {
            prefetch_descriptor(behind.addr().get());
        }
    }
}

/// For the descriptor at this address.
#[inline(always)]
pub(crate) fn prefetch_descriptor(address: usize) {
    prefetch(address..address + size_of::<Ult>());
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "Rust has no portable prefetch"))]
fn prefetch(addresses: Range<usize>) {
    #[cfg(target_arch = "x86_64")]
    for line in addresses.step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is only a hint, at any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(line)) };
    }
}
