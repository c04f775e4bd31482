//! The rows of `make bench-delay`: the heat solver on two ranks, over TCP with a delay. `link.c` makes the delay.

mod plain;

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, thread};

use roving::Runtime;
use roving_bench::heat::plate::{Grid, Place};
use roving_bench::heat::solver;
use roving_bench::{Row, Side};
use roving_mpi::rsmpi::traits::{Communicator, Destination, Source};
use roving_mpi::{Comm, Mpi, Result, SystemOperation};

/// In microseconds, each way.
const DELAYS: [u64; 5] = [0, 100, 1000, 5000, 20_000];

fn side(name: &str, delay: u64, sample: &str) -> Side {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/mpirun-with-delay"));
    command.args([&delay.to_string(), "2"]).arg(env::current_exe().expect("the program knows its own path"));
    command.args(["--measure", sample, &delay.to_string()]);
    command.envs([("MPICC", env!("MPICC")), ("BIND", "core"), ("DEADLINE", "100"), ("ROVING_WORKERS", "1")]);
    Side::new(name, command)
}

fn rows() -> Vec<Row> {
    let label = |delay| if delay == 0 { "no delay".to_owned() } else { format!("{} ms delay", delay as f64 / 1e3) };
    let mut link = Row::new("Delayed link, ping-pong", "µs each way");
    for delay in DELAYS {
        link = link.side(side(&label(delay), delay, "ping-pong"));
    }
    let heat = DELAYS.map(|delay| {
        Row::new(format!("Delayed link, heat solver with {}", label(delay)), "ms per step")
            .side(side("plain blocking", delay, "blocking"))
            .side(side("by hand, overlapped", delay, "overlapped"))
            .side(side("roving, same halves", delay, "halves"))
            .side(side("roving, scattered tiles", delay, "scattered"))
    });
    [link].into_iter().chain(heat).collect()
}

/// Half of the median round trip, in microseconds. It fails if any trip is faster than the delay allows.
fn ping_pong(world: &Comm, delay: Duration) -> Result<f64> {
    const TRIPS: usize = 25;

    let mut trips = world.with_rsmpi(|world| {
        let peer = world.process_at_rank(1 - world.rank());
        [(); TRIPS].map(|()| {
            let start = Instant::now();
            if world.rank() == 0 {
                peer.send(&0_u64);
                peer.receive::<u64>();
            } else {
                peer.send(&peer.receive::<u64>().0);
            }
            start.elapsed()
        })
    })?;
    trips.sort();
    assert!(world.rank() != 0 || trips[0] >= 2 * delay, "this MPI's messages bypass the delay");
    Ok(trips[TRIPS / 2].as_secs_f64() * 1e6 / 2.0)
}

/// The slower rank's milliseconds for a step. The result is checked against a serial run.
fn heat(world: &Comm, mut tiles: Vec<(Place, Grid)>, solve: impl Fn(&mut [(Place, Grid)], usize)) -> Result<f64> {
    const WARM_UP: usize = 2;
    const STEPS: usize = 50;

    solve(&mut tiles, WARM_UP);
    // The ranks leave a barrier up to one delay apart. After the last step, the time is taken before they meet again.
    world.barrier()?;
    let start = Instant::now();
    solve(&mut tiles, STEPS);
    let mut seconds = start.elapsed().as_secs_f64();
    world.all_reduce_in_place(&mut seconds, SystemOperation::max())?;
    let serial = Grid::solve_serially(WARM_UP + STEPS);
    assert!(tiles.iter().all(|(place, tile)| serial.holds(tile, *place)), "the result differs from the serial run");
    Ok(seconds * 1e3 / STEPS as f64)
}

fn measure(world: &Comm, sample: &str, delay: Duration) -> Result<f64> {
    let halves = || plain::tiles(world.rank());
    let runtime = || Runtime::new().expect("the runtime starts");
    match sample {
        "ping-pong" => ping_pong(world, delay),
        "blocking" | "overlapped" => heat(world, halves(), |tiles, steps| {
            world
                .with_rsmpi(|world| plain::solve(world, tiles, steps, sample == "overlapped"))
                .expect("MPI is initialised")
        }),
        "halves" => {
            let _runtime = runtime();
            heat(world, halves(), |tiles, steps| solver::solve_with_owners(world, tiles, plain::owner, steps, || ()))
        }
        "scattered" => {
            let _runtime = runtime();
            heat(world, solver::tiles(world), |tiles, steps| solver::solve(world, tiles, steps, || ()))
        }
        _ => panic!("there is no such sample as {sample:?}"),
    }
}

fn main() -> ExitCode {
    let Some(arguments) = roving_bench::measuring() else { return roving_bench::run(rows()) };
    let [sample, delay] = &arguments[..] else { panic!("--measure takes a sample and a delay") };
    let delay = Duration::from_micros(delay.parse().expect("a number of microseconds"));
    let mpi = Mpi::init().expect("MPI starts");
    let world = mpi.world();
    let figure = measure(&world, sample, delay).expect("no call fails");
    if world.rank() == 0 {
        println!("{figure}");
    }
    // MPICH 4.0 over TCP can hang if one rank still polls when its peer begins to finalise.
    world.barrier().expect("no call fails");
    thread::sleep(Duration::from_millis(100) + 2 * delay);
    ExitCode::SUCCESS
}
