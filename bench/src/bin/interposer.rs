//! What the interposer adds to a C program's MPI calls.
//!
//! `make bench-pmpi` installs it under `target/pmpi-bench`, builds `pmpi/bench/*.c` there, and runs this from the
//! top of the tree.

use std::process::{Command, ExitCode};

use roving_bench::{Row, Side};

const PREFIX: &str = "target/pmpi-bench";
const PER_MESSAGE: &str = "µs per 8-byte message";

fn job(name: &str, launcher: &str, program: &str) -> Side {
    let mut command = Command::new("scripts/mpirun");
    command.args(format!("2 {launcher} {PREFIX}/{program}").split_whitespace());
    Side::new(name, command).env("BIND", "core").env("DEADLINE", "100")
}

fn interposed(name: &str, program: &str) -> Side {
    job(name, &format!("{PREFIX}/bin/roving exec --"), program)
}

/// The differences are less than those between two processes, so both kinds of call take turns in one.
fn added_to(call: &str) -> Row {
    let arguments = |level| format!("{call} {level} ratio 400000");
    Row::new(format!("Interposer, {call}, added cost"), "time of the call over that of the stock one")
        .side(interposed("no ULTs", &format!("plain {}", arguments("single"))))
        .side(interposed("1 ULT", &format!("ults {}", arguments("multiple"))))
        .at_most("no ULTs", 1.05)
        .at_most("1 ULT", 1.3)
}

fn ping_pong(pairs: usize, within: f64) -> Row {
    let forms: &[_] = match pairs {
        1 => &["blocking"],
        // With more sends under way than the transport holds, working in phases is many times slower.
        2..=256 => &["pipelined", "phased"],
        _ => &["pipelined"],
    };
    let by_hand = forms.iter().map(|form| job(&format!("by hand, {form}"), "", &format!("pairs {form} {pairs}")));
    let name = format!("Interposer, ping-pong of {pairs} ULT{}", if pairs == 1 { "" } else { "s" });
    by_hand
        .fold(Row::new(name, PER_MESSAGE), Row::side)
        .side(interposed("interposed", &format!("pairs ults {pairs}")))
        .within("interposed", within, "by hand")
}

fn beside_blocked() -> Row {
    Row::new("Interposer, active pair beside 4095 blocked", PER_MESSAGE)
        .side(interposed("alone", "pairs ults 1"))
        .side(interposed("interposed", "pairs blocked 1"))
        .within("interposed", 2.0, "alone")
}

fn collectives(ults: u32) -> Row {
    let side = |name, rounds| {
        let program = format!("ults allreduce multiple time {} {ults}", rounds / ults);
        interposed(name, &program).env("ROVING_COLLECTIVES", name)
    };
    let row = Row::new(format!("Interposer, allreduce, {ults} ULTs"), "µs");
    row.side(side("nonblocking", 64_000)).side(side("offload", 256))
}

fn main() -> ExitCode {
    let mut rows = Vec::from(["pingpong", "allreduce"].map(added_to));
    rows.extend([(1, 1.2), (16, 1.5), (256, 1.6), (4096, 5.0)].map(|(pairs, within)| ping_pong(pairs, within)));
    rows.extend([beside_blocked(), collectives(4), collectives(32)]);
    roving_bench::run(rows)
}
