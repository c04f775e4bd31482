//! One receive, from its start to its end.
//!
//! MPI cannot put a message back. So a receive that is dropped after it has matched one leaves it with its
//! communicator, [`Unclaimed`], and every receive and probe looks there too.
#![allow(unsafe_code)]

mod unclaimed;

use std::ffi::c_void;

use mpi::datatype::BufferMut;
use mpi::ffi::{MPI_Datatype, MPI_Message, MPI_Request, MPI_Status};
use mpi::raw::AsRaw;
use mpi::{Rank, Tag};

pub(crate) use unclaimed::{Dropped, Unclaimed, prepare};

use crate::reason::Reason;
use crate::{Comm, Error, Result, Select, Status, engine, gate, raw};

/// A source and a tag, either of which may be MPI's wildcard.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    pub source: Rank,
    pub tag: Tag,
}

impl Envelope {
    #[inline]
    pub fn new(source: impl Into<Select>, tag: impl Into<Select>) -> Self {
        Self { source: source.into().source(), tag: tag.into().tag() }
    }

    /// Whether some message would match both.
    fn overlaps(self, other: Self) -> bool {
        let agree = |one, other, any| one == other || one == any || other == any;
        agree(self.source, other.source, raw::any_source()) && agree(self.tag, other.tag, raw::any_tag())
    }
}

/// A buffer as MPI takes it.
#[derive(Clone, Copy)]
pub(crate) struct Place(pub *mut c_void, pub i32, pub MPI_Datatype);

/// Where a message can go.
pub(crate) trait Room {
    /// The datatype may be freed when `call` returns.
    fn lend(&mut self, call: &mut dyn FnMut(Place) -> i32) -> i32;
}

impl Room for Place {
    #[inline(always)]
    fn lend(&mut self, call: &mut dyn FnMut(Place) -> i32) -> i32 {
        call(*self)
    }
}

impl<B: BufferMut> Room for B {
    fn lend(&mut self, call: &mut dyn FnMut(Place) -> i32) -> i32 {
        let (count, datatype) = (self.count(), self.as_datatype());
        call(Place(self.pointer_mut(), count, datatype.as_raw()))
    }
}

/// A message that no other receive can take.
pub(crate) enum Matched {
    InMpi(MPI_Message, MPI_Status),
    Unclaimed(Dropped),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Posted,
    /// Cancelled, perhaps too late.
    Withdrawn,
    Matched,
}

/// How a receive has ended, if it has.
type Outcome = Option<Result<Status>>;

/// A receive. Its unsafe methods need a pass, and the same communicator and room each time, which must be left alone
/// until one of them has given the outcome.
pub(crate) struct Receive {
    /// What is wanted, and in the end what came.
    envelope: Envelope,
    request: MPI_Request,
    stage: Stage,
    /// Its place in the order of the communicator's receives that can be dropped.
    number: u64,
}

impl Receive {
    #[inline]
    pub fn new(envelope: Envelope, number: u64) -> Self {
        Self { envelope, request: raw::request_null(), stage: Stage::Posted, number }
    }

    /// Starts it, and gives the outcome if that is all.
    #[inline(always)]
    pub unsafe fn start<R: Room + ?Sized>(&mut self, comm: &Comm, room: *mut R, call: &Reason) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe {
            if comm.unclaimed().is_empty() {
                return self.post(comm, room, call);
            }
            // Or a later message could overtake one that a dropped receive is still reading.
            let settled = || comm.unclaimed().is_settled(self.envelope).then_some(());
            settled().unwrap_or_else(|| engine::wait_until(call, settled));
            self.claim_or_post(comm, room, call)
        }
    }

    /// Like [`start`](Self::start), for this very message.
    pub unsafe fn start_on<R: Room + ?Sized>(&mut self, message: Matched, room: *mut R, call: &Reason) -> Outcome {
        self.stage = Stage::Matched;
        // SAFETY: the caller's promise, and the message is ours.
        unsafe {
            match message {
                Matched::Unclaimed(dropped) => Some(dropped.hand_over(self, &mut *room, call)),
                Matched::InMpi(mut message, status) => {
                    self.envelope = Envelope { source: status.MPI_SOURCE, tag: status.MPI_TAG };
                    let mut start =
                        |Place(at, count, of)| raw::MPI_Imrecv(at, count, of, &mut message, &mut self.request);
                    Error::check(gate::exclusive(|| (*room).lend(&mut start)), call).err().map(Err)
                }
            }
        }
    }

    /// Gives the outcome if there is one.
    #[inline(always)]
    pub unsafe fn test<R: Room + ?Sized>(&mut self, comm: &Comm, room: *mut R, call: &Reason) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe {
            if self.stage == Stage::Withdrawn || !comm.unclaimed().is_empty() {
                return self.test_beside_unclaimed(comm, room, call);
            }
            self.test_request(call)
        }
    }

    /// Waits for the outcome.
    #[inline(always)]
    pub unsafe fn finish(&mut self, comm: &Comm, mut place: Place, call: &Reason) -> Result<Status> {
        // SAFETY: the caller's promise. Nothing here is tied to a thread.
        unsafe {
            engine::wait_until(
                call,
                #[inline(always)]
                || self.test(comm, &mut place, call),
            )
        }
    }

    #[inline(always)]
    unsafe fn post<R: Room + ?Sized>(&mut self, comm: &Comm, room: *mut R, call: &Reason) -> Outcome {
        let (Envelope { source, tag }, request) = (self.envelope, &raw mut self.request);
        // SAFETY: the caller's promise.
        let code = gate::exclusive(|| unsafe {
            (*room).lend(&mut |Place(at, count, of)| raw::MPI_Irecv(at, count, of, source, tag, comm.as_raw(), request))
        });
        Error::check(code, call).err().map(Err)
    }

    #[cold]
    unsafe fn claim_or_post<R: Room + ?Sized>(&mut self, comm: &Comm, room: *mut R, call: &Reason) -> Outcome {
        self.stage = Stage::Posted;
        // SAFETY: the caller's promise.
        unsafe {
            match comm.unclaimed().take(self.envelope) {
                Some(dropped) => self.start_on(Matched::Unclaimed(dropped), room, call),
                None => self.post(comm, room, call),
            }
        }
    }

    /// A message that has become unclaimed since this receive was posted may be the only one that will ever come.
    #[cold]
    unsafe fn test_beside_unclaimed<R: Room + ?Sized>(&mut self, comm: &Comm, room: *mut R, call: &Reason) -> Outcome {
        // SAFETY: the caller's promise. MPI is done with the room once it has cancelled the request.
        unsafe {
            if self.stage == Stage::Posted && comm.unclaimed().peek(self.envelope).is_some() {
                self.withdraw();
            }
            let wanted = self.envelope;
            let outcome = self.test_request(call)?;
            if !self.was_cancelled(&outcome) {
                return Some(outcome);
            }
            self.envelope = wanted;
            self.claim_or_post(comm, room, call)
        }
    }

    #[inline(always)]
    unsafe fn test_request(&mut self, call: &Reason) -> Outcome {
        let (mut done, mut status) = (0, raw::empty_status());
        // A test that fails may leave these as they are.
        (status.MPI_SOURCE, status.MPI_TAG) = (self.envelope.source, self.envelope.tag);
        // SAFETY: the request is active, and ours alone.
        let code = gate::exclusive(|| unsafe { raw::MPI_Test(&mut self.request, &mut done, &mut status) });
        (done != 0 || code != 0).then(|| {
            self.envelope = Envelope { source: status.MPI_SOURCE, tag: status.MPI_TAG };
            Error::check(code, call).map(|()| Status(status))
        })
    }

    unsafe fn withdraw(&mut self) {
        if self.stage == Stage::Posted {
            self.stage = Stage::Withdrawn;
            // SAFETY: the request is an active receive.
            gate::exclusive(|| unsafe { raw::MPI_Cancel(&mut self.request) });
        }
    }

    unsafe fn was_cancelled(&self, outcome: &Result<Status>) -> bool {
        let mut was_cancelled = 0;
        if let (Stage::Withdrawn, Ok(Status(status))) = (self.stage, outcome) {
            // SAFETY: MPI filled the status.
            gate::exclusive(|| unsafe { raw::MPI_Test_cancelled(status, &mut was_cancelled) });
        }
        was_cancelled != 0
    }
}

impl Matched {
    /// Takes the message that a receive with this envelope would get, if it has come. The caller must hold a pass.
    pub unsafe fn find(comm: &Comm, wanted: Envelope, call: &Reason) -> Option<Result<Self>> {
        let (mut found, mut message, mut status) = (0, raw::message_null(), raw::empty_status());
        // SAFETY: the caller's promise, and the call writes only these locals.
        unsafe {
            comm.unclaimed().is_settled(wanted).then_some(())?;
            if let Some(dropped) = comm.unclaimed().take(wanted) {
                return Some(Ok(Self::Unclaimed(dropped)));
            }
            let code = gate::exclusive(|| {
                raw::MPI_Improbe(wanted.source, wanted.tag, comm.as_raw(), &mut found, &mut message, &mut status)
            });
            (found != 0 || code != 0).then(|| Error::check(code, call).map(|()| Self::InMpi(message, status)))
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::InMpi(_, status) => Status(*status),
            Self::Unclaimed(dropped) => dropped.status(),
        }
    }
}

/// Like [`Matched::find`], but it leaves the message where it is.
pub(crate) unsafe fn probe(comm: &Comm, wanted: Envelope, call: &Reason) -> Option<Result<Status>> {
    let (mut found, mut status) = (0, raw::empty_status());
    // SAFETY: the caller's promise, and the call writes only these locals.
    unsafe {
        comm.unclaimed().is_settled(wanted).then_some(())?;
        comm.unclaimed().peek(wanted).map(Ok).or_else(|| {
            let probe = || raw::MPI_Iprobe(wanted.source, wanted.tag, comm.as_raw(), &mut found, &mut status);
            let code = gate::exclusive(probe);
            (found != 0 || code != 0).then(|| Error::check(code, call).map(|()| Status(status)))
        })
    }
}
