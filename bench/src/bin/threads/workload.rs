//! The workloads, and how one is timed.

use std::time::{Duration, Instant};

/// How many threads contend for a mutex, and how many do beside an OS thread.
pub const CONTENDERS: u64 = 64;
pub const MIXED_CONTENDERS: u64 = 32;
/// Fork-join computes this Fibonacci number, spawning one branch and computing the other.
pub const FIB: u32 = 20;
pub const FIB_RESULT: u64 = 6765;
pub const FIB_SPAWNS: u64 = 10_945;
/// Skynet spawns a tree with ten children to a node and this many leaves, and sums their numbers.
pub const LEAVES: u64 = 1_000_000;
pub const SKYNET_SPAWNS: u64 = 1_111_110;
/// A burst is so many threads that each [`work_briefly`]. A sample is the median of several, with a serial
/// phase before each.
pub const BURST: u64 = 1000;
pub const BURSTS: usize = 7;
pub const SERIAL_PHASE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Workload {
    Yield,
    SpawnJoin,
    Uncontended,
    Contended,
    HolderYields,
    Mixed,
    RoundTrip {
        workers: usize,
    },
    RoundTripWithThread,
    ForkJoin {
        workers: usize,
    },
    Skynet,
    /// How long a waiter takes to get a mutex that others keep taking, at this percentile.
    Barged(usize),
    /// The whole life of so many threads that are all parked at once, and what they keep resident.
    ParkedCost(u64),
    ParkedBytes(u64),
    IdleCpu,
    /// A burst of short threads, after the workers have had time to fall asleep.
    Burst {
        workers: usize,
    },
}

use Workload::*;

impl Workload {
    pub const ALL: [Self; 22] = [
        Yield,
        SpawnJoin,
        Uncontended,
        Contended,
        HolderYields,
        Mixed,
        RoundTrip { workers: 1 },
        RoundTrip { workers: 2 },
        RoundTripWithThread,
        ForkJoin { workers: 1 },
        ForkJoin { workers: 2 },
        Skynet,
        Barged(50),
        Barged(99),
        ParkedCost(1000),
        ParkedCost(10_000),
        ParkedCost(100_000),
        ParkedCost(1_000_000),
        ParkedBytes(1_000_000),
        IdleCpu,
        Burst { workers: 2 },
        Burst { workers: 8 },
    ];

    pub fn name(self) -> String {
        match self {
            Yield => "Yield between two ULTs".into(),
            SpawnJoin => "Spawn and join".into(),
            Uncontended => "Mutex, uncontended".into(),
            Contended => "Mutex, 64 ULTs on 2 workers".into(),
            HolderYields => "Mutex, holder yields".into(),
            Mixed => "Mutex, 32 ULTs and an OS thread".into(),
            RoundTrip { workers: 1 } => "Condvar round trip, one worker".into(),
            RoundTrip { .. } => "Condvar round trip, across workers".into(),
            RoundTripWithThread => "Condvar round trip, ULT and OS thread".into(),
            ForkJoin { workers: 1 } => "Fork-join, 1 worker".into(),
            ForkJoin { workers } => format!("Fork-join, {workers} workers"),
            Skynet => "Skynet, 2 workers".into(),
            Barged(percentile) => format!("Wait behind a barging mutex, percentile {percentile}"),
            ParkedCost(count) => format!("Spawn, park, wake and join {count} ULTs"),
            ParkedBytes(count) => format!("Resident memory of {count} parked ULTs"),
            IdleCpu => "Idle CPU, 2 workers".into(),
            Burst { workers } => format!("Burst after a serial phase, {workers} workers"),
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            ForkJoin { .. } | Skynet => "ns per spawn",
            Barged(_) | Burst { .. } => "µs",
            ParkedCost(_) => "ns per ULT",
            ParkedBytes(_) => "bytes per ULT",
            IdleCpu => "% of a core",
            _ => "ns",
        }
    }

    pub fn workers(self) -> usize {
        match self {
            RoundTrip { workers } | ForkJoin { workers } | Burst { workers } => workers,
            Contended | HolderYields | Skynet | Barged(_) | IdleCpu => 2,
            _ => 1,
        }
    }

    /// Whether it still means something with an OS thread in place of each ULT.
    pub fn suits_os_threads(self) -> bool {
        matches!(self, SpawnJoin | Uncontended | Contended | RoundTrip { workers: 2 } | Barged(_))
    }
}

/// Nanoseconds per operation, where `run(n)` does `n` rounds of `operations`. Shorter runs first warm it up, and find
/// an `n` that takes long enough, since the sides differ a thousandfold.
pub fn time(operations: u64, mut run: impl FnMut(u64)) -> f64 {
    const ENOUGH: Duration = Duration::from_millis(60);
    let mut rounds = 1;
    loop {
        let start = Instant::now();
        run(rounds);
        let took = start.elapsed();
        if took >= ENOUGH {
            return took.as_nanos() as f64 / (rounds * operations) as f64;
        }
        rounds *= if took < ENOUGH / 8 { 8 } else { 2 };
    }
}

/// Nanoseconds per operation of a first run, which pays for whatever memory it touches.
pub fn time_once(operations: u64, run: impl FnOnce()) -> f64 {
    let start = Instant::now();
    run();
    start.elapsed().as_nanos() as f64 / operations as f64
}

/// Keeps the caller's OS thread busy.
pub fn work(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// What a barger does under the lock, and a thread of a burst.
pub fn work_briefly() {
    work(Duration::from_micros(1));
}

/// Microseconds at a percentile.
pub fn percentile(mut waits: Vec<Duration>, percentile: usize) -> f64 {
    waits.sort();
    waits[waits.len() * percentile / 100].as_secs_f64() * 1e6
}
