//! What the interposer adds to a C program's MPI calls.
//!
//! `make bench-pmpi` installs it under `target/pmpi-bench`, builds `pmpi/bench/calls.c` there, and runs this from the
//! top of the tree.

use std::process::{Command, ExitCode};

use roving_bench::{Row, Side};

const PREFIX: &str = "target/pmpi-bench";
const ROUNDS: u32 = 300_000;

fn side(name: &str, is_interposed: bool, program: &str, [call, level]: [&str; 2], rounds: u32, ults: u32) -> Side {
    let mut command = Command::new("scripts/mpirun");
    command.arg("2");
    if is_interposed {
        command.args([&format!("{PREFIX}/bin/roving"), "exec", "--"]);
    }
    command.args([&format!("{PREFIX}/{program}"), call, level, &rounds.to_string(), &ults.to_string()]);
    Side::new(name, command).env("BIND", "core")
}

fn without_ults(call: &str) -> Row {
    let side = |name, is_interposed| side(name, is_interposed, "plain", [call, "single"], ROUNDS, 1);
    let row = Row::new(format!("Interposer, {call}, no ULTs"), "µs");
    row.side(side("plain call", false)).side(side("interposed", true)).within("interposed", 1.05, "plain call")
}

/// A program with ULTs needs `MPI_THREAD_MULTIPLE` either way. The last side shows what that level itself costs.
fn with_one_ult(call: &str) -> Row {
    Row::new(format!("Interposer, {call}, 1 ULT"), "µs")
        .side(side("plain call", false, "plain", [call, "multiple"], ROUNDS, 1))
        .side(side("interposed", true, "ults", [call, "multiple"], ROUNDS, 1))
        .side(side("stock, level single", false, "plain", [call, "single"], ROUNDS, 1))
        .within("interposed", 1.3, "plain call")
}

fn with_many_ults(ults: u32) -> Row {
    let side = |name, rounds| {
        side(name, true, "ults", ["allreduce", "multiple"], rounds / ults, ults).env("ROVING_COLLECTIVES", name)
    };
    let row = Row::new(format!("Interposer, allreduce, {ults} ULTs"), "µs");
    row.side(side("nonblocking", 64_000)).side(side("offload", 256))
}

fn main() -> ExitCode {
    let few = ["pingpong", "allreduce"].into_iter().flat_map(|call| [without_ults(call), with_one_ult(call)]);
    roving_bench::run(few.chain([4, 32].map(with_many_ults)))
}
