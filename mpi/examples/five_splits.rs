//! Five overlapping teams, split and used with no synchronisation by the program.
//!
//!     make run EXAMPLE=five_splits NP=7
//!
//! A = {0..6} and Z = {0..4} have no collectives. B = {0,2,4} and C = {0,3,6} come from A, and X = {2,3} from Z. Each
//! of those three is made by a ULT of its own, after a random delay, and sums its members' world ranks.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use roving_mpi::{Mpi, Result, SystemOperation, Team, TeamConfig};

fn main() {
    roving_mpi::run(demonstrate);
}

fn demonstrate(mpi: &Mpi) -> Result<(), Box<dyn Error>> {
    let world = Team::world(mpi)?;
    if world.size() < 7 {
        return Err(format!("this needs 7 ranks, and has {}", world.size()).into());
    }
    let sums = five_splits(&world, |team| RandomState::new().hash_one(team))?;

    // No rank is in all three teams.
    let mut known = sums.map(|sum| sum.unwrap_or(0));
    world.reduce(&mut known, SystemOperation::max(), 0)?;
    if world.rank() == 0 {
        println!("B = {}\nC = {}\nX = {}", known[0], known[1], known[2]);
    }
    Ok(())
}

/// The sums of B, C and X, where this rank is a member. `random` gives a number for each of 0 to 5.
pub fn five_splits(world: &Team, random: impl Fn(usize) -> u64) -> Result<[Option<i32>; 3]> {
    let map_only = TeamConfig::new().without_collectives();
    let a = world.split_strided(0, 1, 7, map_only)?;
    let z = world.split_strided(0, 1, 5, map_only)?;

    let splits = [(0, a.clone(), [0, 2, 3]), (1, a, [0, 3, 3]), (2, z, [2, 1, 2])];
    let ults = splits.map(|(number, parent, [start, stride, size])| {
        let [before, after] = [number, number + 3].map(|draw| Duration::from_micros(random(draw) % 2000));
        let mut sum = [world.rank()];
        roving::spawn(move || {
            roving::sleep(before);
            let Some(parent) = parent else { return Ok(None) };
            let Some(team) = parent.split_strided(start, stride, size, TeamConfig::new())? else { return Ok(None) };
            drop(parent);
            roving::sleep(after);
            team.all_reduce(&mut sum, SystemOperation::sum()).map(|()| Some(sum[0]))
        })
    });
    let [b, c, x]: [Result<_>; 3] = ults.map(|ult| ult.join().expect("a team's ULT panicked"));
    Ok([b?, c?, x?])
}
