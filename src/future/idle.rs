//! Tells `block_on` that its future waits for I/O or an offloaded call, which may rightly take for ever.
//!
//! A future is opaque, so without this a ULT that waits for input through `first()` would be reported as a stall.

use std::cell::Cell;

use roving_sync::wait::Reason;

thread_local!(static NOTED: Cell<Option<Reason>> = const { Cell::new(None) });

// Not inlined, so that a migrating ULT cannot keep the address of another thread's cell.
#[inline(never)]
fn replace(reason: Option<Reason>) -> Option<Reason> {
    NOTED.replace(reason)
}

/// For a future that is about to return `Pending`.
pub(crate) fn note(reason: Reason) {
    replace(Some(reason));
}

/// Runs `poll`, which must not suspend, and returns the last reason that it noted.
pub(super) fn noted_by<T>(poll: impl FnOnce() -> T) -> (T, Option<Reason>) {
    let outer = replace(None);
    (poll(), replace(outer))
}
