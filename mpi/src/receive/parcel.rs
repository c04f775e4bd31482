//! A message that has left MPI's queue, and is not yet in the buffer of the receive that will report it.
//!
//! Every unsafe function here needs a caller that may call MPI, inside `gate::exclusive`.
#![allow(unsafe_code)]

use std::sync::Mutex;

use mpi::ffi::{self, MPI_Comm, MPI_Message, MPI_Status};
use roving_pthread::lock;

use crate::buffer::element_size;
use crate::engine::matching::{Envelope, Place, Room};
use crate::reason::Reason;
use crate::{Error, Result, Status, raw, reason};

/// A communicator of this process alone. A message to ourselves is MPI's one way to copy between any two datatypes.
static COPIER: Mutex<Option<Copier>> = Mutex::new(None);

struct Copier(MPI_Comm);

// SAFETY: a handle means the same on every thread.
unsafe impl Send for Copier {}

/// Makes that communicator now, since MPI may hang if it is made beside another.
///
/// # Safety
///
/// MPI must have just been initialised, on this thread.
pub(crate) unsafe fn prepare() -> Result<()> {
    let mut comm = raw::comm_null();
    // SAFETY: the caller's promise. The copy's errors return, as its parent's do.
    Error::check(unsafe { raw::MPI_Comm_dup(raw::comm_self(), &mut comm) }, &reason!("MPI_Comm_dup"))?;
    *lock(&COPIER) = Some(Copier(comm));
    Ok(())
}

/// What is known of a message's place in the order.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub envelope: Envelope,
    /// The number of the receive that first matched it, and what that asked for.
    pub first_number: u64,
    pub first_wanted: Envelope,
}

impl Label {
    /// Whether it was surely sent before the other: an earlier receive could have had either, and got this one.
    pub fn precedes(self, other: Self) -> bool {
        self.envelope.source == other.envelope.source
            && self.first_number < other.first_number
            && self.first_wanted.overlaps(other.envelope)
    }
}

pub(crate) struct Parcel {
    pub(super) label: Label,
    pub(super) body: Body,
}

pub(super) enum Body {
    InMpi(MPI_Message, MPI_Status),
    /// With how its first receive ended.
    Received(Box<dyn Room + Send>, Result<Status>),
}

// SAFETY: a handle means the same on every thread.
unsafe impl Send for Parcel {}

/// The bytes of a message of any datatype.
struct Packed(Vec<u8>);

impl Room for Packed {
    fn lend(&mut self, call: &mut dyn FnMut(Place) -> i32) -> i32 {
        call(Place(self.0.as_mut_ptr().cast(), self.0.len() as i32, raw::PACKED))
    }
}

impl Body {
    /// Moves a message out of a room that is needed for another.
    pub unsafe fn evict(room: &mut dyn Room, outcome: Result<Status>, call: &Reason) -> Self {
        let mut packed = Packed(Vec::new());
        // SAFETY: the caller's promise, and the status is that of the room's message.
        let outcome = outcome.and_then(|status| unsafe {
            let mut bytes = 0;
            raw::MPI_Get_count(&status.0, raw::PACKED, &mut bytes);
            packed.0.resize(bytes.try_into().unwrap_or(0), 0);
            copy(room, status, &mut packed, call)
        });
        Self::Received(Box::new(packed), outcome)
    }
}

impl Parcel {
    /// A message that did not fit its first buffer is shown as empty, and receiving it gives that error.
    pub fn status(&self) -> Status {
        match self.body {
            Body::InMpi(_, status) | Body::Received(_, Ok(Status(status))) => Status(status),
            Body::Received(_, Err(_)) => {
                let Envelope { source, tag } = self.label.envelope;
                Status(MPI_Status { MPI_SOURCE: source, MPI_TAG: tag, ..raw::empty_status() })
            }
        }
    }
}

/// Copies the message that has this status from one room to another.
pub(super) unsafe fn copy(from: &mut dyn Room, status: Status, to: &mut dyn Room, call: &Reason) -> Result<Status> {
    let copy = |from: Place, to: Place| {
        let (copier, mut bytes) = (lock(&COPIER), 0);
        let &Copier(comm) = copier.as_ref().expect("it was made with the world");
        // SAFETY: the status counts what the first buffer holds, and the lock keeps other copies apart.
        unsafe {
            let pass = |from: Place, to: Place| {
                raw::MPI_Sendrecv(from.0, from.1, from.2, 0, 0, to.0, to.1, to.2, 0, 0, comm, raw::status_ignore())
            };
            raw::MPI_Get_count(&status.0, raw::PACKED, &mut bytes);
            // Open MPI could write it all.
            let Some(bytes) = usize::try_from(bytes).ok().filter(|&bytes| bytes <= to.1 as usize * element_size(to.2))
            else {
                return ffi::MPI_ERR_TRUNCATE as i32;
            };
            let size = element_size(from.2).max(1);
            let elements = Place(from.0, bytes.div_ceil(size) as i32, from.2);
            if bytes.is_multiple_of(size) {
                return pass(elements, to);
            }
            // The message ends inside an element, and only whole ones can be sent.
            let mut packed = vec![0_u8; bytes.next_multiple_of(size)];
            let mut first = |length| Place(packed.as_mut_ptr().cast(), length as i32, raw::PACKED);
            match pass(elements, first(bytes.next_multiple_of(size))) {
                0 => pass(first(bytes), to),
                code => code,
            }
        }
    };
    Error::check(from.lend(&mut |from| to.lend(&mut |to| copy(from, to))), call).map(|()| status)
}
