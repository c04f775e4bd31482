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
use crate::tool::{self, SyncKind};

/// Runs a call that may block, and lets a tool see the object that it blocks on.
#[inline(always)]
fn waiting_on<T, R>(kind: SyncKind, object: &T, wait: impl FnOnce() -> R) -> R {
    tool::waiting_on(kind, std::ptr::from_ref(object).cast(), wait)
}

/// Argobots refuses most waits to a tasklet, even those that would not block.
#[inline]
fn refuse_tasklet(error: Error) -> Status {
    error.unless(!caller::is_tasklet())
}
