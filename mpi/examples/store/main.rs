//! A distributed key-value store with thousands of clients on each rank. `make demo` runs it.
//!
//!     make run EXAMPLE=store NP=2 ARGS='--clients 10000 --lookups 20 --work 100'
//!
//! A lookup follows a chain of links from rank to rank, and its result picks the client's next key. Chains differ in
//! length, and a few records take 64 times the work of the rest, so nobody can tell which message comes next.
//!
//! Start with `blocking.rs`, which has a ULT for each client. The same code runs again with an OS thread for each.
//! `by_hand.rs` is what it takes to do the job with neither. Every result is checked against a serial run.

mod by_hand;
mod data;
#[path = "."]
mod on_ults {
    use roving::scope;

    use super::data;
    pub mod blocking;
}
#[path = "."]
#[expect(clippy::duplicate_mod, reason = "the same code, with the other `scope`")]
mod on_threads {
    use std::thread::scope;

    use super::data;
    pub mod blocking;
}

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use data::{KEYS, Load, Shard, Trail};
use roving_mpi::{Comm, SystemOperation};

const USAGE: &str = "usage: store [--clients EACH_RANK] [--lookups EACH_CLIENT] [--work HASHES_EACH_READ]";
const DEFAULT: Load = Load { clients: 4096, lookups: 40, work: 32 };
/// A client's number is its tag, and MPI promises only so many tags.
const MOST_CLIENTS: usize = 32_768;
/// More OS threads than this would take too long, and may exceed the user's limit.
const MOST_THREADS: usize = 256;

fn main() -> ExitCode {
    roving_mpi::run(|mpi| match parse(std::env::args().skip(1)) {
        Ok(load) => compare(&mpi.world(), load).map(|()| ExitCode::SUCCESS),
        Err(cause) => {
            if mpi.world().rank() == 0 {
                eprintln!("store: {cause}\n{USAGE}");
            }
            Ok(ExitCode::from(2))
        }
    })
}

/// Reads the command line.
pub fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Load, String> {
    let mut load = DEFAULT;
    while let Some(option) = arguments.next() {
        let (field, least, most) = match option.as_str() {
            "--clients" => (&mut load.clients, 1, MOST_CLIENTS),
            "--lookups" => (&mut load.lookups, 1, 1_000_000),
            "--work" => (&mut load.work, 0, 100_000),
            _ => return Err(format!("{option:?} is not an option")),
        };
        let text = arguments.next().unwrap_or_default();
        let number = text.parse().ok().filter(|number| (least..=most).contains(number));
        *field = number.ok_or_else(|| format!("{option} takes a number from {least} to {most}, not {text:?}"))?;
    }
    Ok(load)
}

/// Runs every form of the job, and fails if a result is wrong.
pub fn compare(world: &Comm, load: Load) -> Result<(), Box<dyn Error>> {
    let shard = &Shard::new(world.rank(), world.size(), load.work);
    let by_hand = |name, batch| measure(world, name, load, || by_hand::run(world, shard, load, batch));

    if world.rank() == 0 {
        let ranks = if world.size() == 1 { "1 rank".to_owned() } else { format!("{} ranks", world.size()) };
        println!("A store of {KEYS} keys on {ranks}, where each client makes {} lookups", load.lookups);
        println!("  {:<30}{:>16}{:>10}{:>10}{:>12}", "", "clients a rank", "reads", "seconds", "µs a read");
    }
    let on_ults = measure(world, "blocking calls on ULTs", load, || on_ults::blocking::run(world, shard, load))?;
    let fewer = Load { clients: load.clients.min(MOST_THREADS), ..load };
    let on_threads =
        measure(world, "the same code on OS threads", fewer, || on_threads::blocking::run(world, shard, fewer))?;
    let unbatched = by_hand("by hand, a message a request", 1)?;
    let batched = by_hand("by hand, requests in batches", by_hand::FULL_BATCH)?;

    if world.rank() == 0 {
        println!("Every result matches the serial run.");
        if fewer.clients < load.clients {
            println!("OS threads were limited to {MOST_THREADS} clients a rank, so compare the time for a read.");
        }
        let [threads, unbatched, batched] = [on_threads, unbatched, batched].map(|each| each / on_ults);
        println!("A read on OS threads took {threads:.2} times as long as on ULTs.");
        println!("By hand it took {unbatched:.2} times as long, and {batched:.2} times with batches.");
    }
    Ok(())
}

/// Times and checks one form of the job, and prints its row. Returns a rank's time for each read, in microseconds.
fn measure(
    world: &Comm,
    name: &str,
    load: Load,
    job: impl FnOnce() -> roving_mpi::Result<Vec<Trail>>,
) -> Result<f64, Box<dyn Error>> {
    world.barrier()?;
    let start = Instant::now();
    let trails = job()?;
    let seconds = start.elapsed().as_secs_f64();

    let (expected, reads) = data::run_serially(world.rank(), load);
    let mut totals = [reads, u64::from(trails != expected)];
    world.all_reduce_in_place(&mut totals[..], SystemOperation::sum())?;
    let [reads, wrong] = totals;
    if wrong > 0 {
        return Err(format!("{name}: the results of {wrong} ranks differ from the serial run").into());
    }
    let each = seconds * 1e6 * f64::from(world.size()) / reads as f64;
    if world.rank() == 0 {
        println!("  {name:<30}{:>16}{reads:>10}{seconds:>10.3}{each:>12.2}", load.clients);
    }
    Ok(each)
}
