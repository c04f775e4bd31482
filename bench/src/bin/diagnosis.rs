//! What diagnosis adds to a yield, off and with the watchdog, and how a dump's time grows with the ULTs.

use std::process::{Command, ExitCode};
use std::time::Instant;

use roving::sync::Event;
use roving::{Runtime, diagnosis, spawn_local, yield_now};
use roving_bench::{Row, Side};

/// Nanoseconds for each, in the fastest of many batches, since the differences are far smaller than the noise.
fn yields() -> f64 {
    const EACH: u32 = 100_000;
    const BATCHES: u32 = 200;
    let batch = |_| {
        let (start, before) = (Instant::now(), diagnosis::counters().switches);
        for ult in [(); 2].map(|()| spawn_local(|| (0..EACH).for_each(|_| yield_now()))) {
            ult.join().unwrap();
        }
        assert!(diagnosis::counters().switches - before >= u64::from(EACH));
        start.elapsed()
    };
    (0..BATCHES).map(batch).min().unwrap().as_secs_f64() * 1e9 / f64::from(2 * EACH)
}

/// Milliseconds, once an earlier dump has loaded the debug information.
fn dump(ults: u64) -> f64 {
    static GO: Event = Event::new();
    (0..ults).for_each(|_| drop(spawn_local(|| GO.wait())));
    while diagnosis::counters().parks < ults {
        yield_now();
    }
    std::hint::black_box(diagnosis::dump());
    let start = Instant::now();
    let text = diagnosis::dump();
    let time = start.elapsed();
    assert!(text.contains(&format!("{ults} like")) && text.lines().count() < 100);
    GO.set();
    time.as_secs_f64() * 1e3
}

/// This program as built with `--cfg roving_without_diagnosis`, which `make bench` names in a variable.
fn compiled_out() -> Side {
    let Some(program) = std::env::var_os("BENCH_WITHOUT_DIAGNOSIS") else { return Side::absent("compiled out") };
    let mut command = Command::new(program);
    command.arg("--measure");
    Side::new("compiled out", command)
}

fn main() -> ExitCode {
    if let Some(arguments) = roving_bench::measuring() {
        let _runtime = Runtime::builder().workers(1).start().unwrap();
        println!("{}", arguments.first().map_or_else(yields, |ults| dump(ults.parse().unwrap())));
        return ExitCode::SUCCESS;
    }
    roving_bench::run([
        Row::new("Yield under diagnosis", "ns")
            .side(compiled_out())
            .side(Side::own("off", &[]).env("ROVING_STALL_TIMEOUT", "off"))
            .side(Side::own("watchdog", &[]).env("ROVING_STALL_TIMEOUT", "100ms"))
            .within("off", 1.02, "compiled out")
            .within("watchdog", 1.1, "off"),
        Row::new("Dump", "ms")
            .side(Side::own("10,000 ULTs", &["10000"]))
            .side(Side::own("100,000 ULTs", &["100000"]))
            .within("100,000 ULTs", 12.0, "10,000 ULTs"),
    ])
}
