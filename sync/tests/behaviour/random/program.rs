//! Random programs that cannot deadlock: locks nest in one order, and every untimed wait has somebody to end it.

use std::time::Duration;

use crate::cast::Kind;

pub const PERMITS: usize = 3;
pub const CAPACITIES: [Option<usize>; 3] = [Some(0), Some(2), None];

/// How long an operation waits.
#[derive(Clone, Copy, Debug)]
pub enum Patience {
    Forever,
    /// The `try_` form.
    None,
    /// A deadline. A task polls some times, and then drops its future.
    Brief(Duration),
    /// The same, but a ULT stalls its worker meanwhile, and a task keeps its future and never polls it again.
    Rude(Duration),
}

#[derive(Clone, Copy, Debug)]
pub enum Lock {
    Mutex(usize),
    Read,
    Write,
    Permits(usize),
}

/// How a parent learns that its child is done.
#[derive(Clone, Copy, Debug)]
pub enum Meeting {
    Event,
    Barrier,
    Condvar,
    Channel,
    /// The child's `JoinHandle`, which makes it a ULT.
    Join,
}

#[derive(Clone, Debug)]
pub enum Op {
    Hold(Lock, Patience, Vec<Op>),
    Reenter(usize),
    Send(usize, Patience),
    Receive(usize, Patience),
    /// The parent tries to meet the child with that patience, and then waits for good.
    Spawn(Kind, Vec<Op>, Meeting, Patience),
    Yield,
    Panic,
}

/// A linear congruential generator, with Knuth's constants.
pub struct Random(pub u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn program(&mut self, generations: usize) -> Vec<Op> {
        (0..4 + self.below(12)).map(|_| self.op(0, generations)).collect()
    }

    fn patience(&mut self, may_wait_for_ever: bool) -> Patience {
        let time = Duration::from_micros(self.below(150) as u64);
        let choices =
            [Patience::None, Patience::Brief(time), Patience::Rude(time), Patience::Forever, Patience::Forever];
        self.one_of(&choices[..if may_wait_for_ever { 5 } else { 3 }])
    }

    /// An operation that takes only locks of `rank` and above. Under a lock it spawns nothing.
    fn op(&mut self, rank: usize, generations: usize) -> Op {
        match self.below(40) {
            0..18 if rank < 4 => {
                let rank = rank + self.below(4 - rank);
                let rwlock = self.one_of(&[Lock::Read, Lock::Write]);
                let lock = [Lock::Mutex(0), rwlock, Lock::Permits(1 + self.below(PERMITS)), Lock::Mutex(1)][rank];
                Op::Hold(lock, self.patience(true), (0..self.below(3)).map(|_| self.op(rank + 1, 0)).collect())
            }
            18..24 => Op::Send(self.below(CAPACITIES.len()), self.patience(true)),
            24..27 => Op::Receive(self.below(CAPACITIES.len()), self.patience(false)),
            27..30 if generations > 0 => {
                let meetings = [Meeting::Event, Meeting::Barrier, Meeting::Condvar, Meeting::Channel, Meeting::Join];
                let child = self.program(generations - 1);
                Op::Spawn(self.one_of(&Kind::ALL), child, self.one_of(&meetings), self.patience(true))
            }
            30..32 => Op::Reenter(1 + self.below(3)),
            32 => Op::Panic,
            _ => Op::Yield,
        }
    }
}
