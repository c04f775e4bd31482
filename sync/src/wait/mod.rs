//! The one way to wait. Roving's other crates build on it; it is not a stable interface.
//!
//! Each slow path is written once, as a poll function that takes a [`Caller`]. An async form calls it with
//! [`Caller::task`], and a blocking form hands it to [`block_on`]. A timeout and a dropped future both just drop the
//! operation, so there is one cancel path too.

mod block;
pub mod host;
mod long_sleep;
mod poll;
mod queue;
mod reason;
mod waiter;
mod worker_local;

pub use block::{Caller, CallerKind, block_on};
pub use long_sleep::wrapping_long_sleeps;
#[cfg(feature = "tokio")]
pub use poll::is_inside_tokio_poll;
pub use poll::{is_inside_poll, polling, refuse_inside_poll};
pub use queue::{Claimed, Locked, WaitQueue};
pub use reason::{Reason, WaitClass, WaitKind};
pub use waiter::{BlockedWaiter, Cancelled, Waiter};
pub use worker_local::{WorkerLocal, own_slot};
