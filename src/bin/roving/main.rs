//! The `roving` command.

mod exec;
mod explain;
mod info;
mod merge;
mod python;

use std::error::Error;
use std::process::ExitCode;

use clap::Command;
use exec::Ranks;

fn main() -> ExitCode {
    let command = Command::new("roving")
        .about("User-level threads for MPI programs")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(exec::command("run").about("Start a rank of a job in which every rank is started this way"))
        .subcommand(exec::command("exec").about("Start a rank of a job in which other ranks may lack Roving"))
        .subcommand(explain::command())
        .subcommand(info::command())
        .subcommand(merge::command());
    let result: Result<(), Box<dyn Error>> = match command.get_matches().subcommand() {
        Some(("run", arguments)) => exec::run(arguments, Ranks::Every),
        Some(("exec", arguments)) => exec::run(arguments, Ranks::Some),
        Some(("explain", arguments)) => explain::run(arguments),
        Some(("info", arguments)) => info::run(arguments),
        Some(("merge", arguments)) => merge::run(arguments),
        _ => unreachable!("clap requires a known subcommand"),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("roving: {error}");
            ExitCode::FAILURE
        }
    }
}
