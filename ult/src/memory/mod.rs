//! Stacks and descriptors, carved from slabs and cached per worker.

pub(crate) mod descriptors;
pub(crate) mod faults;
pub(crate) mod guard;
mod slabs;
pub(crate) mod stack_cache;
pub(crate) mod stacks;
pub(crate) mod valgrind;
