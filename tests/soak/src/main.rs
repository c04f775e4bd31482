//! `make soak`: random programs beside MPI traffic, round after round, on more workers than cores.
//!
//! It takes a number of seconds and a first seed. It fails if a round hangs, if a message is lost, doubled or
//! changed, or if memory does not level off.

mod memory;
mod traffic;

use std::error::Error;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use memory::Memory;
use roving::Runtime;
use roving_mpi::{Mpi, SystemOperation, Team, Window};
use roving_test_support::{cast, programs};

/// Longer than the deadline of each body, so that one of those can name what hung.
const ROUND_DEADLINE: Duration = cast::DEADLINE.saturating_mul(2);

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Result<Vec<u64>, _> = env::args().skip(1).map(|argument| argument.parse()).collect();
    let Ok(&[seconds @ (1..), first_seed]) = numbers.as_deref() else {
        return Err("usage: soak SECONDS SEED, both whole numbers, and SECONDS at least 1".into());
    };
    let workers = 2 * thread::available_parallelism()?.get() + 1;
    let _runtime = Runtime::builder().workers(workers).start()?;
    let mpi = Mpi::init()?;
    let (world, team) = (mpi.world(), Team::world(&mpi)?);
    let tally = Window::<u64>::new(&team, 1)?;

    let (rounds, began) = (watch_rounds(first_seed), Instant::now());
    let (mut memory, mut messages, mut seed) = (Memory::default(), 0, first_seed);
    loop {
        rounds.send(seed)?;
        // Each rank runs other programs, while they agree on the traffic.
        let own_seed = seed.wrapping_mul(team.size() as u64).wrapping_add(team.rank() as u64);
        let programs = roving::spawn_service("soak programs", move || programs::run(own_seed))?;
        let round = roving::scope(|scope| {
            scope.spawn(|| traffic::teams(&team, &tally, seed));
            roving::blocking(|| traffic::messages(&world, seed))
        });
        assert!(programs.join().is_ok(), "the random programs of round {seed} failed");
        messages += round;
        seed = seed.wrapping_add(1);

        let mut elapsed = [began.elapsed().as_secs_f64() / seconds as f64];
        team.all_reduce(&mut elapsed, SystemOperation::max())?;
        memory.sample(elapsed[0]);
        if elapsed[0] >= 1.0 {
            break;
        }
    }
    let (count, rank) = (seed.wrapping_sub(first_seed), team.rank());
    team.sync()?;
    assert_eq!(tally.fetch(rank, 0)?, count * traffic::SPLITS, "an update of the window was lost");
    assert!(world.try_probe(roving_mpi::Any, roving_mpi::Any)?.is_none(), "a message came that nobody sent");
    println!("rank {rank}: {count} rounds on {workers} workers, {messages} messages; {}", memory.verdict()?);
    Ok(())
}

/// Aborts the process unless a new round's seed is sent in time. It uses nothing that is under test.
fn watch_rounds(mut seed: u64) -> mpsc::Sender<u64> {
    let (sender, rounds) = mpsc::channel();
    thread::spawn(move || {
        loop {
            match rounds.recv_timeout(ROUND_DEADLINE) {
                Ok(next) => seed = next,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    eprintln!("round {seed} hung; SOAK_SEED={seed} starts there");
                    process::abort();
                }
            }
        }
    });
    sender
}
