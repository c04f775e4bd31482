//! The one switch between `std` and loom. Built with `--cfg roving_loom`, the shipped code runs under the model checker.

use std::time::Instant;

#[cfg_attr(roving_loom, path = "model.rs")]
#[cfg_attr(not(roving_loom), path = "native.rs")]
mod chosen;

pub use chosen::*;

/// Whether this is a loom build, in which spinning and reading real clocks would only multiply the executions.
pub const MODEL: bool = cfg!(roving_loom);

/// Whether there is a deadline and it has come.
#[inline]
pub fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| now() >= deadline)
}

/// The deadline `timeout` from now, or none if that is too far off to represent.
#[inline]
pub fn deadline_after(timeout: std::time::Duration) -> Option<Instant> {
    now().checked_add(timeout)
}
