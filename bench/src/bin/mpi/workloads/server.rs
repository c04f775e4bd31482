//! The workloads in which one rank has all the waiters, and the other picks the order of their messages.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use roving_mpi::Tag;

use crate::options::Order;
use crate::sample::{Message, Sample, micros, payload, value_of};

/// A waiter that is sent this value ends.
const STOP: u64 = 0;

/// The waiters, in the order in which they began to wait.
struct Line {
    waiters: Vec<usize>,
    order: Order,
    random: u64,
}

impl Line {
    fn new(sample: &Sample) -> Self {
        Self { waiters: Vec::from_iter(0..sample.options.waiters), order: sample.options.order, random: 1 }
    }

    fn random_below(&mut self, bound: usize) -> usize {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (((self.random >> 32) * bound as u64) >> 32) as usize
    }

    fn pick(&mut self, round: usize) -> usize {
        let count = self.waiters.len();
        match self.order {
            Order::Random => self.random_below(count),
            // Backwards, each sweep starts from the waiter that was served last.
            Order::Reverse if (round / count).is_multiple_of(2) => count - 1 - round % count,
            _ => round % count,
        }
    }

    /// Gives the order of a message to each, which is also the order in which they will wait again.
    fn reorder(&mut self) -> &[usize] {
        match self.order {
            Order::Forward => {}
            Order::Reverse => self.waiters.reverse(),
            Order::Random => {
                for place in 0..self.waiters.len() {
                    let other = place + self.random_below(self.waiters.len() - place);
                    self.waiters.swap(place, other);
                }
            }
        }
        &self.waiters
    }
}

/// Rank 1 answers the messages for which `answers` holds. Rank 0 alone decides when to stop, so the waiters are set up
/// only once.
fn micros_per_call(
    sample: &Sample,
    answers: impl Fn() -> bool + Sync,
    call: impl Fn(&mut Line, &mut Message, usize),
) -> f64 {
    let options = &sample.options;
    if sample.rank == 1 {
        let serve = |waiter| {
            let mut message = sample.message();
            while let value @ 1.. = sample.receive(&mut message, waiter) {
                assert_eq!(value >> 32, waiter as u64);
                if answers() {
                    sample.send(&mut message, value + 1, options.waiters);
                }
            }
        };
        sample.with_ults(options.waiters, serve, || sample.world.barrier().unwrap());
        return 0.0;
    }
    let (mut line, mut message) = (Line::new(sample), sample.message());
    sample.world.barrier().unwrap();
    call(&mut line, &mut message, 0);
    let (began, mut rounds) = (Instant::now(), 0);
    let took = loop {
        // The clock is read seldom, since it costs a good part of a round trip.
        for _ in 0..options.rounds.unwrap_or(1 + rounds / 8) {
            rounds += 1;
            call(&mut line, &mut message, rounds);
        }
        let took = began.elapsed();
        if options.rounds.is_some() || took >= options.time {
            break took;
        }
    };
    for waiter in line.waiters {
        sample.send(&mut message, STOP, waiter);
    }
    micros(took) / rounds as f64
}

/// One request at a time, to one of the waiters.
pub fn server(sample: &Sample) -> f64 {
    let request = |line: &mut Line, message: &mut Message, round| {
        let waiter = line.pick(round);
        sample.send(message, payload(waiter, round), waiter);
        assert_eq!(sample.receive(message, sample.options.waiters), payload(waiter, round) + 1);
    };
    micros_per_call(sample, || true, request)
}

/// A message to each waiter, and then one answer.
pub fn burst(sample: &Sample) -> f64 {
    let (waiters, received) = (sample.options.waiters, AtomicUsize::new(0));
    let is_last = || (received.fetch_add(1, Relaxed) + 1).is_multiple_of(waiters);
    let send_burst = |line: &mut Line, message: &mut Message, round| {
        for &waiter in line.reorder() {
            sample.send(message, payload(waiter, round), waiter);
        }
        assert_eq!(sample.receive(message, waiters) as u32, payload(0, round) as u32 + 1);
    };
    micros_per_call(sample, is_last, send_burst) / waiters as f64
}

/// The sends are synchronous, so that no two receives complete together.
pub fn wait_all(sample: &Sample) -> f64 {
    let waiters = sample.options.waiters;
    let one_round = |round| {
        if sample.rank == 1 {
            let (mut line, mut message) = (Line::new(sample), sample.message());
            let order = line.reorder();
            sample.start_clock();
            for &waiter in order {
                sample.comm(waiter).ssend(message.fill(payload(waiter, round)), 0, waiter as Tag).unwrap();
            }
            return Duration::ZERO;
        }
        let post = |waiter| sample.comm(waiter).irecv(vec![0; sample.options.words], sample.source, waiter as Tag);
        let requests = Vec::from_iter((0..waiters).map(|waiter| post(waiter).unwrap()));
        let began = sample.start_clock();
        let received = roving_mpi::wait_all(requests).unwrap();
        let took = began.elapsed();
        assert!(
            received.iter().map(|(words, _)| value_of(words)).eq((0..waiters).map(|waiter| payload(waiter, round)))
        );
        took
    };
    sample.micros_per_round(|rounds| (0..rounds).map(one_round).sum()) / waiters as f64
}
