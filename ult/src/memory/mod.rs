//! Stacks and descriptors, carved from slabs and cached per worker.

pub(crate) mod canary;
pub(crate) mod descriptors;
pub(crate) mod faults;
pub(crate) mod guard;
mod limits;
mod slabs;
pub(crate) mod stack_cache;
pub(crate) mod stack_class;
pub(crate) mod stack_depot;
pub(crate) mod stacks;
pub(crate) mod valgrind;
