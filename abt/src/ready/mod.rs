//! Where ready units wait, and how a ULT passes its stream straight to the next.
//!
//! This is all of the scheduler that has its own atomic protocols. It uses nothing else in this crate, so that loom can
//! build it. Every ULT that it is given must have [`Marks`].

pub mod biased;
mod first_pool;
mod join_slot;
mod marks;
mod queue;

pub use first_pool::FirstPool;
pub use join_slot::JoinSlot;
pub use marks::{Marks, Stage};
pub use queue::{End, Queue, wait_for_queues};
