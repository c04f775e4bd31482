//! The MPI rows of `make bench`. Each sample is a fresh job on this machine, with a core for each rank.
//!
//! `scripts/mpirun 2 bench-mpi --measure WORKLOAD [KEY=VALUE...]` takes one sample in Rust. The workloads are in
//! [`measure`], and the options in [`options`].

mod options;
mod rows;
mod sample;
mod workloads;

use std::process::ExitCode;

use options::Options;
use roving::Runtime;
use roving_mpi::Mpi;
use sample::Sample;
use workloads::{others, pairs, progress, server, solvers};

fn measure(mpi: &Mpi, arguments: &[&str]) -> f64 {
    let (&name, options) = arguments.split_first().expect("--measure takes a workload");
    let mut options = Options::parse(options);
    let workload = match name {
        "server" => server::server,
        "burst" => server::burst,
        "waitall" => server::wait_all,
        "pingpong" => progress::ping_pong,
        "sendrecv" => pairs::sendrecv,
        "ssend" => pairs::ssend,
        "silence" => pairs::silence,
        "allreduce" => solvers::all_reduce,
        "stencil" => solvers::stencil,
        "compute" => solvers::compute,
        "fairness-median" => others::fairness::<50>,
        "fairness-99" => others::fairness::<99>,
        "large" => others::large,
        "large-by-hand" => return others::large_by_hand(&mpi.world()),
        "heat" => others::heat,
        "heat-by-hand" => return others::heat_by_hand(&mpi.world()),
        "beside" => progress::beside_computing,
        "overlap" => progress::overlap,
        "cpu" => progress::cpu_while_waiting,
        _ => panic!("there is no workload {name:?}: see bench/src/bin/mpi/main.rs"),
    };
    if matches!(name, "allreduce" | "stencil") {
        options.comms = options.waiters;
    }
    let _runtime = Runtime::builder().workers(options.workers).start().expect("the runtime starts");
    Sample::new(mpi.world(), options).take(workload)
}

fn main() -> ExitCode {
    roving_bench::job::main(rows::all, measure)
}
