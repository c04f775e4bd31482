//! What the watchdog adds to a yield, and how a dump's time grows with the ULTs.

use std::process::ExitCode;
use std::time::Instant;

use roving::sync::Event;
use roving::{Runtime, diagnosis, spawn_local, yield_now};
use roving_bench::{Row, Side};

/// Nanoseconds for each.
fn yields() -> f64 {
    const EACH: u32 = 10_000_000;
    let start = Instant::now();
    for ult in [(); 2].map(|()| spawn_local(|| (0..EACH).for_each(|_| yield_now()))) {
        ult.join().unwrap();
    }
    let time = start.elapsed();
    assert!(diagnosis::counters().switches >= u64::from(2 * EACH));
    time.as_secs_f64() * 1e9 / f64::from(2 * EACH)
}

/// Milliseconds, once an earlier dump has loaded the debug information.
fn dump(ults: u64) -> f64 {
    static GO: Event = Event::new();
    (0..ults).for_each(|_| drop(spawn_local(|| GO.wait())));
    while diagnosis::counters().parks < ults {
        yield_now();
    }
    diagnosis::dump();
    let start = Instant::now();
    let text = diagnosis::dump();
    let time = start.elapsed();
    assert!(text.contains(&format!("{ults} like")) && text.lines().count() < 100);
    GO.set();
    time.as_secs_f64() * 1e3
}

fn main() -> ExitCode {
    if let Some(arguments) = roving_bench::measuring() {
        let _runtime = Runtime::builder().workers(1).start().unwrap();
        println!("{}", arguments.first().map_or_else(yields, |ults| dump(ults.parse().unwrap())));
        return ExitCode::SUCCESS;
    }
    roving_bench::run([
        Row::new("Yield under diagnosis", "ns")
            .side(Side::own("off", &[]).env("ROVING_STALL_TIMEOUT", "off"))
            .side(Side::own("watchdog", &[]).env("ROVING_STALL_TIMEOUT", "100ms"))
            .within("watchdog", 1.1, "off"),
        Row::new("Dump", "ms")
            .side(Side::own("10,000 ULTs", &["10000"]))
            .side(Side::own("100,000 ULTs", &["100000"]))
            .within("100,000 ULTs", 12.0, "10,000 ULTs"),
    ])
}
