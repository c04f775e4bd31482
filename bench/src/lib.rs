//! The benchmark harness. A machine's speed drifts, so only ratios within one run count.
//!
//! A [`Row`] is one workload and a [`Side`] one implementation of it. Every sample is a fresh process, which checks its
//! own result and prints one number on its last line. The sides of a row take turns, and medians are compared.
//!
//! A program passes its rows to [`run`], which takes these arguments:
//!
//! | Argument | Meaning |
//! |---|---|
//! | `WORD,WORD` | Only the rows whose names contain one of these |
//! | `--sides WORD,WORD` | Only the sides whose names contain one of these |
//! | `--runs N` | Samples per side; 5 by default |
//! | `--json` | One JSON object per row, in place of the table |

#[cfg(feature = "mpi")]
pub mod job;
/// The heat example's solver, which some rows measure.
#[cfg(feature = "mpi")]
#[allow(missing_docs, reason = "it is an example's code")]
#[path = "../../mpi/examples/heat"]
pub mod heat {
    use roving::scope;

    pub mod plate;
    pub mod solver;
}
mod report;
mod sample;

use std::process::{Command, ExitCode};

use report::Measured;
pub use report::figure;

/// One implementation of a workload.
pub struct Side {
    name: String,
    /// `None` for a peer that is not installed.
    command: Option<Command>,
}

impl Side {
    /// A side that `command` measures.
    pub fn new(name: impl Into<String>, command: Command) -> Self {
        Self { name: name.into(), command: Some(command) }
    }

    /// A side that this very program measures, when started with `--measure` and these arguments. See [`measuring`].
    pub fn own(name: impl Into<String>, arguments: &[&str]) -> Self {
        let mut command = Command::new(std::env::current_exe().expect("the program knows its own path"));
        command.arg("--measure").args(arguments);
        Self::new(name, command)
    }

    /// A peer that is shown as absent.
    pub fn absent(name: impl Into<String>) -> Self {
        Self { name: name.into(), command: None }
    }

    /// Adds arguments to its command.
    pub fn args<'a>(mut self, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        if let Some(command) = &mut self.command {
            command.args(arguments);
        }
        self
    }

    /// Sets an environment variable for its processes.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.iter_mut().for_each(|command| _ = command.env(name, value));
        self
    }
}

/// The arguments after `--measure`, if this process was started to take one sample.
pub fn measuring() -> Option<Vec<String>> {
    let mut arguments = std::env::args().skip(1);
    (arguments.next()? == "--measure").then(|| arguments.collect())
}

/// What a side should reach. Lower is better in every row, and a peer is the best side whose name starts that way.
enum Goal {
    Faster { peer: String, factor: f64 },
    Within { peer: String, factor: f64 },
    AtMost(f64),
}

/// One workload, its sides and its targets.
pub struct Row {
    name: String,
    unit: &'static str,
    sides: Vec<Side>,
    targets: Vec<(String, Goal)>,
}

impl Row {
    /// A row whose samples are in `unit`.
    pub fn new(name: impl Into<String>, unit: &'static str) -> Self {
        Self { name: name.into(), unit, sides: Vec::new(), targets: Vec::new() }
    }

    /// Adds a side. The others are shown as multiples of the first.
    pub fn side(mut self, side: Side) -> Self {
        self.sides.push(side);
        self
    }

    /// The side `ours` should be `factor` times faster than the best side whose name starts with `peer`.
    pub fn faster(self, ours: &str, factor: f64, peer: &str) -> Self {
        self.target(ours, Goal::Faster { peer: peer.into(), factor })
    }

    /// The side `ours` should cost at most `factor` times the best side whose name starts with `peer`.
    pub fn within(self, ours: &str, factor: f64, peer: &str) -> Self {
        self.target(ours, Goal::Within { peer: peer.into(), factor })
    }

    /// The side `ours` should measure at most `limit`.
    pub fn at_most(self, ours: &str, limit: f64) -> Self {
        self.target(ours, Goal::AtMost(limit))
    }

    fn target(mut self, ours: &str, goal: Goal) -> Self {
        self.targets.push((ours.into(), goal));
        self
    }
}

struct Options {
    rows: String,
    sides: String,
    runs: usize,
    json: bool,
}

impl Options {
    fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self { rows: String::new(), sides: String::new(), runs: 5, json: false };
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "--json" => options.json = true,
                "--sides" => options.sides = arguments.next().ok_or("--sides takes a list of words")?,
                "--runs" => {
                    let runs = arguments.next().and_then(|runs| runs.parse().ok()).filter(|&runs| runs > 0);
                    options.runs = runs.ok_or("--runs takes a number above zero")?;
                }
                flag if flag.starts_with('-') => return Err(format!("{flag} is not --json, --runs or --sides")),
                _ => options.rows = argument,
            }
        }
        Ok(options)
    }
}

/// Whether `name` contains one of the comma-separated `words`, in any case.
pub fn matches(words: &str, name: &str) -> bool {
    words.split(',').any(|word| name.to_lowercase().contains(&word.trim().to_lowercase()))
}

/// Measures and prints the rows that the command line picks. It fails if a sample does, but not for a missed target.
pub fn run(rows: impl IntoIterator<Item = Row>) -> ExitCode {
    let options = match Options::parse(std::env::args().skip(1)) {
        Ok(options) => options,
        Err(cause) => {
            eprintln!("{cause}");
            return ExitCode::from(2);
        }
    };
    let mut status = ExitCode::SUCCESS;
    for mut row in rows.into_iter().filter(|row| matches(&options.rows, &row.name)) {
        row.sides.retain(|side| matches(&options.sides, &side.name));
        let results = measure(&mut row.sides, options.runs);
        if results.iter().any(|result| matches!(result, Measured::Failed(_))) {
            status = ExitCode::FAILURE;
        }
        println!("{}", if options.json { report::json(&row, &results) } else { report::table(&row, &results) });
    }
    status
}

fn measure(sides: &mut [Side], runs: usize) -> Vec<Measured> {
    let start = |side: &Side| if side.command.is_some() { Measured::Samples(Vec::new()) } else { Measured::Absent };
    let mut results: Vec<_> = sides.iter().map(start).collect();
    for _ in 0..runs {
        for (side, result) in sides.iter_mut().zip(&mut results) {
            if let (Some(command), Measured::Samples(samples)) = (&mut side.command, &mut *result) {
                match sample::take(command) {
                    Ok(sample) => samples.push(sample),
                    Err(cause) => *result = Measured::Failed(cause),
                }
            }
        }
    }
    results
}
