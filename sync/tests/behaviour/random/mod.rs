//! Seeded random programs of spawns, locks, waits, deadlines, cancellations and panics, over every kind of waiter.
//!
//! A seed fixes the programs, not the schedule. `SEEDS=1000..2000` runs other seeds than the usual ones.

mod actor;
mod program;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::cast::{Kind, Running, join_all, share};
use actor::Actor;
use program::{CAPACITIES, Random};
use world::World;

#[test]
fn random_programs_keep_every_invariant() {
    let seeds = std::env::var("SEEDS").unwrap_or_else(|_| "0..150".to_owned());
    let range = seeds.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    for seed in range.expect("SEEDS is a range such as 1000..2000") {
        let passed = catch_unwind(AssertUnwindSafe(|| run(seed))).is_ok();
        assert!(passed, "run it again with SEEDS={seed}..{}", seed + 1);
    }
}

fn run(seed: u64) {
    let (mut random, world) = (Random(seed), share(World::new()));
    let drain = |channel| {
        let kind = random.one_of(&Kind::ALL);
        kind.spawn(Actor { kind, world }.drain(channel))
    };
    let drains: Vec<_> = (0..CAPACITIES.len()).map(drain).collect();
    join_all(Kind::mix(3).map(|kind| kind.spawn(Actor { kind, world }.live(share(random.program(2))))));
    world.children().into_iter().for_each(Running::join);
    Kind::Thread.spawn(async { world.close() }).join();
    join_all(drains);
    world.check_messages();
}
