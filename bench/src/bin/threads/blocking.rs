//! The workloads, written once for every side that has plain blocking calls.

use std::hint::black_box;
use std::ops::DerefMut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crate::process;
use crate::workload::Workload::{self, *};
use crate::workload::{self, CONTENDERS, FIB, FIB_RESULT, FIB_SPAWNS, LEAVES, MIXED_CONTENDERS, SKYNET_SPAWNS, time};
use crate::workload::{BURST, BURSTS, SERIAL_PHASE};

/// A side's threads.
pub trait Threads: 'static {
    type Handle;
    fn spawn(f: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle;
    /// Spawns on a given worker, where the side can.
    fn spawn_on(_worker: usize, f: impl FnOnce() -> u64 + Send + 'static) -> Self::Handle {
        Self::spawn(f)
    }
    fn join(handle: Self::Handle) -> u64;
    fn yield_now();
    fn sleep(duration: Duration);
}

/// A side's mutex, around a counter, and its condition variable.
pub trait Locks: Default + Sync + 'static {
    type Guard<'a>: DerefMut<Target = u64>;
    fn lock(&self) -> Self::Guard<'_>;
    fn wait<'a>(&'a self, guard: Self::Guard<'a>) -> Self::Guard<'a>;
    fn notify_one(&self);
    fn notify_all(&self);
}

pub fn measure<T: Threads, L: Locks>(workload: Workload) -> f64 {
    match workload {
        Yield => time(2, |rounds| {
            let yielder = move || (0..rounds).map(|_| T::yield_now()).count() as u64;
            assert_eq!(join_all::<T>([T::spawn(yielder), T::spawn(yielder)]), 2 * rounds);
        }),
        SpawnJoin => time(1, |rounds| (0..rounds).for_each(|n| assert_eq!(T::join(T::spawn(move || n)), n))),
        Uncontended => counting::<L>(1, |locks, rounds| _ = add::<L>(black_box(locks), rounds, || ())),
        Contended => counting::<L>(CONTENDERS, |locks, rounds| contend::<T, L>(locks, CONTENDERS, rounds, || ())),
        HolderYields => {
            counting::<L>(CONTENDERS, |locks, rounds| contend::<T, L>(locks, CONTENDERS, rounds, T::yield_now))
        }
        Mixed => counting::<L>(2 * MIXED_CONTENDERS, |locks, rounds| {
            let thread = std::thread::spawn(move || add::<L>(locks, MIXED_CONTENDERS * rounds, || ()));
            contend::<T, L>(locks, MIXED_CONTENDERS, rounds, || ());
            thread.join().expect("the thread counts");
        }),
        RoundTrip { workers } => {
            let player =
                |locks, seat, rounds| T::spawn_on(seat % workers, move || take_turns::<L>(locks, seat, rounds));
            2.0 * counting::<L>(2, |locks, rounds| _ = join_all::<T>([0, 1].map(|seat| player(locks, seat, rounds))))
        }
        RoundTripWithThread => {
            2.0 * counting::<L>(2, |locks, rounds| {
                let thread = std::thread::spawn(move || take_turns::<L>(locks, 1, rounds));
                take_turns::<L>(locks, 0, rounds);
                thread.join().expect("the thread plays");
            })
        }
        ForkJoin { .. } => time(FIB_SPAWNS, |rounds| (0..rounds).for_each(|_| assert_eq!(fib::<T>(FIB), FIB_RESULT))),
        Skynet => time(SKYNET_SPAWNS, |rounds| {
            (0..rounds).for_each(|_| assert_eq!(skynet::<T>(0, LEAVES), LEAVES * (LEAVES - 1) / 2));
        }),
        Barged(percentile) => workload::percentile(waits_behind_barger::<T, L>(), percentile),
        ParkedCost(count) => workload::time_once(count, || park::<T, L, _>(count, || ())),
        ParkedBytes(count) => {
            let before = process::resident_bytes();
            (park::<T, L, _>(count, process::resident_bytes) - before) as f64 / count as f64
        }
        Burst { .. } => {
            let burst = |_| {
                workload::work(SERIAL_PHASE);
                let start = Instant::now();
                let handles = Vec::from_iter((0..BURST).map(|_| T::spawn(|| (workload::work_briefly(), 1).1)));
                assert_eq!(join_all::<T>(handles), BURST);
                start.elapsed()
            };
            workload::percentile((0..BURSTS).map(burst).collect(), 50)
        }
        IdleCpu => {
            assert_eq!(fib::<T>(FIB), FIB_RESULT);
            process::idle_percent(T::sleep)
        }
    }
}

/// On cache lines of its own, so that no side gains or loses by where the allocator puts it.
fn leak<V: Default>() -> &'static V {
    #[derive(Default)]
    #[repr(align(128))]
    struct Aligned<V>(V);
    &Box::leak(Box::<Aligned<V>>::default()).0
}

fn join_all<T: Threads>(handles: impl IntoIterator<Item = T::Handle>) -> u64 {
    handles.into_iter().map(T::join).sum()
}

/// Times `run`, which must add `operations` to the counter in each round.
fn counting<L: Locks>(operations: u64, run: impl Fn(&'static L, u64)) -> f64 {
    time(operations, |rounds| {
        let locks = leak::<L>();
        run(locks, rounds);
        assert_eq!(*locks.lock(), operations * rounds);
    })
}

fn add<L: Locks>(locks: &L, rounds: u64, while_holding: impl Fn()) -> u64 {
    for _ in 0..rounds {
        let mut counter = locks.lock();
        *counter += 1;
        while_holding();
    }
    rounds
}

fn contend<T: Threads, L: Locks>(
    locks: &'static L,
    threads: u64,
    rounds: u64,
    holding: impl Fn() + Copy + Send + 'static,
) {
    join_all::<T>(Vec::from_iter((0..threads).map(|_| T::spawn(move || add(locks, rounds, holding)))));
}

fn take_turns<L: Locks>(locks: &L, seat: usize, rounds: u64) -> u64 {
    for _ in 0..rounds {
        let mut turn = locks.lock();
        while *turn % 2 != seat as u64 {
            turn = locks.wait(turn);
        }
        *turn += 1;
        locks.notify_one();
    }
    rounds
}

fn fib<T: Threads>(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let branch = T::spawn(move || fib::<T>(n - 1));
    fib::<T>(n - 2) + T::join(branch)
}

fn skynet<T: Threads>(first: u64, leaves: u64) -> u64 {
    if leaves == 1 {
        return first;
    }
    let child = |index| T::spawn(move || skynet::<T>(first + index as u64 * (leaves / 10), leaves / 10));
    join_all::<T>(std::array::from_fn::<_, 10, _>(child))
}

/// An OS thread relocks the moment that it has unlocked, while a thread of the side's tries to get in.
fn waits_behind_barger<T: Threads, L: Locks>() -> Vec<Duration> {
    let (locks, stop) = (leak::<L>(), leak::<AtomicBool>());
    let barger = std::thread::spawn(move || {
        while !stop.load(Relaxed) {
            add(locks, 1, workload::work_briefly);
        }
    });
    let wait = |_| {
        T::sleep(Duration::from_micros(100));
        let start = Instant::now();
        drop(locks.lock());
        start.elapsed()
    };
    let waits = (0..200).map(wait).collect();
    stop.store(true, Relaxed);
    barger.join().expect("the barger counts");
    waits
}

/// Calls `look` while `count` threads are parked.
fn park<T: Threads, L: Locks, R>(count: u64, look: impl FnOnce() -> R) -> R {
    let (locks, arrived) = (leak::<L>(), leak::<AtomicU64>());
    let wait = move || {
        let mut open = locks.lock();
        arrived.fetch_add(1, Relaxed);
        while *open == 0 {
            open = locks.wait(open);
        }
        *open
    };
    let handles = Vec::from_iter((0..count).map(|_| T::spawn(wait)));
    while arrived.load(Relaxed) < count {
        T::yield_now();
    }
    let seen = look();
    *locks.lock() = 1;
    locks.notify_all();
    assert_eq!(join_all::<T>(handles), count);
    seen
}
