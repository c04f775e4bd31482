//! Stacks, carved from slabs and cached per worker.

pub(crate) mod bounds;
pub(crate) mod cache;
pub(crate) mod canary;
pub(crate) mod class;
pub(crate) mod faults;
pub(crate) mod global;
pub(crate) mod guard;
mod limits;
pub(crate) mod valgrind;
