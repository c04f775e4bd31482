//! The rows for threads and primitives, on Roving and its peers.

mod blocking;
mod c;
mod process;
mod pthreads;
mod runtimes;
mod tasks;
mod workload;

use std::process::{Command, ExitCode};

use roving_bench::{Row, Side};
use workload::Workload::{self, *};

type Runs = fn(Workload) -> bool;

/// Each side, and what it can run.
const SIDES: [(&str, Runs); 7] = [
    ("roving", |_| true),
    // may runs out of mappings at about 32,000 coroutines, and did not finish parking even a thousand.
    ("may", |workload| !matches!(workload, Skynet | ParkedBytes(_) | ParkedCost(_))),
    ("tokio", |_| true),
    ("std", Workload::suits_os_threads),
    ("parking_lot", locks_os_threads),
    ("pthreads", locks_os_threads),
    ("roving on OS threads", locks_os_threads),
];

/// These sides have locks but no threads of their own.
fn locks_os_threads(workload: Workload) -> bool {
    workload.suits_os_threads() && !matches!(workload, SpawnJoin)
}

fn measure(side: &str, workload: Workload) -> f64 {
    match side {
        "roving" => runtimes::on_roving(workload),
        "may" => runtimes::on_may(workload),
        "tokio" => tasks::measure(workload),
        "std" => blocking::measure::<runtimes::OsThreads, runtimes::StdLocks>(workload),
        "parking_lot" => blocking::measure::<runtimes::OsThreads, runtimes::ParkingLotLocks>(workload),
        "pthreads" => blocking::measure::<runtimes::OsThreads, pthreads::PthreadLocks>(workload),
        "roving on OS threads" => blocking::measure::<runtimes::OsThreads, runtimes::RovingLocks>(workload),
        _ => panic!("there is no side {side:?}"),
    }
}

/// The program in `bench/go`, which `make bench` builds and names in `BENCH_GO` if Go is installed.
fn go_side(workload: Workload) -> Option<Side> {
    if matches!(workload, Mixed | RoundTripWithThread | Barged(_) | IdleCpu | Burst { .. }) {
        return None;
    }
    let Some(program) = std::env::var_os("BENCH_GO").filter(|path| !path.is_empty()) else {
        return Some(Side::absent("Go"));
    };
    let mut command = Command::new(program);
    command.arg(workload.name()).arg(workload.workers().to_string());
    Some(Side::new("Go", command))
}

fn row(workload: Workload) -> Row {
    let name = workload.name();
    let sides = SIDES.iter().filter(|(_, runs)| runs(workload)).map(|(side, _)| Side::own(*side, &[side, &name]));
    let sides = sides.chain(go_side(workload));
    let row = c::add_sides(sides.fold(Row::new(&name, workload.unit()), Row::side), workload);
    match workload {
        Yield => row.faster("roving", 2.5, "may"),
        SpawnJoin => row.faster("roving", 3.0, "tokio"),
        Uncontended => row.within("roving", 1.1, "std"),
        Contended => row.faster("roving", 3.0, "may"),
        HolderYields => row.faster("roving", 1.2, "may"),
        RoundTrip { workers: 1 } => row.faster("roving", 3.0, "may"),
        ParkedBytes(_) => row.at_most("roving", 4500.0),
        IdleCpu => row.at_most("roving", 1.0),
        _ => row,
    }
}

fn main() -> ExitCode {
    let Some(arguments) = roving_bench::measuring() else {
        return roving_bench::run(Workload::ALL.map(row).into_iter().chain(c::stack_rows()).chain(c::service_rows()));
    };
    let [side, name] = &arguments[..] else { panic!("--measure takes a side and a row") };
    let workload = Workload::ALL.into_iter().find(|workload| workload.name() == *name).expect("the row exists");
    println!("{}", measure(side, workload));
    ExitCode::SUCCESS
}
