//! A receive that gives up.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::time::Duration;

use mpi::datatype::BufferMut;
use mpi::raw::AsRaw;
use roving_pthread::shim::deadline_after;

use crate::buffer::count_of;
use crate::engine::matching::{Envelope, Place};
use crate::receive::{Goal, Receive};
use crate::{Comm, Result, Select, Status, gate, reason};

impl Comm {
    /// Like [`recv`](Self::recv), but gives `None` if no message has matched within `timeout`.
    ///
    /// The buffer is then untouched, and a message that comes later goes to the next receive. A message that has
    /// matched in time is received in full, however long that takes.
    pub fn recv_timeout<B: BufferMut + ?Sized>(
        &self,
        buffer: &mut B,
        source: impl Into<Select>,
        tag: impl Into<Select>,
        timeout: Duration,
    ) -> Result<Option<Status>> {
        let (wanted, deadline) = (Envelope::new(source, tag), deadline_after(timeout));
        let call = reason!("Comm::recv_timeout", wanted.source, wanted.tag, self.as_raw());
        let (_pass, count, datatype) = (gate::enter_to_wait(&call)?, count_of(buffer, &call)?, buffer.as_datatype());
        let mut place = Place(buffer.pointer_mut(), count, datatype.as_raw());
        // SAFETY: we hold a pass. Only the second receive has the buffer, and that one is waited for.
        unsafe {
            let mut claim = Receive::start(self, call, wanted, Goal::Parcel, None)?;
            claim.poll();
            let Some(found) = claim.wait_until(deadline) else { return Ok(None) };
            let goal = Goal::Borrowed(NonNull::from(&mut place));
            Ok(Some(Receive::start(self, call, wanted, goal, found?.into_parcel())?.wait()?.status()))
        }
    }
}
