//! Repeatable random values, for a test whose next choice depends on what has happened so far.

use std::fmt::Debug;

use proptest::sample::select;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Draws from proptest's strategies, with no shrinking.
pub struct Draws(TestRunner);

impl Draws {
    pub fn new(seed: u64) -> Self {
        Self(TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() }))
    }

    /// Starts from `TEST_SEED`, or else 1. A failing test shows the seed.
    pub fn seeded() -> Self {
        let seed = std::env::var("TEST_SEED").map_or(1, |seed| seed.parse().expect("TEST_SEED is a number"));
        println!("TEST_SEED={seed}");
        Self::new(seed)
    }

    pub fn draw<S: Strategy>(&mut self, strategy: S) -> S::Value {
        strategy.new_tree(&mut self.0).expect("the strategy rejects nothing").current()
    }

    pub fn pick<T: Clone + Debug + 'static>(&mut self, choices: &[T]) -> T {
        self.draw(select(choices.to_vec()))
    }
}
