//! Who should drive MPI's progress: the waiters, a polling ULT or an OS thread.
//!
//! All three run on the one engine, so that only the choice of poller differs. A polling ULT is a waiter that came
//! first and never leaves. The OS thread is the one that serves async tasks, here with ULTs blocked on their futures.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use roving_mpi::{Comm, Rank, Tag, engine, reason};

use crate::workloads::{Calls, Stopwatch, payload, round_trip};

/// Calls whose waits are left to the service thread.
struct Served<'c>(&'c Comm);

impl Calls for Served<'_> {
    fn send(&self, word: u64, to: Rank, tag: Tag) {
        roving::block_on(self.0.isend(word, to, tag).unwrap().into_future()).unwrap();
    }

    fn recv(&self, from: Rank, tag: Tag) -> u64 {
        roving::block_on(self.0.irecv(0, from, tag).unwrap().into_future()).unwrap().0
    }
}

pub fn measure(world: &Comm, measure: &str, design: &str) -> f64 {
    let poll_for_ever = |stop: &AtomicBool| {
        // SAFETY: the condition is `Send`, and MPI outlives it.
        unsafe {
            engine::wait_until(&reason!("polling"), || {
                engine::drive_progress();
                stop.load(Relaxed).then_some(())
            });
        }
    };
    match design {
        "waiters" => run(world, world, measure),
        "ult" => beside(poll_for_ever, || run(world, world, measure)),
        "thread" => run(world, &Served(world), measure),
        _ => panic!("there is no design {design:?}"),
    }
}

/// Runs `main` once a ULT has started `other`, which ends when its flag is set.
fn beside<T>(other: impl FnOnce(&AtomicBool) + Send, main: impl FnOnce() -> T) -> T {
    let stop = AtomicBool::new(false);
    roving::scope(|scope| {
        scope.spawn(|| other(&stop));
        roving::yield_now();
        let result = main();
        stop.store(true, Relaxed);
        result
    })
}

fn run(world: &Comm, calls: &impl Calls, measure: &str) -> f64 {
    let compute_in_slices = |stop: &AtomicBool| {
        while !stop.load(Relaxed) {
            compute(Duration::from_micros(100));
            roving::yield_now();
        }
    };
    world.barrier().unwrap();
    match measure {
        "latency" => ping_pong(world, calls, 1, 2000),
        "rate" => ping_pong(world, calls, 256, 40),
        "beside" => beside(compute_in_slices, || ping_pong(world, calls, 1, 200)),
        "cpu" => cpu_while_waiting(world, calls),
        "overlap" => overlap(world, calls),
        _ => panic!("there is no measure {measure:?}"),
    }
}

/// Keeps the worker for so long, without yielding.
fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// With one rank, both ends of each pair are its ULTs.
fn ping_pong(world: &Comm, calls: &impl Calls, pairs: usize, rounds: usize) -> f64 {
    let stopwatch = &Stopwatch::new(pairs, rounds);
    roving::scope(|scope| {
        for pair in 0..pairs {
            if world.size() > 1 {
                scope.spawn(move || stopwatch.run(|round| round_trip(calls, world.rank(), pair, round)));
                continue;
            }
            let (out, back) = (2 * pair as Tag, 2 * pair as Tag + 1);
            scope.spawn(move || (0..=rounds).for_each(|_| calls.send(calls.recv(0, out) + 1, 0, back)));
            scope.spawn(move || {
                stopwatch.run(|round| {
                    calls.send(payload(pair, round), 0, out);
                    assert_eq!(calls.recv(0, back), payload(pair, round) + 1);
                });
            });
        }
    });
    stopwatch.micros_per_message()
}

fn cpu_while_waiting(world: &Comm, calls: &impl Calls) -> f64 {
    let cpu_seconds = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes the one `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
        time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
    };
    let (start, used) = (Instant::now(), cpu_seconds());
    if world.rank() == 0 {
        assert_eq!(calls.recv(1, 0), 1);
    } else {
        std::thread::sleep(Duration::from_millis(400));
        calls.send(1, 0, 0);
    }
    100.0 * (cpu_seconds() - used) / start.elapsed().as_secs_f64()
}

/// One ULT receives a large message while another computes. Gives the wait that is left, against that with no
/// computing. The sender sleeps when it can, so a rank that is not bound has a core to spare.
fn overlap(world: &Comm, calls: &impl Calls) -> f64 {
    const WORDS: usize = 4 << 20;

    let mut data = vec![world.rank() as u64; WORDS];
    let mut transfer = |computing: Duration| {
        if world.rank() == 1 {
            calls.recv(0, 0);
            // Until the receiver has begun to compute.
            std::thread::sleep(Duration::from_millis(2));
            world.send(&data, 0, 1).unwrap();
            calls.send(0, 0, 2);
            return Duration::ZERO;
        }
        let receive = world.irecv(std::mem::take(&mut data), 1, 1).unwrap();
        let left = roving::scope(|scope| {
            let waiter = scope.spawn(|| calls.recv(1, 2));
            roving::yield_now();
            calls.send(0, 1, 0);
            compute(computing);
            let start = Instant::now();
            waiter.join().unwrap();
            start.elapsed()
        });
        data = receive.wait().unwrap().0;
        assert_eq!(std::mem::take(&mut data[WORDS - 1]), 1);
        left
    };
    let [_, alone, left] = [2, 2, 60].map(|millis| transfer(Duration::from_millis(millis)));
    100.0 * left.as_secs_f64() / alone.as_secs_f64()
}
