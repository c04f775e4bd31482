//! What only a program's models do differently. `user_model/` has the other form of each function.

use std::time::Instant;

/// Whether `deadline` has come at the time `now`.
#[inline(always)]
pub fn is_due(deadline: Instant, now: Instant) -> bool {
    deadline <= now
}

/// Runs the body of a ULT or a scope. In a program's model, a panic in `body` fails the model.
#[inline(always)]
pub fn or_fail_model<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// A `static`, of which each execution of a program's model has its own.
#[inline(always)]
pub fn per_execution<T: Default + Send + Sync>(value: &'static T) -> &'static T {
    value
}

/// In a program's model, which of loom's threads the caller is on.
#[inline(always)]
pub(crate) fn number_in_model() -> Option<usize> {
    None
}

/// In a program's model, a section in which loom does not preempt the thread.
#[derive(Debug)]
pub struct Uninterrupted(());

impl Uninterrupted {
    /// Begins the section.
    #[inline(always)]
    pub fn begin() -> Self {
        Self(())
    }
}
