//! Takes each sample in a fresh MPI job.

use std::ffi::OsStr;
use std::process::{Command, ExitCode};

use roving_mpi::Mpi;

use crate::{Row, Side};

/// A side that a job of so many ranks of this program measures, as its `measure` reads `arguments`.
pub fn job(name: &str, ranks: usize, arguments: &str) -> Side {
    let program = std::env::current_exe().expect("the program knows its own path");
    job_of(program, name, ranks, &format!("--measure {arguments}"))
}

/// The same, for any program.
pub fn job_of(program: impl AsRef<OsStr>, name: &str, ranks: usize, arguments: &str) -> Side {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/mpirun"));
    command.arg(ranks.to_string()).arg(program).args(arguments.split_whitespace());
    command.envs([("MPICC", env!("MPICC")), ("BIND", "core"), ("DEADLINE", "100")]);
    // A deadline would turn the watchdog on, and its cost is not to be measured here.
    command.env("ROVING_STALL_TIMEOUT", "off");
    Side::new(name, command)
}

/// Runs the rows, or in a rank of a job takes its one sample.
pub fn main<R: IntoIterator<Item = Row>>(rows: fn() -> R, measure: fn(&Mpi, &[&str]) -> f64) -> ExitCode {
    let Some(arguments) = crate::measuring() else { return crate::run(rows()) };
    let mpi = Mpi::init().expect("MPI starts");
    let sample = measure(&mpi, &Vec::from_iter(arguments.iter().map(String::as_str)));
    if mpi.world().rank() == 0 {
        println!("{sample}");
    }
    // MPICH 4.0 over TCP can hang if one rank finalises while the other still polls.
    mpi.world().barrier().expect("the ranks meet");
    std::thread::sleep(std::time::Duration::from_millis(20));
    ExitCode::SUCCESS
}
