//! The workloads, on ULTs.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use roving::sync::Barrier;
use roving_mpi::{Comm, Rank, Tag};

use crate::plate::{Grid, Place};
use crate::solver;

const BLOCKED: Tag = 4095;

/// How many timed round trips each of so many pairs makes. One more, before them, is not timed.
pub fn rounds(pairs: usize) -> usize {
    (300_000 / pairs).max(4)
}

pub fn micros_per_message(time: Duration, round_trips: usize) -> f64 {
    time.as_secs_f64() * 1e6 / (2 * round_trips) as f64
}

/// What is sent out in one round trip. The answer is one more.
pub fn payload(pair: usize, round: usize) -> u64 {
    (pair as u64) << 32 | (2 * round) as u64
}

/// Blocking sends and receives of one word.
pub trait Calls: Sync {
    fn send(&self, word: u64, to: Rank, tag: Tag);
    fn recv(&self, from: Rank, tag: Tag) -> u64;
}

impl Calls for Comm {
    fn send(&self, word: u64, to: Rank, tag: Tag) {
        Comm::send(self, &word, to, tag).unwrap();
    }

    fn recv(&self, from: Rank, tag: Tag) -> u64 {
        let mut word = 0;
        Comm::recv(self, &mut word, from, tag).unwrap();
        word
    }
}

/// One end of a pair, which uses its number as its tag.
pub fn round_trip(calls: &impl Calls, rank: Rank, pair: usize, round: usize) {
    let (word, tag) = (payload(pair, round), pair as Tag);
    if rank == 0 {
        calls.send(word, 1, tag);
        assert_eq!(calls.recv(1, tag), word + 1);
    } else {
        assert_eq!(calls.recv(0, tag), word);
        calls.send(word + 1, 0, tag);
    }
}

/// Times the round trips of many threads, from when each has made one until the last is done.
pub struct Stopwatch {
    pairs: usize,
    rounds: usize,
    warm: Barrier,
    done: AtomicUsize,
    start: OnceLock<Instant>,
    time: OnceLock<Duration>,
}

impl Stopwatch {
    pub fn new(pairs: usize, rounds: usize) -> Self {
        let warm = Barrier::new(pairs);
        Self { pairs, rounds, warm, done: 0.into(), start: OnceLock::new(), time: OnceLock::new() }
    }

    /// Makes one thread's round trips.
    pub fn run(&self, mut round_trip: impl FnMut(usize)) {
        round_trip(0);
        self.warm.wait();
        let start = self.start.get_or_init(Instant::now);
        (1..=self.rounds).for_each(round_trip);
        if self.done.fetch_add(1, Relaxed) + 1 == self.pairs {
            self.time.get_or_init(|| start.elapsed());
        }
    }

    pub fn micros_per_message(&self) -> f64 {
        micros_per_message(*self.time.get().expect("every round trip was made"), self.pairs * self.rounds)
    }
}

/// ULT `i` plays ping-pong with ULT `i` of the other rank.
pub fn ping_pong(world: &Comm, pairs: usize) -> f64 {
    let stopwatch = &Stopwatch::new(pairs, rounds(pairs));
    world.barrier().unwrap();
    roving::scope(|scope| {
        for pair in 0..pairs {
            scope.spawn(move || stopwatch.run(|round| round_trip(world, world.rank(), pair, round)));
        }
    });
    stopwatch.micros_per_message()
}

/// Runs `active` while ULTs are blocked in receives on another communicator. Each answers a word but zero, which
/// ends it.
fn with_blocked<T>(world: &Comm, active: impl FnOnce(&Comm) -> T) -> T {
    let (other, peer) = (&world.duplicate().unwrap(), 1 - world.rank());
    let started = &AtomicUsize::new(0);
    roving::scope(|scope| {
        for tag in 0..BLOCKED {
            scope.spawn(move || {
                started.fetch_add(1, Relaxed);
                while let word @ 1.. = Calls::recv(other, peer, tag) {
                    Calls::send(world, word, peer, BLOCKED);
                }
            });
        }
        while started.load(Relaxed) < BLOCKED as usize {
            roving::yield_now();
        }
        let result = active(other);
        world.barrier().unwrap();
        (0..BLOCKED).for_each(|tag| Calls::send(other, 0, peer, tag));
        result
    })
}

pub fn beside_blocked(world: &Comm) -> f64 {
    with_blocked(world, |_| ping_pong(world, 1))
}

/// While a pair plays without pause, how long a blocked ULT takes to answer a message.
pub fn fairness(world: &Comm, percentile: usize) -> f64 {
    const SAMPLES: usize = 300;

    with_blocked(world, |other| {
        if world.rank() == 1 {
            while let word @ 1.. = Calls::recv(world, 0, 0) {
                Calls::send(world, word, 0, 0);
            }
            return 0.0;
        }
        let mut times = Vec::from_iter((1..=SAMPLES as u64).map(|sample| {
            let (mut answer, start) = (world.irecv(0_u64, 1, BLOCKED).unwrap(), Instant::now());
            Calls::send(other, sample, 1, (sample * 2_654_435_761 % BLOCKED as u64) as Tag);
            while !answer.test().unwrap() {
                Calls::send(world, sample, 1, 0);
                assert_eq!(Calls::recv(world, 1, 0), sample);
            }
            assert_eq!(answer.wait().unwrap().0, sample);
            start.elapsed()
        }));
        Calls::send(world, 0, 1, 0);
        times.sort();
        times[SAMPLES * percentile / 100].as_secs_f64() * 1e6
    })
}

/// A message that takes far longer than a poller stays awake, from rank 0 to rank 1.
pub fn large(world: &Comm, transfer: impl Fn(&Comm, &mut [u8])) -> f64 {
    const MESSAGES: u8 = 2;

    let mut data = vec![u8::MAX; 256 << 20];
    world.barrier().unwrap();
    let start = Instant::now();
    for number in 0..MESSAGES {
        data[(256 << 20) - 1] = if world.rank() == 0 { number } else { u8::MAX };
        transfer(world, &mut data);
        assert_eq!(data.last(), Some(&number));
    }
    world.barrier().unwrap();
    start.elapsed().as_secs_f64() * 1e3 / f64::from(MESSAGES)
}

/// The demo's solver, or another for the same tiles.
pub fn heat(world: &Comm, solve: impl Fn(&Comm, &mut [(Place, Grid)], usize)) -> f64 {
    const WARM_UP: usize = 2;
    const STEPS: usize = 30;

    let mut tiles = solver::tiles(world);
    solve(world, &mut tiles, WARM_UP);
    world.barrier().unwrap();
    let start = Instant::now();
    solve(world, &mut tiles, STEPS);
    world.barrier().unwrap();
    let time = start.elapsed();
    let serial = Grid::solve_serially(WARM_UP + STEPS);
    assert!(tiles.iter().all(|(place, tile)| serial.holds(tile, *place)));
    time.as_secs_f64() * 1e3 / STEPS as f64
}
