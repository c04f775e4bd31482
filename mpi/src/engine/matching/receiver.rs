//! A receive or a probe that MPI does not know of yet, and what it is given in the end.
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::Arc;

use mpi::datatype::BufferMut;
use mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Message, MPI_Request, MPI_Status};
use mpi::raw::AsRaw;
use roving_sync::WaitSync;

use super::{Envelope, table};
use crate::buffer::overrun;
use crate::engine::abort_on_unwind;
use crate::raw;

/// A buffer as MPI takes it: its address, its count and its datatype.
#[derive(Clone, Copy, Debug)]
pub struct Place(pub *mut c_void, pub i32, pub MPI_Datatype);

impl Place {
    /// Room for an empty message.
    #[inline]
    pub fn nothing() -> Self {
        Self(std::ptr::null_mut(), 0, raw::PACKED)
    }

    /// `MPI_Irecv`.
    ///
    /// # Safety
    ///
    /// As for that call.
    #[inline(always)]
    pub unsafe fn post(self, wanted: Envelope, comm: MPI_Comm, request: *mut MPI_Request) -> i32 {
        // SAFETY: the caller's promise.
        unsafe {
            overrun::guarded(self, |Self(at, count, of)| {
                raw::MPI_Irecv(at, count, of, wanted.source, wanted.tag, comm, request)
            })
        }
    }

    /// `MPI_Imrecv`.
    ///
    /// # Safety
    ///
    /// As for that call.
    #[inline(always)]
    pub(crate) unsafe fn take(self, mut message: MPI_Message, status: &MPI_Status, request: *mut MPI_Request) -> i32 {
        // SAFETY: the caller's promise.
        unsafe {
            overrun::fitted(self, status, |Self(at, count, of)| raw::MPI_Imrecv(at, count, of, &mut message, request))
        }
    }
}

/// Where a message can go.
pub trait Room {
    /// Lends it to a call. The datatype may be freed when that returns.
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
        // These methods are the user's, and the caller may be polling for them in the midst of a wait of its own.
        abort_on_unwind(|| {
            let (count, datatype) = (self.count(), self.as_datatype());
            call(Place(self.pointer_mut(), count, datatype.as_raw()))
        })
    }
}

/// Whether a room is better posted than probed for, other things being equal.
///
/// # Safety
///
/// It must be live, and the caller's to lend.
#[inline(always)]
pub(crate) unsafe fn is_cheap_to_post(mut room: NonNull<dyn Room>) -> bool {
    // SAFETY: the caller's promise.
    !overrun::is_needed() || unsafe { room.as_mut() }.lend(&mut |place| overrun::is_cheap(place).into()) != 0
}

/// What a receiver wants of its message.
#[derive(Clone, Copy, Debug)]
pub enum Want {
    /// Its status, as `MPI_Probe` does.
    Status,
    /// Its handle, as `MPI_Mprobe` does.
    Message,
    /// Its data. It must not overlap an earlier receiver of the next kind.
    Data(NonNull<dyn Room>),
    /// Its data, though it may yet be withdrawn. It is posted only when it must be.
    DataUnlessWithdrawn(NonNull<dyn Room>),
}

impl Want {
    /// Where the data is to go, if it wants any.
    #[inline]
    pub(crate) fn room(self) -> Option<NonNull<dyn Room>> {
        match self {
            Self::Status | Self::Message => None,
            Self::Data(room) | Self::DataUnlessWithdrawn(room) => Some(room),
        }
    }
}

/// How a receiver has left the table.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    /// The message is there.
    Seen(MPI_Status),
    /// The message is the receiver's.
    Claimed(MPI_Message, MPI_Status),
    /// The message is on its way into the room.
    Matched(MPI_Request),
    /// MPI is to find the message.
    Posted(MPI_Request),
    /// With this code, from a call that was made for it.
    Failed(i32),
    /// It was taken out.
    Withdrawn,
}

impl Answer {
    /// For a request that `start` makes into `room`.
    ///
    /// # Safety
    ///
    /// The room must be live, and the caller's to lend.
    #[inline(always)]
    pub(crate) unsafe fn start(
        mut room: NonNull<dyn Room>,
        answer: impl FnOnce(MPI_Request) -> Self,
        mut start: impl FnMut(Place, *mut MPI_Request) -> i32,
    ) -> Self {
        let mut request = raw::request_null();
        // SAFETY: the caller's promise.
        match unsafe { room.as_mut() }.lend(&mut |place| start(place, &mut request)) {
            0 => answer(request),
            code => Self::Failed(code),
        }
    }
}

/// One receive or probe. It must stay where it is from when it is queued until its `sync` is complete.
pub struct Receiver {
    pub(crate) comm: MPI_Comm,
    pub(crate) wanted: Envelope,
    pub(super) want: Want,
    /// These three are written under the lock of the communicator's stripe.
    pub(super) place: Cell<table::Place>,
    pub(super) number: Cell<u32>,
    pub(super) answer: UnsafeCell<Option<Answer>>,
    /// Completed once that lock has been released.
    pub(crate) sync: WaitSync,
}

// SAFETY: the lock guards the cells, handles mean the same on every thread, and whoever queues a receiver vouches for
// its room.
unsafe impl Send for Receiver {}
// SAFETY: as above.
unsafe impl Sync for Receiver {}

impl Receiver {
    /// One that is not yet queued.
    #[inline]
    pub fn new(comm: MPI_Comm, wanted: Envelope, want: Want) -> Self {
        Self {
            comm,
            wanted,
            want,
            place: Cell::new(0),
            number: Cell::new(0),
            answer: UnsafeCell::new(None),
            sync: WaitSync::new(1),
        }
    }

    /// # Safety
    ///
    /// Its `sync` must be complete, or the caller hold the lock, and it must have left the table.
    #[inline]
    pub(super) unsafe fn answer_unchecked(&self) -> Answer {
        // SAFETY: it is written only once, before either.
        unsafe { *self.answer.get() }.expect("a receiver leaves the table with an answer")
    }

    /// Its answer, if it has been given one.
    pub(crate) fn answer(&self) -> Option<Answer> {
        // SAFETY: its `sync` is complete.
        (self.sync.pending() == 0).then(|| unsafe { self.answer_unchecked() })
    }
}

/// A receiver as the table holds it.
pub(super) enum Queued {
    /// Its owner waits for its `sync`.
    Borrowed(NonNull<Receiver>),
    Shared(Arc<Receiver>),
}

// SAFETY: a receiver is `Send` and `Sync`.
unsafe impl Send for Queued {}

impl Deref for Queued {
    type Target = Receiver;

    #[inline]
    fn deref(&self) -> &Receiver {
        match self {
            // SAFETY: it lives until `wake`.
            Self::Borrowed(receiver) => unsafe { receiver.as_ref() },
            Self::Shared(receiver) => receiver,
        }
    }
}

/// Receivers that have their answers. Dropping it wakes them, which is to be done with no lock held.
#[derive(Default)]
pub struct Woken {
    receivers: Vec<Queued>,
    delivered: usize,
}

impl Woken {
    #[inline]
    pub(super) fn push(&mut self, receiver: Queued) {
        self.receivers.push(receiver);
        self.delivered += 1;
    }

    /// Notes that the last one has only been posted.
    pub(super) fn discount(&mut self) {
        self.delivered -= 1;
    }

    /// How many have been given a message.
    #[inline]
    pub(super) fn delivered(&self) -> usize {
        self.delivered
    }
}

impl Drop for Woken {
    #[inline]
    fn drop(&mut self) {
        if !self.receivers.is_empty() {
            self.receivers.drain(..).for_each(Queued::wake);
        }
    }
}

impl Queued {
    #[inline]
    fn wake(self) {
        // SAFETY: this is its one completion, which either its owner waits for, or our reference outlasts.
        unsafe {
            match self {
                Self::Borrowed(receiver) => _ = WaitSync::complete_raw(&raw const (*receiver.as_ptr()).sync, 0),
                // A task's waker is the user's code, and other waits depend on this caller.
                Self::Shared(receiver) => {
                    _ = catch_unwind(AssertUnwindSafe(|| WaitSync::complete_raw(&receiver.sync, 0)))
                }
            }
        }
    }
}
