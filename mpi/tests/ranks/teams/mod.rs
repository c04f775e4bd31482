//! Teams, contexts and windows. A job of many ranks is slow to start, so each such test makes several checks.

mod arithmetic;
mod collectives;
mod costs;
mod examples;
mod splits;
mod spy;
mod windows;

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};

use roving_mpi::{ErrorKind, Mpi, Rank, Result, Team, TeamConfig};

use crate::job::Job;
use crate::support::{assert_error, on_runtime_first};

const FULL: TeamConfig = TeamConfig::new();

/// Runs `body` on each rank's primary ULT, with the world's team.
fn on_team(job: Job, body: impl FnOnce(&Mpi, &Team)) {
    on_runtime_first(job, |mpi| body(mpi, &Team::world(mpi).unwrap()));
}

fn split(parent: &Team, start: Rank, stride: Rank, size: Rank) -> Option<Team> {
    parent.split_strided(start, stride, size, FULL).unwrap()
}

/// The members' world ranks.
fn members(team: &Team, world: &Team) -> Vec<Rank> {
    (0..team.size()).map(|rank| team.translate(rank, world).unwrap().unwrap()).collect()
}

/// A number that looks random, and is the same wherever the seed is.
fn draw(seed: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish()
}

/// Checks that `call` is refused for this cause, and sends nothing.
#[track_caller]
fn refused<T: Debug>(cause: &str, call: impl FnOnce() -> Result<T>) {
    let (result, calls) = spy::watch(call);
    assert_error(result.unwrap_err(), ErrorKind::InvalidArgument, cause);
    assert_eq!(calls, []);
}
