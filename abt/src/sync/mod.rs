//! Argobots' synchronisation objects, on `roving-sync`'s primitives. None needs a running runtime.

mod barrier;
mod cond;
mod eventual;
mod future;
mod memory;
mod mutex;
mod rwlock;

use crate::caller;
use crate::ffi::{Error, Status};

/// Argobots refuses most waits to a tasklet, even those that would not block.
#[inline]
fn refuse_tasklet(error: Error) -> Status {
    error.unless(!caller::is_tasklet())
}
