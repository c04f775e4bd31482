//! Stacks and descriptors, carved from slabs and cached per worker.

pub(crate) mod descriptors;
pub(crate) mod guard;
pub(crate) mod overflow;
mod slabs;
pub(crate) mod stack_cache;
pub(crate) mod stacks;
pub(crate) mod valgrind;
