//! Random programs over every primitive and every kind of waiter.

use roving_test_support::programs::run;

/// A seed fixes the programs, not the schedule. `SEEDS=1000..2000` runs other seeds than the usual ones.
#[test]
fn random_programs_keep_every_invariant() {
    let seeds = std::env::var("SEEDS").unwrap_or_else(|_| "0..150".to_owned());
    let range = seeds.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    for seed in range.expect("SEEDS is a range such as 1000..2000") {
        assert!(std::panic::catch_unwind(|| run(seed)).is_ok(), "run it again with SEEDS={seed}..{}", seed + 1);
    }
}
