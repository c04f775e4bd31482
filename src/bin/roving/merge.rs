//! `roving merge`: joins the traces of a job's ranks into one.
//!
//! Each input is read twice, first to check it and learn its times, so only one is in memory at once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// A JSON object whose values are kept as text.
type Object<'a> = BTreeMap<String, &'a RawValue>;

const SECOND: u64 = 1_000_000_000;

pub fn command() -> Command {
    let path = |name| Arg::new(name).required(true).value_parser(value_parser!(PathBuf));
    Command::new("merge")
        .about("Join the traces of several ranks into one file for Perfetto")
        .arg(path("output").short('o').long("output").value_name("FILE").help("The file to write"))
        .arg(Arg::new("force").short('f').long("force").action(ArgAction::SetTrue).help("Replace FILE if it exists"))
        .arg(path("traces").num_args(1..).value_name("TRACE").help("The files that ROVING_TRACE has written"))
}

pub fn run(arguments: &ArgMatches) -> Result<()> {
    let output: &PathBuf = arguments.get_one("output").expect("clap requires it");
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let (mut inputs, mut seen) = (Vec::new(), HashMap::new());
    for path in arguments.get_many::<PathBuf>("traces").expect("clap requires them") {
        inputs.push(Input::survey(path)?);
        if let Some(earlier) = seen.insert(identity(path), path) {
            return Err(format!("{earlier:?} and {path:?} are the same file").into());
        }
    }
    if let Some(input) = seen.get(&identity(output)) {
        return Err(format!("the output {output:?} would overwrite the input {input:?}").into());
    }
    // In `-o job.*.json`, the output is a trace that was meant as an input.
    let file = if arguments.get_flag("force") { File::create(output) } else { File::create_new(output) };
    let file = file.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => format!("the output {output:?} exists; to replace it, add --force"),
        _ => format!("cannot write {output:?}: {error}"),
    })?;
    write(BufWriter::new(file), &inputs).map_err(|error| format!("the output {output:?} is incomplete: {error}").into())
}

struct Input<'a> {
    path: &'a Path,
    /// What its times count from, in seconds since 1970. An earlier release did not record it.
    origin: Option<u64>,
    /// The time of its earliest event, in nanoseconds.
    first: Option<u64>,
    forgotten: u64,
}

impl<'a> Input<'a> {
    fn survey(path: &'a Path) -> Result<Self> {
        let mut input = Self { path, origin: None, first: None, forgotten: 0 };
        read(path, |notes, events| {
            input.forgotten = notes["forgottenEvents"].as_u64().ok_or("it is not a trace of Roving's")?;
            if let Some(origin) = notes.get("originUnixSeconds") {
                input.origin = Some(origin.as_u64().ok_or("its originUnixSeconds is not a whole number")?);
            }
            for (index, event) in events.iter().enumerate() {
                let event = Event::parse(event).map_err(|error| format!("event {} is damaged: {error}", index + 1))?;
                input.first = [input.first, event.time].into_iter().flatten().min();
            }
            Ok(())
        })?;
        Ok(input)
    }
}

/// Calls `visit` with a trace's `otherData` and its events. An error names the file.
fn read<T>(path: &Path, visit: impl FnOnce(&Value, &[&RawValue]) -> Result<T>) -> Result<T> {
    let read = || -> Result<T> {
        if !fs::metadata(path)?.is_file() {
            return Err("it is not a regular file".into());
        }
        let bytes = fs::read(path)?;
        let trace: Object<'_> = serde_json::from_slice(&bytes).map_err(|error| match error {
            _ if bytes.is_empty() => "it is empty, as when a rank is killed before it writes its trace".to_owned(),
            _ if error.is_eof() => format!("it is cut short: {error}"),
            _ => format!("it is damaged, or is not a trace: {error}"),
        })?;
        let part = |name| trace.get(name).ok_or(format!("it is not a trace of Roving's, since it has no {name}"));
        let events: Vec<_> =
            serde_json::from_str(part("traceEvents")?.get()).map_err(|_| "its traceEvents is not a list")?;
        visit(&serde_json::from_str(part("otherData")?.get())?, &events)
    };
    read().map_err(|error| format!("cannot merge {path:?}: {error}").into())
}

struct Event<'a> {
    process: u32,
    /// In nanoseconds. An event that only names a track has none.
    time: Option<u64>,
    /// All its other fields.
    rest: Object<'a>,
}

impl<'a> Event<'a> {
    fn parse(text: &'a RawValue) -> Result<Self> {
        let mut rest: Object<'_> = serde_json::from_str(text.get()).map_err(|_| "it is not an object")?;
        let process = rest.remove("pid").and_then(|pid| pid.get().parse().ok()).ok_or("it has no valid pid")?;
        let microseconds = rest.remove("ts").and_then(|ts| ts.get().parse::<f64>().ok()).filter(|&ts| ts >= 0.0);
        let time = match rest.get("ph").ok_or("it has no ph")?.get() {
            "\"M\"" => None,
            _ => Some((microseconds.ok_or("it has no valid ts")? * 1000.0).round() as u64),
        };
        Ok(Self { process, time, rest })
    }

    fn write(&self, separator: &str, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{separator}{{\"pid\":{}", self.process)?;
        if let Some(time) = self.time {
            write!(out, ",\"ts\":{}.{:03}", time / 1000, time % 1000)?;
        }
        // Without its opening brace.
        write!(out, ",{}", &to_raw_value(&self.rest)?.get()[1..])
    }
}

fn write(mut out: impl Write, inputs: &[Input<'_>]) -> Result<()> {
    let origin = inputs.iter().filter_map(|input| input.origin).min();
    let delay = |input: &Input<'_>| Some((input.origin? - origin?).saturating_mul(SECOND));
    let start = inputs.iter().filter_map(|input| Some(delay(input)?.saturating_add(input.first?))).min();

    let mut notes =
        json!({ "forgottenEvents": inputs.iter().map(|input| input.forgotten).fold(0, u64::saturating_add) });
    if let Some(origin) = origin {
        notes["originUnixSeconds"] = origin.into();
    }
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":{notes},"traceEvents":["#)?;
    let (mut taken, mut separator) = (HashSet::new(), "\n");
    for input in inputs {
        let delay = delay(input).unwrap_or_else(|| {
            let path = input.path;
            eprintln!(
                "roving: {path:?} records no origin for its times, so it is not aligned, and starts with the job"
            );
            start.unwrap_or(0).saturating_sub(input.first.unwrap_or(0))
        });
        // Processes of different hosts may have the same id. The later one then gets the next that is free.
        let mut ids = HashMap::new();
        read(input.path, |_, events| {
            for event in events {
                let mut event = Event::parse(event)?;
                event.time = event.time.map(|time| time.saturating_add(delay));
                event.process = *ids.entry(event.process).or_insert_with_key(|&(mut id)| {
                    while !taken.insert(id) {
                        id = u32::wrapping_add(id, 1);
                    }
                    id
                });
                // This failure is not the input's.
                if let Err(error) = event.write(std::mem::replace(&mut separator, ",\n"), &mut out) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })??;
    }
    out.write_all(b"\n]}\n")?;
    Ok(out.flush()?)
}
