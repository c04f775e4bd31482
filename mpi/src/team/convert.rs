//! Gives a team a communicator, in a way that cannot deadlock with another team that does the same.
//!
//! MPI may hang when overlapping groups make communicators or windows at once, or in different orders. So each process
//! has one turn, and a team makes such calls only while it holds the turn of every member. It asks for turns only once
//! all members have arrived, so a turn is never held up by the program. If any is taken, all are given back and taken
//! again in the order of the world's ranks, which rules out a cycle.

use mpi::Tag;
use roving_sync::Mutex;

use super::exchange::Exchange;
use super::{ROOTS, Team};
use crate::reason::Reason;
use crate::{Comm, Result, SystemOperation, gate, reason};

static TURN: Mutex<()> = Mutex::new(());

/// The turns keep calls apart, so one tag serves them all.
const GROUP_TAG: Tag = 1;

impl Team {
    /// A new communicator with the team's members, in their order. It is collective.
    ///
    /// From then on the team's own collectives are MPI's tuned ones, on another communicator that the team keeps.
    /// Different teams may be converted side by side, in any order.
    pub fn to_comm(&self) -> Result<Comm> {
        let call = reason!("Team::to_comm");
        gate::check_may_wait(&call)?;
        self.with_turns(&call, || self.convert()?.duplicate())
    }

    /// The team's own communicator. It is collective, and needs [`with_turns`](Self::with_turns).
    pub(crate) fn convert(&self) -> Result<&Comm> {
        if let Some(comm) = self.0.comm.get() {
            return Ok(comm);
        }
        let world = ROOTS.get().and_then(|(world, _)| world.0.comm.get()).expect("every team descends from the world");
        let comm = world.subset(&self.map().world_ranks().collect::<Vec<_>>(), GROUP_TAG)?;
        Ok(self.0.comm.get_or_init(|| comm))
    }

    /// Runs `calls` once every member is about to, and while none of them runs any other such. It is collective.
    pub(crate) fn with_turns<R>(&self, call: &Reason, calls: impl FnOnce() -> Result<R>) -> Result<R> {
        self.check_collectives(call)?;
        Exchange::run(self, call, Exchange::barrier)?;
        let mut turn = TURN.try_lock();
        let mut all_have_one = [u8::from(turn.is_some())];
        Exchange::run(self, call, |exchange| exchange.all_reduce(&mut all_have_one, SystemOperation::min()))?;
        if all_have_one == [0] {
            drop(turn);
            turn = Some(Exchange::run(self, call, |exchange| exchange.in_turn(|| TURN.lock()))?);
            Exchange::run(self, call, Exchange::barrier)?;
        }
        let result = calls();
        drop(turn);
        result
    }
}
