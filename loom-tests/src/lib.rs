//! What the loom models share: a runner, each kind of waiter, and probes for races. Run the models with `make loom`.
//!
//! The models, in `tests/models/`, run the shipped crates as built with `--cfg roving_loom`. A lost wake-up shows as a
//! deadlock, and a missing ordering as a race on a [`Plain`] or a [`Freeable`].
#![cfg(roving_loom)]

mod kind;
mod probe;
mod task;

use std::time::{Duration, Instant};

use roving_pthread::shim;

pub use kind::{Handle, Kind, start_scheduler};
pub use probe::{Freeable, Plain, share};
pub use task::{Polled, block_on};

/// Checks `body` in every execution that has at most two preemptions.
pub fn model(body: impl Fn() + Send + Sync + 'static) {
    model_with(2, body);
}

/// Checks `body` in every execution that has at most so many preemptions. `LOOM_MAX_PREEMPTIONS` overrides the bound.
pub fn model_with(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = builder.max_branches.max(5_000);
    builder.check(move || {
        probe::reclaim();
        // loom orders the first use of the clock before all later ones, so it must come before any thread.
        shim::now();
        body();
    });
}

/// Runs a [`model`] for each way to choose one kind from each list. A failure's output ends with the choice.
pub fn model_each<const N: usize>(choices: [&[Kind]; N], body: impl Fn([Kind; N]) + Copy + Send + Sync + 'static) {
    model_each_with(2, choices, body);
}

/// Like [`model_each`], with another bound on preemptions.
pub fn model_each_with<const N: usize>(
    preemptions: usize,
    choices: [&[Kind]; N],
    body: impl Fn([Kind; N]) + Copy + Send + Sync + 'static,
) {
    for mut number in 0..choices.iter().map(|kinds| kinds.len()).product() {
        let kinds = choices.map(|kinds| {
            let kind = kinds[number % kinds.len()];
            number /= kinds.len();
            kind
        });
        println!("{kinds:?}");
        model_with(preemptions, move || body(kinds));
    }
}

/// A deadline that passes only when the model calls [`expire_deadlines`](shim::expire_deadlines).
pub fn deadline() -> Instant {
    shim::now() + Duration::from_secs(1)
}

/// Starts a thread that makes every deadline pass, at any point of the model. Join it before the model ends.
pub fn race_deadlines() -> Handle<()> {
    Kind::Thread.spawn(shim::expire_deadlines)
}
