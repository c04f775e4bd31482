//! The one switch between `std` and loom.
//!
//! | Built with | The shipped code runs on | To find faults in |
//! |---|---|---|
//! | Neither of these | `std` and the kernel (`native.rs`) | |
//! | `--cfg roving_loom` | loom's own atomics and cells (`model.rs`) | Roving |
//! | `--cfg loom` and the feature `loom` | Stand-ins that keep every constructor `const` (`user_model/`) | A program that uses Roving |

use std::time::Instant;

#[cfg_attr(roving_loom, path = "model.rs")]
#[cfg_attr(all(loom, feature = "loom"), path = "user_model/mod.rs")]
#[cfg_attr(not(any(roving_loom, all(loom, feature = "loom"))), path = "native.rs")]
mod chosen;
#[cfg(not(roving_loom))]
mod constant;
#[cfg(not(all(loom, feature = "loom")))]
mod real;

pub use chosen::*;
#[cfg(not(roving_loom))]
pub use constant::*;
#[cfg(not(all(loom, feature = "loom")))]
pub use real::*;

#[cfg(all(roving_loom, loom, feature = "loom"))]
compile_error!("`--cfg roving_loom` is for Roving's own models: build a program's models with `--cfg loom` alone");

/// Whether this is a loom build, in which spinning and reading real clocks would only multiply the executions.
pub const MODEL: bool = cfg!(roving_loom) || USER_MODEL;

/// Whether this is the loom build for a program's models.
pub const USER_MODEL: bool = cfg!(all(loom, feature = "loom"));

/// Whether there is a deadline and it has come.
#[inline]
pub fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| is_due(deadline, now()))
}

/// Stops a program's model that is about to do `what`, which loom cannot follow.
#[inline(always)]
pub fn refuse_in_model(what: &str) {
    if USER_MODEL {
        panic!("a loom model cannot {what}");
    }
}

/// The deadline `timeout` from now, or none if that is too far off to represent.
#[inline]
pub fn deadline_after(timeout: std::time::Duration) -> Option<Instant> {
    now().checked_add(timeout)
}
