//! What the workloads share: their messages, their ULTs and their clocks.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, slice};

use roving::sync::Barrier;
use roving_mpi::{Any, Comm, Rank, Request, Select, Tag};

use crate::options::{Options, Receive};

/// What a waiter is sent in a round. It is never zero, and the answer is one more.
pub fn payload(waiter: usize, round: usize) -> u64 {
    (waiter as u64) << 32 | (2 * round as u64 + 2)
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// Keeps the worker for so long, without yielding.
pub fn spin(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// A message has its value at both ends, so that a short one shows.
pub fn value_of(words: &[u64]) -> u64 {
    assert_eq!(words.first(), words.last());
    words[0]
}

/// One message's room. A word stays on the stack, where a program would keep it.
pub enum Message {
    Word(u64),
    Words(Vec<u64>),
}

impl Message {
    pub fn words(&mut self) -> &mut [u64] {
        match self {
            Self::Word(word) => slice::from_mut(word),
            Self::Words(words) => words,
        }
    }

    pub fn fill(&mut self, value: u64) -> &[u64] {
        let words = self.words();
        words[0] = value;
        words[words.len() - 1] = value;
        words
    }
}

/// One rank's part in a sample. A waiter's number is its tag, and picks its communicator.
pub struct Sample {
    pub options: Options,
    pub world: Comm,
    pub rank: Rank,
    pub peer: Rank,
    pub source: Select,
    comms: Vec<Comm>,
}

impl Sample {
    pub fn new(world: Comm, options: Options) -> Self {
        let (rank, peer) = (world.rank(), (world.rank() + 1) % world.size());
        let source = if options.any_source { Any.into() } else { peer.into() };
        let comms = Vec::from_iter((0..options.comms).map(|_| world.duplicate().unwrap()));
        Self { options, world, rank, peer, source, comms }
    }

    /// Runs a workload beside the unwanted messages and the blocked ULTs that the options ask for.
    pub fn take(&self, workload: fn(&Self) -> f64) -> f64 {
        // The tag before this one is for answers.
        let unwanted_tag = self.options.waiters as Tag + 1;
        for index in 0..self.options.unwanted {
            self.comm(index).send(&0_u8, self.peer, unwanted_tag).unwrap();
        }
        let idle = self.world.duplicate().unwrap();
        let stay_blocked = |index| {
            let mut word = -1;
            idle.recv(&mut word, self.peer, index as Tag).unwrap();
            assert_eq!(word, index as Tag);
        };
        let figure = self.with_ults(self.options.blocked, stay_blocked, || {
            let figure = workload(self);
            self.world.barrier().unwrap();
            for tag in 0..self.options.blocked as Tag {
                idle.send(&tag, self.peer, tag).unwrap();
            }
            figure
        });
        for index in 0..self.options.unwanted {
            self.comm(index).recv(&mut 0_u8, self.peer, unwanted_tag).unwrap();
        }
        figure
    }

    pub fn comm(&self, waiter: usize) -> &Comm {
        match &self.comms[..] {
            [only] => only,
            comms => &comms[waiter % comms.len()],
        }
    }

    pub fn message(&self) -> Message {
        match self.options.words {
            1 => Message::Word(0),
            words => Message::Words(vec![u64::MAX; words]),
        }
    }

    pub fn send(&self, message: &mut Message, value: u64, waiter: usize) {
        self.comm(waiter).send(message.fill(value), self.peer, waiter as Tag).unwrap();
    }

    pub fn receive(&self, message: &mut Message, waiter: usize) -> u64 {
        let (comm, source, tag) = (self.comm(waiter), self.source, waiter as Tag);
        match (self.options.receive, &mut *message) {
            (Receive::Recv, message) => _ = comm.recv(message.words(), source, tag).unwrap(),
            (Receive::Probe, message) => {
                let found = comm.probe(source, tag).unwrap();
                comm.recv(message.words(), found.source(), found.tag()).unwrap();
            }
            (Receive::RecvVec, _) => return value_of(&comm.recv_vec(source, tag).unwrap().0),
            (_, Message::Word(word)) => *word = self.finish(comm.irecv(0, source, tag).unwrap()),
            (_, Message::Words(words)) => *words = self.finish(comm.irecv(mem::take(words), source, tag).unwrap()),
        }
        value_of(message.words())
    }

    fn finish<B: Send>(&self, request: Request<B>) -> B {
        match self.options.receive {
            Receive::Async => roving::block_on(request.into_future()).unwrap().0,
            _ => request.wait().unwrap().0,
        }
    }

    /// Runs `main` once each of `count` ULTs has started `body`, and then joins them.
    pub fn with_ults<T>(&self, count: usize, body: impl Fn(usize) + Sync, main: impl FnOnce() -> T) -> T {
        let (started, body) = (&AtomicUsize::new(0), &body);
        roving::scope(|scope| {
            for index in 0..count {
                let run = move || {
                    started.fetch_add(1, Relaxed);
                    body(index);
                };
                match self.options.workers {
                    1 => scope.spawn(run),
                    workers => scope.spawn_on(index % workers, run),
                };
            }
            while started.load(Relaxed) < count {
                roving::yield_now();
            }
            main()
        })
    }

    /// Waits for the peer, is as late as the options say, and gives the time.
    pub fn start_clock(&self) -> Instant {
        self.world.barrier().unwrap();
        if self.rank == 0 {
            std::thread::sleep(self.options.late);
        }
        Instant::now()
    }

    /// `run` sets up, makes so many rounds, and gives their time. Both ranks must know the count beforehand, so longer
    /// and longer runs find the count that fills the time.
    pub fn micros_per_round(&self, mut run: impl FnMut(usize) -> Duration) -> f64 {
        let (wanted, mut rounds) = (micros(self.options.time), self.options.rounds.unwrap_or(1));
        loop {
            let mut took = micros(run(rounds));
            self.world.broadcast(&mut took, 0).unwrap();
            if self.options.rounds.is_some() || took > wanted / 2.0 {
                return took / rounds as f64;
            }
            rounds = (rounds as f64 * (wanted / took).min(100.0)) as usize;
        }
    }

    /// Each waiter calls `body` for a round to warm up, and again for the timed rounds.
    pub fn micros_per_waiter_and_round(&self, body: impl Fn(usize, Range<usize>) + Sync) -> f64 {
        let waiters = self.options.waiters;
        let run = |rounds: usize| {
            let (barrier, done, ended) = (Barrier::new(waiters + 1), AtomicUsize::new(0), OnceLock::new());
            let run_waiter = |waiter| {
                body(waiter, 0..1);
                // Between these two, the primary ULT starts the clock.
                barrier.wait();
                barrier.wait();
                body(waiter, 1..1 + rounds);
                if done.fetch_add(1, Relaxed) + 1 == waiters {
                    ended.get_or_init(Instant::now);
                }
                // No ULT's exit is timed.
                barrier.wait();
            };
            let began = self.with_ults(waiters, run_waiter, || {
                barrier.wait();
                let began = self.start_clock();
                barrier.wait();
                barrier.wait();
                began
            });
            *ended.get().expect("every waiter has finished") - began
        };
        self.micros_per_round(run) / waiters as f64
    }
}
