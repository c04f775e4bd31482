//! Seeded random programs of spawns, locks, waits, deadlines, cancellations and panics, over every kind of waiter.
#![allow(unsafe_code)]

mod actor;
mod program;
mod world;

use crate::Draws;
use crate::cast::{Kind, Running, join_all};
use actor::Actor;
use program::{CAPACITIES, program};
use world::World;

/// Runs the programs of `seed`, and panics if an invariant fails. It blocks its OS thread, which must not be a worker.
pub fn run(seed: u64) {
    let (mut draws, memory) = (Draws::new(seed), Box::into_raw(Box::new(World::new())));
    // SAFETY: it is freed only below, so a failure leaks it.
    let world = unsafe { &*memory };
    let drain = |channel| {
        let kind = draws.pick(&Kind::ALL);
        kind.spawn(Actor { kind, world }.drain(channel))
    };
    let drains: Vec<_> = (0..CAPACITIES.len()).map(drain).collect();
    join_all(Kind::mix(3).map(|kind| kind.spawn(Actor { kind, world }.live(world.keep(draws.draw(program(2)))))));
    world.children().into_iter().for_each(Running::join);
    Kind::Thread.spawn(async { world.close() }).join();
    join_all(drains);
    world.check_messages();
    // SAFETY: every actor has ended, and `close` has dropped the futures that they left.
    drop(unsafe { Box::from_raw(memory) });
}
