//! The MPI rows of `make bench`. Each sample is a fresh job on this machine, with a core for each rank.

mod by_hand;
mod job;
#[path = "../examples/heat/plate.rs"]
mod plate;
mod progress;
#[path = "../examples/heat/solver.rs"]
mod solver;
mod workloads;

use std::process::ExitCode;

use job::job;
use roving::Runtime;
use roving_bench::Row;
use roving_mpi::Mpi;

const PER_MESSAGE: &str = "µs per 8-byte message";

fn ping_pong(pairs: usize, within: Option<f64>) -> Row {
    let side = |name, how| job(name, 2, &format!("{how} {pairs}"));
    let mut row = Row::new(format!("MPI ping-pong of {pairs} ULT{}", if pairs == 1 { "" } else { "s" }), PER_MESSAGE);
    row = match pairs {
        1 => row.side(side("by hand, blocking", "threads")),
        // With more sends under way than the transport holds, working in phases is many times slower.
        2..=256 => row.side(side("by hand, pipelined", "pipelined")).side(side("by hand, in phases", "phased")),
        _ => row.side(side("by hand, pipelined", "pipelined")),
    };
    row = row.side(side("roving", "ults"));
    if pairs == 256 {
        row = row.side(side("pthreads", "threads")).faster("roving", 50.0, "pthreads");
    }
    within.into_iter().fold(row, |row, factor| row.within("roving", factor, "by hand"))
}

/// The three designs and the setting, for one measure. With `spare`, ranks are not bound and some core is free.
fn designs(name: &str, unit: &'static str, measure: &str, ranks: usize, spare: bool) -> Row {
    let (cores, bind) = if spare { ("spare core", "none") } else { ("shared cores", "core") };
    let side = |name, design| {
        job(name, ranks, &format!("progress {measure} {design}")).env("ROVING_WORKERS", "1").env("BIND", bind)
    };
    Row::new(format!("MPI progress on {cores}: {name}"), unit)
        .side(side("waiters", "waiters"))
        .side(side("polling ULT", "ult"))
        .side(side("OS thread", "thread"))
        .side(side("ROVING_PROGRESS=thread", "waiters").env("ROVING_PROGRESS", "thread"))
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::from(
        [(1, Some(1.2)), (16, Some(1.5)), (256, Some(1.6)), (4096, Some(5.0)), (65_536, None)]
            .map(|(pairs, within)| ping_pong(pairs, within)),
    );
    rows.extend([
        Row::new("MPI active pair beside 4095 blocked", PER_MESSAGE)
            .side(job("alone", 2, "ults 1"))
            .side(job("roving", 2, "blocked"))
            .within("roving", 2.0, "alone"),
        Row::new("MPI fairness, one of 4095 blocked behind an active pair", "µs until it is served")
            .side(job("median", 2, "fairness 50"))
            .side(job("99th percentile", 2, "fairness 99")),
        Row::new("MPI heat solver, 1024 tiles", "ms per step")
            .side(job("by hand", 2, "heat by-hand"))
            .side(job("roving", 2, "heat ults"))
            .within("roving", 1.1, "by hand"),
    ]);
    rows.extend(["shm", "tcp"].map(|transport| {
        let side = |name, how| job(name, 2, &format!("large {how}")).env("TRANSPORT", transport);
        Row::new(format!("MPI large message over {transport}"), "ms per 256 MiB")
            .side(side("by hand", "by-hand"))
            .side(side("roving", "ults"))
    }));
    // Two busy ranks leave no core to spare on a small machine, so those rows play within one rank.
    for (ranks, spare) in [(2, false), (1, true)] {
        rows.extend([
            designs("latency", PER_MESSAGE, "latency", ranks, spare),
            designs("rate", PER_MESSAGE, "rate", ranks, spare),
            designs("beside a computing ULT", PER_MESSAGE, "beside", ranks, spare),
            designs("overlap", "% of a transfer left after computing", "overlap", 2, spare),
        ]);
    }
    rows.push(designs("CPU while waiting", "% of a core", "cpu", 2, false));
    rows
}

fn measure(mpi: &Mpi, arguments: &[&str]) -> f64 {
    let number = |text: &str| text.parse().expect("a number");
    let world = mpi.world();
    match *arguments {
        ["threads", pairs] => return by_hand::blocking(&world, number(pairs)),
        ["pipelined", pairs] => return by_hand::pipelined(&world, number(pairs)),
        ["phased", pairs] => return by_hand::phased(&world, number(pairs)),
        ["heat", "by-hand"] => return workloads::heat(&world, by_hand::solve),
        ["large", "by-hand"] => return workloads::large(&world, by_hand::transfer),
        _ => {}
    }
    let _runtime = Runtime::new().expect("the runtime starts");
    match *arguments {
        ["ults", pairs] => workloads::ping_pong(&world, number(pairs)),
        ["blocked"] => workloads::beside_blocked(&world),
        ["fairness", percentile] => workloads::fairness(&world, number(percentile)),
        ["large", "ults"] => workloads::large(&world, |world, data| match world.rank() {
            0 => world.send(data, 1, 0).unwrap(),
            _ => _ = world.recv(data, 0, 0).unwrap(),
        }),
        ["heat", "ults"] => {
            workloads::heat(&world, |world, tiles, steps| solver::solve(world, tiles, steps, || ()).unwrap())
        }
        ["progress", measure, design] => progress::measure(&world, measure, design),
        _ => panic!("there is no such sample as {arguments:?}"),
    }
}

fn main() -> ExitCode {
    job::main(rows, measure)
}
