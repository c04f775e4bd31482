//! Primitives that any mix of OS threads, ULTs and async tasks can share.
//!
//! A ULT that waits yields, an OS thread sleeps, and a task returns `Pending`. No runtime needs to be running, and no
//! lock poisons. This crate depends on `roving-pthread` alone and knows nothing of coroutines: a scheduler takes part
//! by installing a host on its threads.
//!
//! The `roving` crate re-exports it, so where an example says `roving_sync`, a program can say `roving::sync`.

mod barrier;
pub mod channel;
mod condvar;
mod event;
mod mutex;
#[doc(hidden)]
pub mod operation;
mod permits;
mod reentrant_mutex;
mod rwlock;
mod semaphore;
#[doc(hidden)]
pub mod wait;
mod wait_sync;

use std::fmt;
use std::ops::Deref;

pub use barrier::{Barrier, BarrierWaitResult};
pub use condvar::{Condvar, WaitTimeoutResult};
pub use event::Event;
pub use mutex::{Mutex, MutexGuard};
pub use reentrant_mutex::{ReentrantMutex, ReentrantMutexGuard};
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{Semaphore, SemaphorePermit};
pub use wait_sync::{Completer, Failures, OwnedCompleter, Progress, WaitLabel, WaitSync, Waiting};
#[doc(hidden)]
pub use {
    mutex::RawMutex, reentrant_mutex::RawReentrantMutex, rwlock::RawRwLock, wait_sync::PollBackoff,
    wait_sync::TimeShare,
};

/// Shows a lock's data if `guard` could be had without waiting.
fn debug_lock(out: &mut fmt::Formatter<'_>, name: &str, guard: Option<impl Deref<Target: fmt::Debug>>) -> fmt::Result {
    match guard {
        Some(guard) => out.debug_tuple(name).field(&&*guard).finish(),
        None => write!(out, "{name}(<locked>)"),
    }
}
