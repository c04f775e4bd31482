//! Makes a ULT whose operations are always ready give the others a turn.

use std::cell::Cell;

use roving_sync::wait::{Reason, host};

const OPERATIONS_PER_TURN: u8 = 64;

/// Counts one operation on this worker, and yields after every so many. Does nothing on an OS thread.
// Not inlined, so that a migrating ULT cannot keep the address of another thread's count.
#[inline(never)]
pub(crate) fn take_turns(reason: &Reason) {
    roving_pthread::shim::thread_local!(static OPERATIONS: Cell<u8> = Cell::new(0));

    let operations = OPERATIONS.with(|operations| {
        operations.set((operations.get() + 1) % OPERATIONS_PER_TURN);
        operations.get()
    });
    if operations == 0 {
        host::yield_waiting(reason);
    }
}
