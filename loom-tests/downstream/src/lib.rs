//! Uses Roving's feature `loom` as a program does. The models are in `tests/models/`, and run with `make loom-downstream`.
#![cfg(loom)]
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

/// What runs a model: [`plain`], [`bounded`] or [`with_runtime`].
pub type Checker = fn(Box<dyn Fn() + Send + Sync>);

/// `loom::model`.
pub fn plain(body: Box<dyn Fn() + Send + Sync>) {
    loom::model(body);
}

/// `loom::model`, with at most two preemptions in an execution.
pub fn bounded(body: Box<dyn Fn() + Send + Sync>) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(body);
}

/// `roving::model`.
pub fn with_runtime(body: Box<dyn Fn() + Send + Sync>) {
    roving::model(body);
}

/// Requires `body` to fail with a message that holds `cause`.
#[track_caller]
pub fn fails(checker: Checker, cause: &str, body: impl Fn() + Send + Sync + 'static) {
    let panic = catch_unwind(AssertUnwindSafe(|| checker(Box::new(body)))).expect_err("the fault was missed");
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    assert!(message.is_some_and(|message| message.contains(cause)), "it failed with {message:?}, not {cause:?}");
    assert!(!std::thread::panicking(), "the failure left a panic unfinished");
}

/// Requires `body(true)`, which has a fault, to fail with `cause`, and then its mended twin `body(false)` to pass.
#[track_caller]
pub fn finds(checker: Checker, cause: &str, body: fn(bool)) {
    fails(checker, cause, move || body(true));
    checker(Box::new(move || body(false)));
}

/// Every value that `body` returns in some execution, in order.
pub fn outcomes<T: Ord + Send + 'static>(checker: Checker, body: impl Fn() -> T + Send + Sync + 'static) -> Vec<T> {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = seen.clone();
    checker(Box::new(move || {
        let outcome = body();
        noted.lock().unwrap().insert(outcome);
    }));
    std::mem::take(&mut *seen.lock().unwrap()).into_iter().collect()
}

/// A number in one of loom's cells, on which loom reports any race.
#[derive(Debug, Default)]
pub struct Unguarded(loom::cell::UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and panics before an access that would race.
unsafe impl Sync for Unguarded {}

impl Unguarded {
    /// Adds one.
    pub fn increment(&self) {
        // SAFETY: as above.
        self.0.with_mut(|number| unsafe { *number += 1 });
    }
}

/// The manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/loom.md")]
struct Manual;
