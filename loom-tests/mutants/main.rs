//! Weakens each memory ordering and removes each fence, one at a time, and requires a loom model to fail.
//!
//! A copy of the tree is built once, with every ordering behind a switch. One run of each model then shows which
//! orderings it reaches, so a mutant meets only those models, the quickest first, until one fails.

mod rewrite;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use rewrite::{Site, rewrite};

const MUTATED: [&str; 4] = ["pthread/src/", "sync/src/", "ult/src/", "abt/src/ready/"];
const SURVIVORS: &str = "loom-tests/mutants/survivors.txt";
/// A model that runs for longer than this has not failed, and so has caught nothing.
const TIME_LIMIT: &str = "300";
const TIMED_OUT: i32 = 124;

struct Model {
    name: String,
    time: Duration,
    sites: Vec<usize>,
}

fn main() -> ExitCode {
    run(&env::args().skip(1).collect::<Vec<_>>()).unwrap_or_else(|error| {
        eprintln!("loom-mutants: {error}");
        ExitCode::FAILURE
    })
}

fn run(filters: &[String]) -> io::Result<ExitCode> {
    let chosen = |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
    env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
    let (tree, mut sites) = (Path::new("target/mutants"), Vec::new());
    copy(Path::new("."), tree, &mut sites)?;
    let program = build(tree)?;
    let models = survey(&program)?;
    let list = fs::read_to_string(SURVIVORS)?;
    let mut listed = reasons(&list)?;
    listed.retain(|name, _| chosen(name));

    let mutants = sites.iter().enumerate().flat_map(|(number, site)| {
        site.weakenings().iter().map(move |&weaker| (site.name(weaker), site.line, number, weaker))
    });
    let verdicts = in_parallel(mutants.filter(|(name, ..)| chosen(name)), |(name, line, number, weaker)| {
        let reaching: Vec<_> = models.iter().filter(|model| model.sites.contains(&number)).collect();
        for model in &reaching {
            let status = run_model(&program, &model.name, Some(format!("{number}:{weaker}")))?.status;
            if !status.success() && status.code() != Some(TIMED_OUT) {
                println!("caught    {name}, by {}", model.name);
                return Ok((name, true));
            }
        }
        match listed.get(name.as_str()) {
            Some(reason) => println!("listed    {name}: {reason}"),
            None => println!("SURVIVED  {name}, on line {line}, which {} models reach", reaching.len()),
        }
        Ok((name, false))
    })?;

    let survivors: Vec<_> = verdicts.iter().filter(|(_, caught)| !caught).map(|(name, _)| name.as_str()).collect();
    let stale: Vec<_> = listed.keys().filter(|name| !survivors.contains(name)).collect();
    stale.iter().for_each(|name| println!("STALE     {name} is in {SURVIVORS}, but is caught or gone"));
    let (total, excused) = (verdicts.len(), listed.len() - stale.len());
    let (caught, unlisted) = (total - survivors.len(), survivors.len() - excused);
    println!("{total} mutants: {caught} caught, {excused} listed survivors, {unlisted} unlisted survivors");
    Ok(if total > 0 && unlisted == 0 && stale.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Copies the workspace, rewriting the mutated crates. Unchanged files are left alone, so Cargo need not rebuild them.
fn copy(folder: &Path, tree: &Path, sites: &mut Vec<Site>) -> io::Result<()> {
    fs::create_dir_all(tree.join(folder).components().as_path())?;
    let mut entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    for entry in entries {
        let path = entry.to_string_lossy().replacen("./", "", 1);
        if path.starts_with('.') || path == "target" {
            continue;
        } else if entry.is_dir() {
            copy(&entry, tree, sites)?;
            continue;
        }
        let mut contents = fs::read(&entry)?;
        // The stand-ins that only loom builds are not shipped code.
        if MUTATED.iter().any(|folder| path.starts_with(folder)) && path.ends_with(".rs") && !path.contains("model") {
            contents = rewrite(&path, &String::from_utf8_lossy(&contents), sites).into();
        }
        if path == "pthread/src/lib.rs" {
            let switch = include_str!("switch.rs");
            contents.extend(format!("extern crate self as roving_pthread;\npub mod switch {{\n{switch}}}\n").bytes());
        }
        if !fs::read(tree.join(&path)).is_ok_and(|earlier| earlier == contents) {
            fs::write(tree.join(&path), contents)?;
        }
    }
    Ok(())
}

/// Builds the copy's models, and returns their program.
fn build(tree: &Path) -> io::Result<PathBuf> {
    let built = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .args(["test", "-p", "roving-loom-tests", "--test", "models", "--profile", "loom", "--no-run"])
        .args(["--target-dir", "target", "--message-format", "json-render-diagnostics"])
        .env("RUSTFLAGS", "--cfg roving_loom")
        .current_dir(tree)
        .stderr(Stdio::inherit())
        .output()?;
    let messages = String::from_utf8_lossy(&built.stdout);
    let program = messages.rsplit_once("\"executable\":\"").and_then(|(_, rest)| rest.split('"').next());
    program.filter(|_| built.status.success()).map(PathBuf::from).ok_or_else(|| io::Error::other("the build failed"))
}

/// Runs each model with no mutant. Returns them with the quickest first.
fn survey(program: &Path) -> io::Result<Vec<Model>> {
    let list = String::from_utf8_lossy(&Command::new(program).arg("--list").output()?.stdout).into_owned();
    let mut models = in_parallel(list.lines().filter_map(|line| line.strip_suffix(": test")), |name| {
        let start = Instant::now();
        let output = run_model(program, name, None)?;
        if !output.status.success() {
            return Err(io::Error::other(format!("{name} fails with no mutant: see `make loom FILTER={name}`")));
        }
        let printed = String::from_utf8_lossy(&output.stdout);
        let sites = printed.lines().filter_map(|line| line.strip_prefix("reached site ")?.parse().ok()).collect();
        Ok(Model { name: name.into(), time: start.elapsed(), sites })
    })?;
    models.sort_by_key(|model| model.time);
    Ok(models)
}

fn run_model(program: &Path, name: &str, mutant: Option<String>) -> io::Result<Output> {
    let mut command = Command::new("timeout");
    command.arg(TIME_LIMIT).arg(program).args(["--exact", name, "--nocapture"]).env("RUST_BACKTRACE", "0");
    command.env_remove("MUTANT").envs(mutant.map(|mutant| ("MUTANT", mutant))).output()
}

/// Reads the list of survivors: each line is a mutant's name, a colon and the reason that loom cannot see it.
fn reasons(list: &str) -> io::Result<BTreeMap<&str, &str>> {
    let entries = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let no_reason = |line| io::Error::other(format!("{SURVIVORS} gives no reason for `{line}`"));
    entries.map(|line| line.split_once(": ").ok_or_else(|| no_reason(line))).collect()
}

/// Does the jobs on every CPU, and returns their results in no particular order.
fn in_parallel<J, T: Send>(
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J) -> io::Result<T> + Sync,
) -> io::Result<Vec<T>> {
    let (jobs, cpus) = (Mutex::new(jobs), thread::available_parallelism()?.get());
    let next = || jobs.lock().expect("listing the jobs does not panic").next();
    thread::scope(|scope| {
        let runner = || std::iter::from_fn(next).map(&work).collect::<Vec<_>>();
        let runners: Vec<_> = (0..cpus).map(|_| scope.spawn(runner)).collect();
        runners.into_iter().flat_map(|runner| runner.join().expect("a job does not panic")).collect()
    })
}
