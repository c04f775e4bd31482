//! The workloads as tokio tasks. tokio has no condition variable, so its `Notify` and `Semaphore` stand in.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, Notify, Semaphore};
use tokio::task::{JoinHandle, spawn, yield_now};

use crate::process;
use crate::workload::Workload::{self, *};
use crate::workload::{self, CONTENDERS, FIB, FIB_RESULT, FIB_SPAWNS, LEAVES, MIXED_CONTENDERS, SKYNET_SPAWNS, time};
use crate::workload::{BURST, BURSTS, SERIAL_PHASE};

pub fn measure(workload: Workload) -> f64 {
    let runtime = match workload.workers() {
        1 => Builder::new_current_thread().enable_time().build(),
        workers => Builder::new_multi_thread().worker_threads(workers).enable_time().build(),
    };
    let runtime = &runtime.expect("the runtime starts");
    match workload {
        Yield => timed(runtime, 2, |rounds| async move {
            let yielder = async move || {
                for _ in 0..rounds {
                    yield_now().await;
                }
                rounds
            };
            assert_eq!(
                join_all([spawn(async move { yielder().await }), spawn(async move { yielder().await })]).await,
                2 * rounds
            );
        }),
        SpawnJoin => timed(runtime, 1, |rounds| async move {
            for n in 0..rounds {
                assert_eq!(join_all([spawn(async move { n })]).await, n);
            }
        }),
        Uncontended => timed(runtime, 1, |rounds| contend(1, rounds, false, 0)),
        Contended => timed(runtime, CONTENDERS, |rounds| contend(CONTENDERS, rounds, false, 0)),
        HolderYields => timed(runtime, CONTENDERS, |rounds| contend(CONTENDERS, rounds, true, 0)),
        Mixed => timed(runtime, 2 * MIXED_CONTENDERS, |rounds| {
            contend(MIXED_CONTENDERS, rounds, false, MIXED_CONTENDERS * rounds)
        }),
        RoundTrip { .. } => timed(runtime, 1, |rounds| round_trips(rounds, false)),
        RoundTripWithThread => timed(runtime, 1, |rounds| round_trips(rounds, true)),
        ForkJoin { .. } => timed(runtime, FIB_SPAWNS, |rounds| async move {
            for _ in 0..rounds {
                assert_eq!(fib(FIB).await, FIB_RESULT);
            }
        }),
        Skynet => timed(runtime, SKYNET_SPAWNS, |rounds| async move {
            for _ in 0..rounds {
                assert_eq!(skynet(0, LEAVES).await, LEAVES * (LEAVES - 1) / 2);
            }
        }),
        Barged(percentile) => workload::percentile(run(runtime, waits_behind_barger()), percentile),
        ParkedCost(count) => workload::time_once(count, || _ = run(runtime, park(count, || 0))),
        ParkedBytes(count) => {
            let before = process::resident_bytes();
            (run(runtime, park(count, process::resident_bytes)) - before) as f64 / count as f64
        }
        Burst { .. } => workload::percentile((0..BURSTS).map(|_| run(runtime, burst())).collect(), 50),
        IdleCpu => {
            assert_eq!(run(runtime, fib(FIB)), FIB_RESULT);
            process::idle_percent(|duration| run(runtime, async move { tokio::time::sleep(duration).await }))
        }
    }
}

/// As a spawned task, which tokio wakes faster than the future of `block_on`.
fn run<T: Send + 'static>(runtime: &Runtime, task: impl Future<Output = T> + Send + 'static) -> T {
    runtime.block_on(runtime.spawn(task)).expect("no workload panics")
}

fn timed<F: Future<Output = ()> + Send + 'static>(runtime: &Runtime, operations: u64, task: impl Fn(u64) -> F) -> f64 {
    time(operations, |rounds| run(runtime, task(rounds)))
}

async fn join_all(handles: impl IntoIterator<Item = JoinHandle<u64>>) -> u64 {
    let mut sum = 0;
    for handle in handles {
        sum += handle.await.expect("no workload panics");
    }
    sum
}

async fn burst() -> Duration {
    workload::work(SERIAL_PHASE);
    let start = Instant::now();
    let handles = Vec::from_iter((0..BURST).map(|_| spawn(async { (workload::work_briefly(), 1).1 })));
    assert_eq!(join_all(handles).await, BURST);
    start.elapsed()
}

/// Each task adds `rounds` to a counter, and an OS thread adds `by_thread`.
async fn contend(tasks: u64, rounds: u64, holder_yields: bool, by_thread: u64) {
    let counter = Arc::new(Mutex::new(0));
    let add = |counter: Arc<Mutex<u64>>| async move {
        for _ in 0..rounds {
            let mut counter = counter.lock().await;
            *counter += 1;
            if holder_yields {
                yield_now().await;
            }
        }
        rounds
    };
    let shared = counter.clone();
    let thread =
        tokio::task::spawn_blocking(move || (0..by_thread).map(|_| *shared.blocking_lock() += 1).count() as u64);
    let added = join_all(Vec::from_iter((0..tasks).map(|_| spawn(add(counter.clone()))).chain([thread]))).await;
    assert_eq!(*counter.lock().await, added);
}

async fn round_trips(rounds: u64, with_thread: bool) {
    let turns = Arc::new([Notify::new(), Notify::new()]);
    let play = |seat: usize, turns: Arc<[Notify; 2]>| async move {
        for _ in 0..rounds {
            turns[seat].notified().await;
            turns[1 - seat].notify_one();
        }
        rounds
    };
    let (second, handle) = (play(1, turns.clone()), tokio::runtime::Handle::current());
    let second = if with_thread { tokio::task::spawn_blocking(move || handle.block_on(second)) } else { spawn(second) };
    turns[0].notify_one();
    assert_eq!(join_all([spawn(play(0, turns)), second]).await, 2 * rounds);
}

type Recursive = Pin<Box<dyn Future<Output = u64> + Send>>;

fn fib(n: u32) -> Recursive {
    Box::pin(async move {
        if n < 2 {
            return n.into();
        }
        let branch = spawn(fib(n - 1));
        fib(n - 2).await + join_all([branch]).await
    })
}

fn skynet(first: u64, leaves: u64) -> Recursive {
    Box::pin(async move {
        if leaves == 1 {
            return first;
        }
        let child = |index| spawn(skynet(first + index as u64 * (leaves / 10), leaves / 10));
        join_all(std::array::from_fn::<_, 10, _>(child)).await
    })
}

async fn waits_behind_barger() -> Vec<Duration> {
    let shared = Arc::new((Mutex::new(()), AtomicBool::new(false)));
    let barged = shared.clone();
    let barger = tokio::task::spawn_blocking(move || {
        while !barged.1.load(Relaxed) {
            let _held = barged.0.blocking_lock();
            workload::work_briefly();
        }
    });
    let mut waits = Vec::new();
    for _ in 0..200 {
        tokio::time::sleep(Duration::from_micros(100)).await;
        let start = Instant::now();
        drop(shared.0.lock().await);
        waits.push(start.elapsed());
    }
    shared.1.store(true, Relaxed);
    barger.await.expect("the barger counts");
    waits
}

/// Calls `look` while `count` tasks are parked.
async fn park(count: u64, look: fn() -> u64) -> u64 {
    let shared = Arc::new((Semaphore::new(0), AtomicU64::new(0)));
    let wait = |shared: Arc<(Semaphore, AtomicU64)>| async move {
        shared.1.fetch_add(1, Relaxed);
        u64::from(shared.0.acquire().await.is_err())
    };
    let handles = Vec::from_iter((0..count).map(|_| spawn(wait(shared.clone()))));
    while shared.1.load(Relaxed) < count {
        yield_now().await;
    }
    let seen = look();
    shared.0.close();
    assert_eq!(join_all(handles).await, count);
    seen
}
