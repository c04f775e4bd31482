//! Seeded random programs of spawns, locks, waits, deadlines, cancellations and panics, over every kind of waiter.
#![allow(unsafe_code)]

mod actor;
mod program;
mod world;

use crate::cast::{Kind, Running, join_all};
use actor::Actor;
use program::{CAPACITIES, Random};
use world::World;

/// Runs the programs of `seed`, and panics if an invariant fails. It blocks its OS thread, which must not be a worker.
pub fn run(seed: u64) {
    let (mut random, memory) = (Random(seed), Box::into_raw(Box::new(World::new())));
    // SAFETY: it is freed only below, so a failure leaks it.
    let world = unsafe { &*memory };
    let drain = |channel| {
        let kind = random.one_of(&Kind::ALL);
        kind.spawn(Actor { kind, world }.drain(channel))
    };
    let drains: Vec<_> = (0..CAPACITIES.len()).map(drain).collect();
    join_all(Kind::mix(3).map(|kind| kind.spawn(Actor { kind, world }.live(world.keep(random.program(2))))));
    world.children().into_iter().for_each(Running::join);
    Kind::Thread.spawn(async { world.close() }).join();
    join_all(drains);
    world.check_messages();
    // SAFETY: every actor has ended, and `close` has dropped the futures that they left.
    drop(unsafe { Box::from_raw(memory) });
}

/// A seed fixes the programs, not the schedule. `SEEDS=1000..2000` runs other seeds than the usual ones.
#[test]
fn random_programs_keep_every_invariant() {
    let seeds = std::env::var("SEEDS").unwrap_or_else(|_| "0..150".to_owned());
    let range = seeds.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    for seed in range.expect("SEEDS is a range such as 1000..2000") {
        assert!(std::panic::catch_unwind(|| run(seed)).is_ok(), "run it again with SEEDS={seed}..{}", seed + 1);
    }
}
