//! Stacks and descriptors, carved from slabs and cached per worker.

pub(crate) mod descriptors;
pub(crate) mod guard;
pub(crate) mod overflow;
mod slabs;
pub(crate) mod stack_cache;
pub(crate) mod stacks;
pub(crate) mod valgrind;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a depot. These are `std`'s mutexes under loom too: nothing that loom models happens while one is held.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
