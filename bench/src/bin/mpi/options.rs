//! The `KEY=VALUE` options of a sample. They mean what they do in bench/c/mpi/main.c.

use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Forward,
    Reverse,
    Random,
}

#[derive(Clone, Copy)]
pub enum Receive {
    Recv,
    Irecv,
    Probe,
    RecvVec,
    Async,
}

pub struct Options {
    pub waiters: usize,
    pub order: Order,
    /// The length of a message, in 64-bit words.
    pub words: usize,
    pub any_source: bool,
    pub receive: Receive,
    pub comms: usize,
    pub workers: usize,
    pub unwanted: usize,
    pub blocked: usize,
    /// With `None`, as many as fit in `time`.
    pub rounds: Option<usize>,
    pub time: Duration,
    pub late: Duration,
    pub gap: Duration,
    pub cells: usize,
    pub work: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            waiters: 1,
            order: Order::Random,
            words: 1,
            any_source: false,
            receive: Receive::Recv,
            comms: 1,
            workers: 1,
            unwanted: 0,
            blocked: 0,
            rounds: None,
            time: Duration::from_millis(150),
            late: Duration::ZERO,
            gap: Duration::ZERO,
            cells: 16_384,
            work: 10_000,
        }
    }
}

impl Options {
    pub fn parse(arguments: &[&str]) -> Self {
        let mut options = Self::default();
        for argument in arguments {
            assert!(
                options.set(argument).is_some(),
                "there is no option {argument:?}: see bench/src/bin/mpi/options.rs"
            );
        }
        options
    }

    fn set(&mut self, argument: &str) -> Option<()> {
        let (key, value) = argument.split_once('=')?;
        let at_least = |least| value.parse::<usize>().ok().filter(|&number| number >= least);
        match (key, value) {
            ("waiters", _) => self.waiters = at_least(1)?,
            ("order", "forward") => self.order = Order::Forward,
            ("order", "reverse") => self.order = Order::Reverse,
            ("order", "random") => self.order = Order::Random,
            ("size", _) => self.words = at_least(1)?.div_ceil(8),
            ("source", "peer" | "any") => self.any_source = value == "any",
            ("receive", "recv") => self.receive = Receive::Recv,
            ("receive", "irecv") => self.receive = Receive::Irecv,
            ("receive", "probe") => self.receive = Receive::Probe,
            // `recv_vec` is Rust's matched probe.
            ("receive", "recv_vec" | "mprobe") => self.receive = Receive::RecvVec,
            ("receive", "async") => self.receive = Receive::Async,
            ("comms", _) => self.comms = at_least(1)?,
            ("workers", _) => self.workers = at_least(1)?,
            ("unwanted", _) => self.unwanted = at_least(0)?,
            ("blocked", _) => self.blocked = at_least(0)?,
            ("rounds", _) => self.rounds = Some(at_least(0)?).filter(|&rounds| rounds > 0),
            ("time", _) => self.time = Duration::from_millis(at_least(1)? as u64),
            ("late", _) => self.late = Duration::from_millis(at_least(0)? as u64),
            ("gap", _) => self.gap = Duration::from_micros(at_least(0)? as u64),
            ("cells", _) => self.cells = at_least(256).filter(|cells| cells % 2 == 0)?,
            ("work", _) => self.work = at_least(1)?,
            _ => return None,
        }
        Some(())
    }
}
