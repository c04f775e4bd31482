//! Random programs that cannot deadlock: locks nest in one order, and every untimed wait has somebody to end it.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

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

/// A program whose children may have children of their own, to that many generations.
pub fn program(generations: usize) -> BoxedStrategy<Vec<Op>> {
    vec(op(0, generations), 4..16).boxed()
}

fn patience(may_wait_for_ever: bool) -> impl Strategy<Value = Patience> {
    (0..150_u64, 0..if may_wait_for_ever { 5 } else { 3 }).prop_map(|(micros, choice)| match choice {
        0 => Patience::None,
        1 => Patience::Brief(Duration::from_micros(micros)),
        2 => Patience::Rude(Duration::from_micros(micros)),
        _ => Patience::Forever,
    })
}

/// Holds one of the four locks, which are numbered in the order of locking. Under a lock nothing is spawned.
fn hold(rank: usize) -> impl Strategy<Value = Op> {
    let lock = match rank {
        0 => Just(Lock::Mutex(0)).boxed(),
        1 => select(&[Lock::Read, Lock::Write]).boxed(),
        2 => (1..=PERMITS).prop_map(Lock::Permits).boxed(),
        _ => Just(Lock::Mutex(1)).boxed(),
    };
    (lock, patience(true), vec(op(rank + 1, 0), 0..3)).prop_map(|(lock, patience, ops)| Op::Hold(lock, patience, ops))
}

fn spawn(generations: usize) -> impl Strategy<Value = Op> {
    let meeting = select(&[Meeting::Event, Meeting::Barrier, Meeting::Condvar, Meeting::Channel, Meeting::Join]);
    (select(&Kind::ALL), program(generations), meeting, patience(true))
        .prop_map(|(kind, child, meeting, patience)| Op::Spawn(kind, child, meeting, patience))
}

/// An operation that takes only locks of `rank` and above.
fn op(rank: usize, generations: usize) -> BoxedStrategy<Op> {
    prop_oneof![
        7 => Just(Op::Yield),
        18 => if rank < 4 { (rank..4).prop_flat_map(hold).boxed() } else { Just(Op::Yield).boxed() },
        6 => (0..CAPACITIES.len(), patience(true)).prop_map(|(channel, patience)| Op::Send(channel, patience)),
        3 => (0..CAPACITIES.len(), patience(false)).prop_map(|(channel, patience)| Op::Receive(channel, patience)),
        3 => generations.checked_sub(1).map_or(Just(Op::Yield).boxed(), |left| spawn(left).boxed()),
        2 => (1..=3_usize).prop_map(Op::Reenter),
        1 => Just(Op::Panic),
    ]
    .boxed()
}
