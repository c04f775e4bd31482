//! Collectives for a team that has no communicator, and the reductions that an MPI gets wrong. Each takes about
//! log2(size) steps.
//!
//! In none of them does a member send to another twice, so the team's id and a count of its collectives address a
//! message.

use std::iter::successors;
use std::sync::atomic::Ordering::Relaxed;

use mpi::Rank;

use super::Team;
use crate::element::{Element, bytes, bytes_mut};
use crate::reason::Reason;
use crate::{Error, Result, SystemOperation, gate};

/// One collective, on one member.
pub(super) struct Exchange<'a> {
    team: &'a Team,
    call: &'a Reason,
    address: Vec<u8>,
    rank: usize,
    size: usize,
    /// Whether a message had the wrong length, here or on its way here. We still go on, or the others would hang.
    is_spoilt: bool,
}

impl<'a> Exchange<'a> {
    /// Runs the team's next collective.
    pub fn run<R>(team: &'a Team, call: &'a Reason, pattern: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        // A call that this thread may not make must not use up a number.
        drop(gate::enter(call)?);
        let address = [&*team.0.id, &team.0.exchanges.fetch_add(1, Relaxed).to_le_bytes()].concat();
        let (rank, size) = (team.rank() as usize, team.size() as usize);
        let mut exchange = Self { team, call, address, rank, size, is_spoilt: false };
        let result = pattern(&mut exchange)?;
        if exchange.is_spoilt {
            return Err(Error::invalid(call, "the members gave buffers of different sizes"));
        }
        Ok(result)
    }

    /// Dissemination: after step k, each member has heard from the 2^k before it.
    pub fn barrier(&mut self) -> Result<()> {
        self.distances().try_for_each(|distance| self.shift::<u8>(distance, &[], &mut []))
    }

    /// Down a binomial tree.
    pub fn broadcast<T: Element>(&mut self, buffer: &mut [T], root: usize) -> Result<()> {
        let place = (self.rank + self.size - root) % self.size;
        for distance in self.distances() {
            if place < distance && place + distance < self.size {
                self.send(self.rank + distance, buffer)?;
            } else if (distance..2 * distance).contains(&place) {
                self.receive(self.rank + self.size - distance, buffer)?;
            }
        }
        Ok(())
    }

    /// Up a binomial tree.
    pub fn reduce<T: Element>(&mut self, buffer: &mut [T], operation: SystemOperation, root: usize) -> Result<()> {
        let place = (self.rank + self.size - root) % self.size;
        let (mut partial, mut theirs) = (buffer.to_vec(), buffer.to_vec());
        for distance in self.distances() {
            if place & distance != 0 {
                return self.send(self.rank + self.size - distance, &partial);
            }
            if place + distance < self.size {
                self.receive(self.rank + distance, &mut theirs)?;
                T::combine(operation, &theirs, &mut partial);
            }
        }
        buffer.copy_from_slice(&partial);
        Ok(())
    }

    /// Recursive doubling among a power of two of the members, each of which may stand in for one of the rest.
    pub fn all_reduce<T: Element>(&mut self, buffer: &mut [T], operation: SystemOperation) -> Result<()> {
        let core = 1 << self.size.ilog2();
        if self.rank >= core {
            self.send(self.rank - core, buffer)?;
            return self.receive(self.rank - core, buffer);
        }
        let (extra, mut theirs) = (Some(self.rank + core).filter(|&extra| extra < self.size), buffer.to_vec());
        if let Some(extra) = extra {
            self.receive(extra, &mut theirs)?;
            T::combine(operation, &theirs, buffer);
        }
        for distance in self.distances().take_while(|&distance| distance < core) {
            let partner = self.rank ^ distance;
            self.step(Some((partner, buffer)), Some((partner, &mut theirs)))?;
            // Both take the operands in one order, so that they get the same bits, even from a NaN.
            if partner > self.rank {
                buffer.swap_with_slice(&mut theirs);
            }
            T::combine(operation, &theirs, buffer);
        }
        extra.map_or(Ok(()), |extra| self.send(extra, buffer))
    }

    /// Bruck's: each step doubles the blocks held, which are those of this member and the ones after it.
    pub fn all_gather<T: Element>(&mut self, data: &[T], result: &mut [T]) -> Result<()> {
        let block = data.len();
        result[..block].copy_from_slice(data);
        for distance in self.distances() {
            let (held, missing) = result.split_at_mut(distance * block);
            let length = held.len().min(missing.len());
            self.shift(self.size - distance, &held[..length], &mut missing[..length])?;
        }
        result.rotate_right(self.rank * block);
        Ok(())
    }

    /// Bruck's: a block that must go d members on moves once for each bit that is set in d.
    pub fn all_to_all<T: Element>(&mut self, data: &[T], result: &mut [T]) -> Result<()> {
        let (size, block) = (self.size, data.len() / self.size);
        let span = |index: usize| index * block..(index + 1) * block;
        let mut held = data.to_vec();
        held.rotate_left(self.rank * block);
        for distance in self.distances() {
            let moving = (0..size).filter(|index| index & distance != 0);
            let outgoing = moving.clone().map(|index| &held[span(index)]).collect::<Vec<_>>().concat();
            let mut incoming = vec![T::default(); outgoing.len()];
            self.shift(distance, &outgoing, &mut incoming)?;
            moving.enumerate().for_each(|(nth, index)| held[span(index)].copy_from_slice(&incoming[span(nth)]));
        }
        (0..size).for_each(|index| result[span((self.rank + size - index) % size)].copy_from_slice(&held[span(index)]));
        Ok(())
    }

    /// Has the members call `act` one after another, in the order of their world ranks. This one takes linear time.
    pub fn in_turn<R>(&mut self, act: impl FnOnce() -> R) -> Result<R> {
        let (below, above) = (self.rank.checked_sub(1), Some(self.rank + 1).filter(|&rank| rank < self.size));
        let (before, after) = if self.team.map().ascends() { (below, above) } else { (above, below) };
        before.map_or(Ok(()), |before| self.receive::<u8>(before, &mut []))?;
        let result = act();
        after.map_or(Ok(()), |after| self.send::<u8>(after, &[])).map(|()| result)
    }

    /// The powers of two below the size.
    fn distances(&self) -> impl Iterator<Item = usize> + use<> {
        let size = self.size;
        successors(Some(1), |distance| Some(2 * distance)).take_while(move |&distance| distance < size)
    }

    fn send<T: Element>(&mut self, to: usize, data: &[T]) -> Result<()> {
        self.step(Some((to, data)), None)
    }

    fn receive<T: Element>(&mut self, from: usize, buffer: &mut [T]) -> Result<()> {
        self.step(None, Some((from, buffer)))
    }

    /// Sends to the member `distance` on, and receives from the one as far back.
    fn shift<T: Element>(&mut self, distance: usize, data: &[T], buffer: &mut [T]) -> Result<()> {
        self.step(Some((self.rank + distance, data)), Some((self.rank + self.size - distance, buffer)))
    }

    /// Members are counted round the team.
    fn step<T: Element>(&mut self, to: Option<(usize, &[T])>, from: Option<(usize, &mut [T])>) -> Result<()> {
        let world_rank = |member: usize| self.team.world_rank((member % self.size) as Rank, self.call);
        let mark = [u8::from(self.is_spoilt)];
        let to = to.map(|(member, data)| world_rank(member).map(|rank| (rank, [bytes(data), &mark]))).transpose()?;
        let source = from.as_ref().map(|&(member, _)| world_rank(member)).transpose()?;
        let body = self.team.0.post.exchange(self.call, &self.address, to, source)?;
        if let Some((body, (_, buffer))) = body.zip(from) {
            match body.split_last() {
                Some((0, data)) if data.len() == size_of_val(buffer) => bytes_mut(buffer).copy_from_slice(data),
                _ => self.is_spoilt = true,
            }
        }
        Ok(())
    }
}
