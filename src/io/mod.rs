//! Input and output on descriptors, during which a ULT yields and an OS thread sleeps.
//!
//! [`wait`](fn@wait) waits for any descriptor, and [`Polled`] wraps one. TCP is in [`net`](crate::net), and files on disk
//! are in [`fs`](crate::fs). None of it needs a running runtime.

mod polled;
mod poller;
pub(crate) mod reactor;
mod readiness;
mod shard;
mod wait;

pub use polled::Polled;
pub use wait::{Interest, ready, wait};
