//! The messages that dropped receives had matched, kept for the next receives that match them.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use mpi::ffi::{self, MPI_Comm};
use roving_pthread::lock;

use super::{Envelope, Place, Receive, Room, Stage};
use crate::reason::Reason;
use crate::{Comm, Error, Result, Status, engine, gate, raw, reason};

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

/// A receive that nobody wants, with its buffer.
pub(crate) struct Dropped {
    receive: Receive,
    call: Reason,
    /// A `Box` that MPI points into. It is leaked unless the receive has ended.
    room: NonNull<dyn Room + Send>,
    fate: Fate,
}

enum Fate {
    Unknown,
    Cancelled,
    Arrived(Result<Status>),
}

// SAFETY: it owns the room, a request means the same on every thread, and the gate decides which may call MPI.
unsafe impl Send for Dropped {}

impl Dropped {
    /// # Safety
    ///
    /// `room` must be the receive's, and a `Box` that nothing else uses. `outcome` is what the receive gave, if anything.
    pub unsafe fn new(
        receive: Receive,
        call: Reason,
        room: NonNull<dyn Room + Send>,
        outcome: Option<Result<Status>>,
    ) -> Self {
        Self { receive, call, room, fate: outcome.map_or(Fate::Unknown, Fate::Arrived) }
    }

    /// Cancels it if it can, and sees whether it has ended. The caller must be allowed to call MPI.
    unsafe fn settle(&mut self) {
        // SAFETY: the caller's promise, and the request is active while its fate is unknown.
        unsafe {
            if let Fate::Unknown = self.fate {
                self.receive.withdraw();
                self.fate = match self.receive.test_request(&self.call) {
                    None => Fate::Unknown,
                    Some(outcome) if self.receive.was_cancelled(&outcome) => Fate::Cancelled,
                    Some(outcome) => Fate::Arrived(outcome),
                };
            }
        }
    }

    fn is_void(&self) -> bool {
        match self.fate {
            Fate::Unknown => false,
            Fate::Cancelled => true,
            Fate::Arrived(_) => self.receive.envelope.source == raw::proc_null(),
        }
    }

    /// A message that did not fit its first buffer is shown as empty, and receiving it gives that error.
    pub(super) fn status(&self) -> Status {
        if let Fate::Arrived(Ok(status)) = self.fate {
            return status;
        }
        let mut status = raw::empty_status();
        (status.MPI_SOURCE, status.MPI_TAG) = (self.receive.envelope.source, self.receive.envelope.tag);
        Status(status)
    }

    /// Makes its message the outcome of `heir`. It must have arrived, and the caller be allowed to call MPI.
    pub(super) unsafe fn hand_over(
        mut self,
        heir: &mut Receive,
        room: &mut (impl Room + ?Sized),
        call: &Reason,
    ) -> Result<Status> {
        (heir.envelope, heir.number, heir.stage) = (self.receive.envelope, self.receive.number, Stage::Matched);
        let Fate::Arrived(outcome) = &self.fate else { unreachable!("only a message that has arrived is taken") };
        let status = outcome.clone()?;
        let copy = |Place(from, _, sent), Place(to, most, received)| {
            let (copier, mut count) = (lock(&COPIER), 0);
            let &Copier(comm) = copier.as_ref().expect("it was made with the world");
            // SAFETY: the status counts what the first buffer holds, and the lock keeps other copies apart.
            unsafe {
                raw::MPI_Get_count(&status.0, sent, &mut count);
                if count == raw::undefined() {
                    return ffi::MPI_ERR_TYPE as i32;
                }
                raw::MPI_Sendrecv(from, count, sent, 0, 0, to, most, received, 0, 0, comm, raw::status_ignore())
            }
        };
        // SAFETY: MPI is done with the room, which is ours.
        let first = unsafe { self.room.as_mut() };
        let code = gate::exclusive(|| first.lend(&mut |from| room.lend(&mut |to| copy(from, to))));
        Error::check(code, call).map(|()| status)
    }
}

impl Drop for Dropped {
    fn drop(&mut self) {
        if !matches!(self.fate, Fate::Unknown) {
            // SAFETY: it came from a `Box`, and MPI is done with it.
            drop(unsafe { Box::from_raw(self.room.as_ptr()) });
        }
    }
}

/// A communicator's dropped receives, but for those known to have matched nothing.
///
/// Its unsafe methods need a caller that is allowed to call MPI.
#[derive(Default)]
pub(crate) struct Unclaimed {
    /// At least the [`bits`] of every envelope in the list, and zero if it is empty. Written under its lock. A message
    /// may be kept for ever, and this keeps the receives that cannot match it off that lock.
    summary: AtomicU64,
    /// In the order in which they were started, which is that of their messages.
    list: Mutex<VecDeque<Dropped>>,
    started: Counter,
}

/// Apart from what every call on the communicator reads.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

/// A bit for the source in the upper half, and one for the tag in the lower. A wildcard fills its half.
fn bits(envelope: Envelope) -> u64 {
    let half = |value: i32, any| u64::from(if value == any { u32::MAX } else { 1 << (value as u32 % u32::BITS) });
    half(envelope.source, raw::any_source()) << u32::BITS | half(envelope.tag, raw::any_tag())
}

impl Unclaimed {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.summary.load(Relaxed) == 0
    }

    fn may_have(&self, wanted: Envelope) -> bool {
        let common = self.summary.load(Relaxed) & bits(wanted);
        common >> u32::BITS != 0 && common as u32 != 0
    }

    /// The number for a receive that can be dropped.
    pub fn next_number(&self) -> u64 {
        self.started.0.fetch_add(1, Relaxed)
    }

    /// Takes over one of `comm`'s receives. It never waits.
    pub fn adopt(comm: &Comm, mut dropped: Dropped) {
        let call = dropped.call;
        // At once, where this thread may, so that it takes no message that is meant for its successor.
        if let Ok(_pass) = gate::enter(&call) {
            // SAFETY: we hold a pass.
            unsafe { dropped.settle() };
        }
        if dropped.is_void() {
            return;
        }
        let is_under_way = matches!(dropped.fate, Fate::Unknown);
        comm.unclaimed().with_list(|list| {
            comm.unclaimed().summary.fetch_or(bits(dropped.receive.envelope), Relaxed);
            list.insert(list.partition_point(|other| other.receive.number < dropped.receive.number), dropped);
        });
        if is_under_way {
            let comm = comm.clone();
            // SAFETY: the engine tests where MPI may be called.
            drop(engine::submit(call, move |_| unsafe { comm.unclaimed().tidy() }.then_some(())));
        }
    }

    /// Whether it is known which message, if any, a receive with this envelope gets from here.
    pub unsafe fn is_settled(&self, wanted: Envelope) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.with_first(wanted, |list, place| matches!(list[place].fate, Fate::Unknown).then_some(())) }
            .is_none()
    }

    /// That message's status, if it has arrived.
    pub unsafe fn peek(&self, wanted: Envelope) -> Option<Status> {
        // SAFETY: the caller's promise.
        unsafe {
            self.with_first(wanted, |list, place| {
                matches!(list[place].fate, Fate::Arrived(_)).then(|| list[place].status())
            })
        }
    }

    /// That message, if it has arrived.
    pub unsafe fn take(&self, wanted: Envelope) -> Option<Dropped> {
        // SAFETY: the caller's promise.
        unsafe {
            self.with_first(wanted, |list, place| {
                matches!(list[place].fate, Fate::Arrived(_)).then(|| list.remove(place))?
            })
        }
    }

    /// Calls `act` with the place of the first receive that has, or may have, a message with this envelope.
    unsafe fn with_first<T>(
        &self,
        wanted: Envelope,
        act: impl FnOnce(&mut VecDeque<Dropped>, usize) -> Option<T>,
    ) -> Option<T> {
        if !self.may_have(wanted) {
            return None;
        }
        let is_candidate = |dropped: &Dropped| !dropped.is_void() && dropped.receive.envelope.overlaps(wanted);
        gate::exclusive(|| {
            self.with_list(|list| {
                let place = list.iter_mut().position(|dropped| {
                    // SAFETY: the caller's promise.
                    is_candidate(dropped) && (unsafe { dropped.settle() }, is_candidate(dropped)).1
                });
                if place.is_none() {
                    // Forgets the bits of those that have left.
                    self.summary.store(list.iter().fold(0, |all, each| all | bits(each.receive.envelope)), Relaxed);
                }
                act(list, place?)
            })
        })
    }

    /// Frees the buffers of those that were cancelled, and returns whether every receive has ended.
    unsafe fn tidy(&self) -> bool {
        let (_void, is_settled) = gate::exclusive(|| {
            self.with_list(|list| {
                // SAFETY: the caller's promise.
                list.iter_mut().for_each(|dropped| unsafe { dropped.settle() });
                let void: VecDeque<_>;
                (void, *list) = list.drain(..).partition(Dropped::is_void);
                (void, list.iter().all(|dropped| matches!(dropped.fate, Fate::Arrived(_))))
            })
        });
        is_settled
    }

    /// To call MPI under the lock, enter [`gate::exclusive`] first, since that may yield.
    fn with_list<T>(&self, change: impl FnOnce(&mut VecDeque<Dropped>) -> T) -> T {
        let mut list = lock(&self.list);
        let result = change(&mut list);
        if list.is_empty() {
            self.summary.store(0, Relaxed);
        }
        result
    }
}
