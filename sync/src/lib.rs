//! Primitives that any mix of OS threads, ULTs and async tasks can share.
//!
//! A ULT that waits yields, an OS thread sleeps, and a task returns `Pending`. No runtime needs to be running, and no
//! lock poisons. This crate depends on `roving-pthread` alone and knows nothing of coroutines: a scheduler takes part
//! by installing a host on its threads.

mod condvar;
mod mutex;
#[doc(hidden)]
pub mod wait;
mod wait_sync;

pub use condvar::{Condvar, WaitTimeoutResult};
#[doc(hidden)]
pub use mutex::RawMutex;
pub use mutex::{Mutex, MutexGuard};
#[doc(hidden)]
pub use wait_sync::Idle;
pub use wait_sync::{Completer, Failures, Progress, WaitSync, Waiting};
