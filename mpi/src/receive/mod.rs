//! Receives and probes that share a communicator with receives that can be dropped.
//!
//! Each has an entry in the communicator's `ledger`, so that a drop loses no message and upsets no order.
#![allow(unsafe_code)]

mod entry;
mod ledger;
mod parcel;

use std::sync::Arc;
use std::time::Instant;

use mpi::raw::AsRaw;

pub(crate) use entry::Goal;
pub(crate) use ledger::{Found, Ledger};
pub(crate) use parcel::{Parcel, prepare};

use crate::engine::Lane;
use crate::engine::matching::{self, Envelope, Receiver};
use crate::reason::Reason;
use crate::{Comm, Result, Status, engine, gate};

/// An entry that has been started. Dropping it unreported gives its message to the next receive.
pub(crate) struct Receive {
    comm: Comm,
    call: Reason,
    number: u64,
    /// While this is queued, there is nothing to test.
    receiver: Option<Arc<Receiver>>,
    is_reported: bool,
}

impl Receive {
    /// Starts to receive `message`, or else one that has this envelope.
    ///
    /// # Safety
    ///
    /// The caller must hold a pass. The goal's room may be lent to MPI on any thread until the receive is reported.
    pub unsafe fn start(
        comm: &Comm,
        call: Reason,
        wanted: Envelope,
        goal: Goal,
        message: Option<Parcel>,
    ) -> Result<Self> {
        comm.check_envelope(wanted, &call)?;
        // SAFETY: the caller's promise, and MPI accepts the envelope.
        let (number, receiver) = unsafe { comm.ledger().start(call, (comm.as_raw(), wanted), goal, message) };
        Ok(Self { comm: comm.clone(), call, number, receiver, is_reported: false })
    }

    fn queued(&self) -> Option<&Receiver> {
        self.receiver.as_deref().filter(|receiver| receiver.sync.pending() > 0)
    }

    /// Looks for its message.
    ///
    /// # Safety
    ///
    /// The caller must hold a pass.
    pub unsafe fn poll(&self) {
        if self.queued().is_some() {
            // SAFETY: the caller's promise.
            unsafe { matching::poll_for(self.comm.as_raw()) };
        }
    }

    /// Gives what it has found, if it is done. It must not be called again after that.
    ///
    /// # Safety
    ///
    /// The caller must be allowed to call MPI, and somebody must poll for the receivers.
    pub unsafe fn report(&mut self) -> Option<Result<Found>> {
        // SAFETY: the caller's promise.
        let found = self.queued().is_none().then(|| unsafe { self.comm.ledger().report(self.number) })?;
        self.is_reported = found.is_some();
        found
    }

    /// Waits until it can be reported, or the deadline has passed.
    ///
    /// # Safety
    ///
    /// The caller must hold a pass.
    pub unsafe fn wait_until(&mut self, deadline: Option<Instant>) -> Option<Result<Found>> {
        // SAFETY: the caller's promise, and nothing here is tied to a thread.
        unsafe {
            match (self.queued(), deadline) {
                (Some(receiver), None) => Lane::current().wait_for_answer(&self.call, &receiver.sync),
                (Some(receiver), Some(deadline)) => Lane::current().wait_for_sync(&self.call, &receiver.sync, deadline),
                (None, _) => {}
            }
            engine::wait_until_by(&{ self.call }, deadline, || self.report())
        }
    }

    /// # Safety
    ///
    /// The caller must hold a pass.
    pub unsafe fn wait(mut self) -> Result<Found> {
        // SAFETY: the caller's promise.
        unsafe { self.wait_until(None) }.expect("a wait with no deadline cannot time out")
    }

    /// Waits until its room is out of use for good. Dropping it then loses no message, even if the room was borrowed.
    ///
    /// # Safety
    ///
    /// The caller must hold a pass.
    pub unsafe fn vacate(&self) {
        // SAFETY: the caller's promise, and nothing here is tied to a thread.
        unsafe { engine::wait_until(&self.call, || self.comm.ledger().vacate(self.number).then_some(())) }
    }

    /// Waits in an async task. The report comes in the last poll, so that dropping the future loses nothing.
    ///
    /// The outer error means that it could not be waited for, and is still under way.
    pub async fn wait_async(&mut self) -> Result<Result<Found>> {
        let call = self.call;
        loop {
            // SAFETY: we hold a pass.
            let found = gate::enter(&call).map(|_pass| unsafe {
                self.poll();
                self.report()
            });
            if let Some(found) = found? {
                return Ok(found);
            } else if let Some(receiver) = self.queued() {
                engine::await_sync(&call, &receiver.sync).await?;
            } else {
                let (comm, number) = (self.comm.clone(), self.number);
                // SAFETY: the engine tests where MPI may be called.
                engine::submit(call, move || unsafe { comm.ledger().is_ready(number) }.then_some(())).wait().await?;
            }
        }
    }
}

impl Drop for Receive {
    fn drop(&mut self) {
        if self.is_reported {
            return;
        }
        let pass = gate::enter(&self.call);
        // SAFETY: it calls MPI only if we hold a pass.
        if unsafe { self.comm.ledger().give_up(self.number, pass.is_ok()) } {
            let comm = self.comm.clone();
            // SAFETY: the engine tests where MPI may be called.
            drop(engine::submit(self.call, move || unsafe { comm.ledger().settle() }.then_some(())));
        }
    }
}

impl Found {
    pub fn status(&self) -> Status {
        match self {
            Self::Status(status) => *status,
            Self::Parcel(parcel) => parcel.status(),
        }
    }

    /// There is none from `MPI_PROC_NULL`.
    pub fn into_parcel(self) -> Option<Parcel> {
        if let Self::Parcel(parcel) = self { Some(parcel) } else { None }
    }
}
