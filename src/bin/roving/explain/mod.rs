//! `roving explain`: joins the reports that the ranks of a hung job have written, and gives the cause first.

mod causes;
mod collectives;
mod needs;
mod ranks;
mod reports;
mod words;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command, value_parser};
use reports::Job;
use roving::diagnosis::harmless;

pub fn command() -> Command {
    let folder = Arg::new("DIR").required(true).value_parser(value_parser!(PathBuf));
    Command::new("explain")
        .about("Say why a job hangs, from the reports of its ranks")
        .arg(folder.help("The directory that the job was given in ROVING_REPORT_DIR"))
}

pub fn run(arguments: &ArgMatches) -> Result<(), Box<dyn Error>> {
    let folder = arguments.get_one::<PathBuf>("DIR").expect("clap requires it");
    let (job, skipped) = Job::read(folder).map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    let mut lines = Vec::new();
    if !job.reports.is_empty() {
        lines = causes::explain(&job);
        lines.push(String::new());
        lines.extend(ranks::describe(&job));
    }
    // A reader such as `head` may have seen enough.
    let _ = lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", harmless(line)));
    for line in &skipped {
        eprintln!("roving: skipped {}", harmless(line));
    }
    if job.reports.is_empty() {
        let cure = "start the job with ROVING_REPORT_DIR set to it, and wait for ROVING_STALL_TIMEOUT to pass";
        return Err(format!("{} holds no report: {cure}", folder.display()).into());
    }
    Ok(())
}
