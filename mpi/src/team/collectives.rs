//! A team's collectives: MPI's own once it has a communicator, and until then those of `exchange`.

use mpi::Rank;

use super::Team;
use super::exchange::Exchange;
use crate::element::{Element, check_operation, check_size, mpi_can_reduce};
use crate::reason::Reason;
use crate::{Comm, Error, Result, SystemOperation, gate, reason};

impl Team {
    /// Waits until every member has called it. It completes no write to a window: see [`sync`](Self::sync).
    pub fn barrier(&self) -> Result<()> {
        self.barrier_for(&reason!("Team::barrier"))
    }

    /// Copies `root`'s buffer into every other member's.
    pub fn broadcast<T: Element>(&self, buffer: &mut [T], root: Rank) -> Result<()> {
        let call = reason!("Team::broadcast");
        self.world_rank(root, &call)?;
        match self.route(buffer, &call)? {
            Some(comm) => comm.broadcast(buffer, root),
            None => Exchange::run(self, &call, |exchange| exchange.broadcast(buffer, root as usize)),
        }
    }

    /// Combines all members' buffers, element by element, into `root`'s. The others' stay as they are.
    pub fn reduce<T: Element>(&self, buffer: &mut [T], operation: SystemOperation, root: Rank) -> Result<()> {
        let call = reason!("Team::reduce");
        self.world_rank(root, &call)?;
        check_operation::<T>(operation, &call)?;
        match self.route(buffer, &call)?.filter(|_| mpi_can_reduce::<T>(operation)) {
            Some(comm) => comm.reduce(&buffer.to_vec(), buffer, operation, root),
            None => Exchange::run(self, &call, |exchange| exchange.reduce(buffer, operation, root as usize)),
        }
    }

    /// Combines all members' buffers, element by element, into every member's.
    pub fn all_reduce<T: Element>(&self, buffer: &mut [T], operation: SystemOperation) -> Result<()> {
        let call = reason!("Team::all_reduce");
        check_operation::<T>(operation, &call)?;
        match self.route(buffer, &call)?.filter(|_| mpi_can_reduce::<T>(operation)) {
            Some(comm) => comm.all_reduce_in_place(buffer, operation),
            None => Exchange::run(self, &call, |exchange| exchange.all_reduce(buffer, operation)),
        }
    }

    /// Puts every member's `data` in every member's `result`, in the order of their ranks.
    pub fn all_gather<T: Element>(&self, data: &[T], result: &mut [T]) -> Result<()> {
        let call = reason!("Team::all_gather");
        check_room(result, data.len().saturating_mul(self.size() as usize), &call)?;
        match self.route(result, &call)? {
            Some(comm) => comm.all_gather(data, result),
            None => Exchange::run(self, &call, |exchange| exchange.all_gather(data, result)),
        }
    }

    /// Cuts `data` into equal blocks, sends one to each member, and puts those received in `result`.
    pub fn all_to_all<T: Element>(&self, data: &[T], result: &mut [T]) -> Result<()> {
        let (call, length, size) = (reason!("Team::all_to_all"), data.len(), self.size() as usize);
        if !length.is_multiple_of(size) {
            return Err(Error::invalid(call, format_args!("{length} elements do not make {size} equal blocks")));
        }
        check_room(result, length, &call)?;
        match self.route(result, &call)? {
            Some(comm) => comm.all_to_all(data, result),
            None => Exchange::run(self, &call, |exchange| exchange.all_to_all(data, result)),
        }
    }

    pub(crate) fn barrier_for(&self, call: &Reason) -> Result<()> {
        match self.route::<u8>(&[], call)? {
            Some(comm) => comm.barrier(),
            None => Exchange::run(self, call, Exchange::barrier),
        }
    }

    pub(crate) fn check_collectives(&self, call: &Reason) -> Result<()> {
        if self.config().has_collectives() {
            return Ok(());
        }
        Err(Error::invalid(call, "it is collective, but the team was made without collectives"))
    }

    /// The communicator that a collective on `buffer` should use, if the team has one.
    fn route<T>(&self, buffer: &[T], call: &Reason) -> Result<Option<&Comm>> {
        self.check_collectives(call).and(gate::check_may_wait(call))?;
        check_size(buffer, call).map(|()| self.0.comm.get())
    }
}

fn check_room<T>(result: &[T], needed: usize, call: &Reason) -> Result<()> {
    if result.len() == needed {
        return Ok(());
    }
    Err(Error::invalid(call, format_args!("the result has {} elements, but needs {needed}", result.len())))
}
