//! The rows of `make bench` for teams and windows. Each sample is a fresh job of two ranks, with a core for each.

mod by_hand;

use std::hint::black_box;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, fs};

use roving::Runtime;
use roving_bench::job::{job, job_of};
use roving_bench::{Row, Side};
use roving_mpi::{Mpi, Result, Team, TeamConfig, Window};

const WINDOWS: usize = 100;
const LIVE_TEAMS: usize = 100_000;

fn rows() -> [Row; 5] {
    let side = |name, arguments: &str| job(name, 2, arguments);
    let put = |place| {
        Row::new(format!("Window put and completion, {place}"), "ns per 8-byte put")
            .side(side("raw MPI, flush", &format!("raw-put {place} flush")))
            .side(side("raw MPI, flush_all", &format!("raw-put {place} flush-all")))
            .side(side("roving, fence", &format!("put {place} fence")))
            .side(side("roving, quiet", &format!("put {place} quiet")))
    };
    let global_arrays = match env::var("GA_SYNC_PROGRAM") {
        Ok(program) if !program.is_empty() => job_of(program, "GA_Sync", 2, &WINDOWS.to_string()),
        _ => Side::absent("GA_Sync"),
    };
    [
        put("shared").within("roving, fence", 1.3, "raw MPI").within("roving, quiet", 1.3, "raw MPI"),
        put("unshared").side(side("roving, offloaded fence", "put unshared offloaded")),
        Row::new(format!("Window sync, 1 dirty of {WINDOWS}"), "µs per put and sync")
            .side(side("roving", "sync shared"))
            .side(side("roving, unshared", "sync unshared"))
            .side(global_arrays)
            .faster("roving", 2.0, "GA_Sync"),
        Row::new("Team split", "ns per split")
            .side(side("roving", "split"))
            .side(side("MPI_Comm_split", "raw-split"))
            .faster("roving", 10.0, "MPI_Comm_split"),
        Row::new(format!("Team memory, {LIVE_TEAMS} live and used"), "bytes per team").side(side("roving", "live")),
    ]
}

/// Calls `step` with 1, 2, 3 and so on for a while. Gives the nanoseconds per call, and the last number.
fn repeat(mut step: impl FnMut(i64)) -> (f64, i64) {
    const BATCH: i64 = 256;

    let (began, mut done) = (Instant::now(), 0);
    while began.elapsed() < Duration::from_millis(100) {
        (done + 1..=done + BATCH).for_each(&mut step);
        done += BATCH;
    }
    (began.elapsed().as_nanos() as f64 / done as f64, done)
}

fn window(team: &Team, place: &str) -> Result<Window<f64>> {
    let window = if place == "shared" { Window::new(team, 1) } else { Window::unshared(team, 1) }?;
    assert_eq!(window.is_shared(), place == "shared");
    Ok(window)
}

fn put(team: &Team, place: &str, completion: &str) -> Result<f64> {
    let (window, context, mut sample) = (window(team, place)?, team.context()?, 0.0);
    if team.rank() == 0 {
        let stream = window.on(&context);
        let fenced = |number| window.put(&[number as f64], black_box(1), black_box(0)).and(team.fence()).unwrap();
        let quiet = |number| stream.put(&[number as f64], black_box(1), black_box(0)).and(context.quiet()).unwrap();
        let last;
        (sample, last) = match completion {
            "fence" => repeat(fenced),
            "quiet" => repeat(quiet),
            _ => beside_another_ult(|| repeat(fenced)),
        };
        assert_eq!(window.fetch(1, 0)?, last as f64);
    }
    team.sync().map(|()| sample)
}

/// With another ULT to run, a call that may block goes to a service thread.
fn beside_another_ult<T>(body: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    roving::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                roving::sleep(Duration::from_millis(1));
            }
        });
        (body(), is_done.store(true, Relaxed)).0
    })
}

fn sync(team: &Team, place: &str) -> Result<f64> {
    const ROUNDS: usize = 5000;

    let windows = (0..WINDOWS).map(|_| window(team, place)).collect::<Result<Vec<_>>>()?;
    team.sync()?;
    let began = Instant::now();
    for round in 0..ROUNDS {
        windows[round % WINDOWS].put(&[round as f64], 1 - team.rank(), 0)?;
        team.sync()?;
    }
    let elapsed = began.elapsed();
    assert_eq!(windows[(ROUNDS - 1) % WINDOWS].fetch(team.rank(), 0)?, (ROUNDS - 1) as f64);
    Ok(elapsed.as_secs_f64() * 1e6 / ROUNDS as f64)
}

/// Splits off the ranks in reverse so many times. Gives the teams, and the nanoseconds for each.
fn split(world: &Team, count: usize) -> Result<(Vec<Team>, f64)> {
    let (mut teams, began) = (Vec::with_capacity(count), Instant::now());
    for _ in 0..count {
        teams.extend(world.split_strided(1, -1, 2, TeamConfig::new())?);
    }
    let elapsed = began.elapsed();
    assert!(teams.len() == count && teams.iter().all(|team| team.rank() == 1 - world.rank()));
    Ok((teams, elapsed.as_nanos() as f64 / count as f64))
}

fn live(world: &Team) -> Result<f64> {
    let resident = || {
        let status = fs::read_to_string("/proc/self/status").expect("Linux has this file");
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).expect("it has this line");
        1024.0 * line.trim_end_matches("kB").trim().parse::<f64>().expect("that is a number")
    };
    let (before, (teams, _)) = (resident(), split(world, LIVE_TEAMS)?);
    teams.iter().try_for_each(Team::barrier)?;
    Ok((resident() - before) / LIVE_TEAMS as f64)
}

fn measure(mpi: &Mpi, arguments: &[&str]) -> Result<f64> {
    match *arguments {
        ["raw-put", place, flush] => {
            return Ok(by_hand::put(mpi.world().rank(), place == "shared", flush == "flush-all"));
        }
        ["raw-split"] => return Ok(by_hand::split(mpi.world().rank())),
        _ => {}
    }
    let _runtime = Runtime::new().expect("the runtime starts");
    let world = Team::world(mpi)?;
    match *arguments {
        ["put", place, completion] => put(&world, place, completion),
        ["sync", place] => sync(&world, place),
        ["split"] => split(&world, LIVE_TEAMS).map(|(_, each)| each),
        ["live"] => live(&world),
        _ => panic!("there is no such sample as {arguments:?}"),
    }
}

fn main() -> ExitCode {
    roving_bench::job::main(rows, |mpi, arguments| measure(mpi, arguments).expect("no call fails"))
}
