//! Uneven work that follows a wait: in ULTs with and without `compute`, and in rayon.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use roving::Runtime;
use roving_bench::{Row, Side};

const TASKS: usize = 32;
/// Stands for a receive.
const WAIT: Duration = Duration::from_millis(1);
const LIGHT: u64 = 500_000;
const HEAVY: u64 = 100 * LIGHT;
const SHORT: u64 = 100;
const SHORT_CALLS: usize = 5000;

/// Each step needs the one before, so the time is in proportion to `steps`.
#[inline(never)]
fn work(steps: u64) -> u64 {
    let mut state = black_box(1_u64);
    for _ in 0..black_box(steps) {
        state = (state ^ state >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    state
}

/// Seconds for every task to wait and then make `calls` calls of `work`, each of its own number of steps.
fn run(side: &str, steps: [u64; TASKS], calls: usize) -> f64 {
    let _runtime = (side != "rayon").then(|| Runtime::new().unwrap());
    if side == "rayon" {
        rayon::broadcast(|_| ());
    }
    let call = |steps| if side == "compute" { roving::compute(|| work(steps)) } else { work(steps) };
    let task = |steps| (0..calls).map(|_| call(steps)).fold(0, u64::wrapping_add);

    let start = Instant::now();
    let results: Vec<u64> = if side == "rayon" {
        // The ULTs' waits overlap, so rayon waits only once.
        std::thread::sleep(WAIT);
        steps.into_par_iter().with_max_len(1).map(task).collect()
    } else {
        let wait_then_work = |steps| {
            roving::sleep(WAIT);
            task(steps)
        };
        roving::scope(|scope| {
            let ults = steps.map(|steps| scope.spawn(move || wait_then_work(steps)));
            ults.map(|ult| ult.join().unwrap()).into()
        })
    };
    let time = start.elapsed();
    assert_eq!(results, steps.map(|steps| work(steps).wrapping_mul(calls as u64)));
    time.as_secs_f64()
}

fn measure(workload: &str, side: &str) -> f64 {
    match workload {
        // The heavy ones are neighbours, as the refined part of a mesh is.
        "uneven" => run(side, std::array::from_fn(|task| if task < 4 { HEAVY } else { LIGHT }), 1) * 1e3,
        _ => run(side, [SHORT; TASKS], SHORT_CALLS) * 1e9 / (TASKS * SHORT_CALLS) as f64,
    }
}

fn row(name: &str, unit: &'static str, workload: &str) -> Row {
    Row::new(name, unit)
        .side(Side::own("rayon", &[workload, "rayon"]))
        .side(Side::own("roving, compute", &[workload, "compute"]))
        .side(Side::own("roving, in the ULT", &[workload, "inline"]))
}

fn main() -> ExitCode {
    if let Some(arguments) = roving_bench::measuring() {
        println!("{}", measure(&arguments[0], &arguments[1]));
        return ExitCode::SUCCESS;
    }
    roving_bench::run([
        row("Compute, 32 ULTs of which 4 are heavy", "ms", "uneven").within("roving, compute", 1.15, "rayon"),
        row("Compute, many short closures", "ns per closure", "short"),
    ])
}
