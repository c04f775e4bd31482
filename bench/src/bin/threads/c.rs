//! The sides that run the programs in bench/c: on our `libabt.so.1`, and on each Argobots in `ABT_PEER`.

use std::env;
use std::path::Path;
use std::process::Command;

use roving_bench::{Row, Side};

use crate::workload::Workload::{self, *};

const OURS: &str = "C on Roving";
const PEER: &str = "Argobots";

/// The program's name for a workload, and how many ULTs it parks.
fn arguments(workload: Workload) -> Option<(&'static str, u64)> {
    Some(match workload {
        Yield => ("yield", 0),
        SpawnJoin => ("spawn-join", 0),
        Uncontended => ("uncontended", 0),
        Contended => ("contended", 0),
        HolderYields => ("holder-yields", 0),
        Mixed => ("mixed", 0),
        RoundTrip { .. } => ("round-trip", 0),
        RoundTripWithThread => ("round-trip-with-thread", 0),
        ForkJoin { .. } => ("fork-join", 0),
        ParkedCost(count) => ("parked-cost", count),
        ParkedBytes(count) => ("parked-bytes", count),
        IdleCpu => ("idle", 0),
        Skynet => ("skynet", 0),
        Burst { .. } => ("burst", 0),
        Barged(_) => return None,
    })
}

/// How many times faster than Argobots' best build both Rust and C should be.
fn target(workload: Workload) -> Option<f64> {
    match workload {
        Yield => Some(2.0),
        SpawnJoin | RoundTrip { .. } | ForkJoin { .. } => Some(1.5),
        Uncontended => Some(1.2),
        Contended => Some(5.0),
        HolderYields => Some(10.0),
        Mixed => Some(4.0),
        RoundTripWithThread => Some(2.5),
        _ => None,
    }
}

/// Adds a side for each library. `BENCH_C` names the folder that holds `program` and our library.
fn on_each_library(mut row: Row, program: &str, arguments: &[&str]) -> Row {
    let Some(folder) = env::var_os("BENCH_C") else { return row.side(Side::absent(OURS)) };
    let side = |label: &str, library: &Path| {
        let mut command = Command::new(Path::new(&folder).join(program));
        command.args(arguments).env("LD_LIBRARY_PATH", library);
        Side::new(label, command)
    };
    row = row.side(side(OURS, Path::new(&folder)));

    let peers = env::var("ABT_PEER").unwrap_or_default();
    for (index, prefix) in peers.split(':').enumerate() {
        let label = if index == 0 { PEER.to_owned() } else { format!("{PEER}, build {}", index + 1) };
        row = row.side(if prefix.is_empty() {
            Side::absent(label)
        } else {
            side(&label, &Path::new(prefix).join("lib"))
        });
    }
    row
}

/// The rows about the reuse of stacks, which only C runs.
pub fn stack_rows() -> [Row; 5] {
    [
        ("Stacks: waves of 3000 ULTs that yield once", ["waves", "3000"], 1.5),
        ("Stacks: waves of 30000 ULTs that yield once", ["waves", "30000"], 2.0),
        ("Stacks: waves of 1000 ULTs with 20 sizes", ["sizes", "1000"], 1.5),
        ("Stacks: waves of 4096 blocked ULTs with 2 MiB", ["large", "4096"], 1.3),
        ("Stacks: a broadcast ends 100000 ULTs", ["broadcast", "100000"], 1.5),
    ]
    .map(|(name, arguments, factor)| {
        on_each_library(Row::new(name, "ns per ULT"), "stacks", &arguments).within(OURS, factor, PEER)
    })
}

/// The rows about what data services do, which only C runs.
pub fn service_rows() -> Vec<Row> {
    let schedulers =
        [("basic", "the basic scheduler"), ("user", "a user-defined scheduler"), ("own-pool", "a user-defined pool")];
    let workloads = [("yield", "a yield", "2"), ("detached", "a detached ULT", "1"), ("tasklet", "a tasklet", "1")];
    let mut rows = Vec::new();
    for (scheduler, under) in schedulers {
        for (workload, what, fewest) in workloads {
            for batch in [fewest, "64", "1000"] {
                let row = Row::new(format!("Services: {what} under {under}, {batch} at a time"), "ns");
                let row = on_each_library(row, "services", &[workload, scheduler, batch]);
                rows.push(if scheduler == "own-pool" { row } else { row.within(OURS, 1.1, PEER) });
            }
        }
    }
    rows
}

/// Adds the sides and their targets.
pub fn add_sides(row: Row, workload: Workload) -> Row {
    let Some((name, count)) = arguments(workload) else { return row };
    let row = on_each_library(row, "threads", &[name, &workload.workers().to_string(), &count.to_string()]);
    match workload {
        ParkedBytes(_) => row.at_most(OURS, 4500.0),
        IdleCpu => row.at_most(OURS, 1.0),
        _ => target(workload).into_iter().fold(row, |row, by| row.faster("roving", by, PEER).faster(OURS, by, PEER)),
    }
}
