//! One MPI binary on Roving's `libabt.so.1`, against the same binary on the first Argobots in `ABT_PEER`.
//!
//! `make bench-backends` builds the MPIs and `tests/backends/c/pingpong.c`, and runs this from the top of the tree.

use std::path::Path;
use std::process::{Command, ExitCode};

use roving_bench::{Row, Side};

struct Load {
    name: &'static str,
    active: u32,
    blocked: u32,
    /// Round trips for each active ULT, on Roving and on Argobots, which gets fewer where it is far slower.
    rounds: [u32; 2],
    /// How many times faster Open MPI should be on Roving.
    target: f64,
}

const LOADS: [Load; 3] = [
    Load { name: "one ULT", active: 1, blocked: 0, rounds: [200_000, 200_000], target: 1.2 },
    Load { name: "4096 active ULTs", active: 4096, blocked: 0, rounds: [10, 1], target: 20.0 },
    Load { name: "beside 4095 blocked ULTs", active: 1, blocked: 4095, rounds: [100_000, 100], target: 100.0 },
];

fn row(mpi: &str, program: &str, load: &Load) -> Row {
    let side = |name, rounds: u32| {
        let mut command = Command::new("scripts/backends/launch");
        command.args([mpi, program]).args([load.active, load.blocked, rounds].map(|number| number.to_string()));
        // Argobots' default stack is too small for an MPI call.
        Side::new(name, command).env("BIND", "core").env("ABT_THREAD_STACKSIZE", "262144")
    };
    let peer = match std::env::var("ABT_PEER") {
        Ok(prefixes) => side("Argobots", load.rounds[1]).env("ABT_PREFIX", prefixes.split(':').next().unwrap_or("")),
        Err(_) => Side::absent("Argobots"),
    };
    let row = Row::new(format!("{mpi} ping-pong: {}", load.name), "µs").side(side("Roving", load.rounds[0])).side(peer);
    if mpi == "openmpi" { row.faster("Roving", load.target, "Argobots") } else { row }
}

fn main() -> ExitCode {
    let programs = ["openmpi", "mpich"].map(|mpi| (mpi, format!("target/backends/{mpi}/pingpong")));
    let built = programs.iter().filter(|(_, program)| Path::new(program).exists());
    roving_bench::run(built.flat_map(|(mpi, program)| LOADS.iter().map(|load| row(mpi, program, load))))
}
