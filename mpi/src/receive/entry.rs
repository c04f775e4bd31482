//! One receive or probe in a ledger, from its start until it is reported.
//!
//! Every unsafe method here needs a caller that may call MPI, inside `gate::exclusive`.
#![allow(unsafe_code)]

use std::mem;
use std::ptr::NonNull;
use std::sync::Arc;

use mpi::ffi::{MPI_Request, MPI_Status};

use super::parcel::{Body, Label, Parcel, copy};
use crate::engine::matching::{Answer, Envelope, Leave, Receiver, Room, Seat, Want};
use crate::reason::Reason;
use crate::{Error, Result, Status, buffer, engine, raw};

/// What is dropped outside the ledger's lock, since that runs the user's code: buffers, and wake-ups.
pub(super) type Litter = Vec<Box<dyn Send>>;

/// What is wanted of a message.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Status,
    /// The message itself, to be received once its length is known.
    Parcel,
    /// Its data, in a room that is the caller's until the entry has been reported.
    Borrowed(NonNull<dyn Room>),
    /// Its data, in a `Box` that the entry takes over if it is dropped unreported.
    Owned(NonNull<dyn Room + Send>),
}

impl Goal {
    pub(super) fn want(self) -> Want {
        match self {
            Self::Status => Want::Status,
            Self::Parcel => Want::Message,
            Self::Borrowed(room) => Want::DataUnlessWithdrawn(room),
            Self::Owned(room) => Want::DataUnlessWithdrawn(room),
        }
    }
}

pub(super) enum State {
    Queued(Arc<Receiver>),
    /// MPI is to find its message.
    Posted(MPI_Request),
    /// The same, but it has been cancelled, perhaps too late.
    Cancelled(MPI_Request),
    Arriving(MPI_Request),
    /// It was stopped before it had a message.
    Stopped,
    /// With no message of its own, as a probe or a receive from nobody.
    Over(Status),
    Failed(i32),
    /// Its message is in its room.
    Received(Result<Status>),
    Holds(Parcel),
}

pub(super) struct Entry {
    pub call: Reason,
    pub wanted: Envelope,
    pub goal: Goal,
    pub state: State,
    /// That of its message, once it has one.
    pub label: Label,
    /// Whether its room was made to fit that message, so that it can take no other.
    pub is_made_to_fit: bool,
    /// Its place among the ledger's takers.
    pub seat: Option<Seat>,
    pub leave: Option<Leave>,
}

// SAFETY: handles mean the same on every thread, and whoever made the goal vouched for its room.
unsafe impl Send for Entry {}

impl Entry {
    pub fn take_answer(&mut self, answer: Answer) {
        self.state = match answer {
            Answer::Seen(status) => State::Over(Status(status)),
            Answer::Claimed(message, status) => {
                self.label.envelope = Envelope::of(&status);
                State::Holds(Parcel { label: self.label, body: Body::InMpi(message, status) })
            }
            Answer::Matched(request) => State::Arriving(request),
            Answer::Posted(request) => State::Posted(request),
            Answer::Failed(code) => State::Failed(code),
            Answer::Withdrawn => State::Stopped,
        };
    }

    /// Brings the state up to date, and returns whether it is final.
    pub unsafe fn advance(&mut self) -> bool {
        if let State::Queued(receiver) = &self.state {
            let Some(answer) = receiver.answer() else { return false };
            self.take_answer(answer);
        }
        if engine::are_receives_ended() {
            // SAFETY: the caller's promise.
            unsafe { self.cancel() };
        }
        let (State::Posted(request) | State::Cancelled(request) | State::Arriving(request)) = &mut self.state else {
            return true;
        };
        // A test that fails may leave the envelope as it is.
        let Envelope { source, tag } = self.label.envelope;
        let (mut done, mut status) = (0, MPI_Status { MPI_SOURCE: source, MPI_TAG: tag, ..raw::empty_status() });
        let mut was_cancelled = 0;
        // SAFETY: the caller's promise, and the request is active, and ours alone.
        let code = unsafe { raw::transfer_test()(request, &mut done, &mut status) };
        if done == 0 && code == 0 {
            return false;
        } else if code == 0 && matches!(self.state, State::Cancelled(_)) {
            // SAFETY: MPI filled the status.
            unsafe { raw::MPI_Test_cancelled(&status, &mut was_cancelled) };
        }
        self.leave = None;
        if was_cancelled == 0 {
            self.label.envelope = Envelope::of(&status);
            // SAFETY: the caller's promise, and the request is done.
            unsafe { self.note_received(Error::check(code, &self.call).map(|()| Status(status))) };
        } else {
            self.state = State::Stopped;
        }
        true
    }

    /// MPI must be done with the room.
    unsafe fn note_received(&mut self, outcome: Result<Status>) {
        let mut room = self.goal.want().room().expect("only an entry with a room receives data");
        // SAFETY: the caller's promise.
        unsafe {
            room.as_mut().lend(&mut |place| {
                self.state = State::Received(buffer::after_receive(place, outcome.clone(), &self.call));
                0
            });
        }
    }

    /// Takes it out of the matching, if it is there. It makes no MPI call.
    pub fn withdraw(&mut self, litter: &mut Litter) {
        if let State::Queued(receiver) = &self.state {
            let (answer, woken) = receiver.withdraw();
            litter.push(Box::new(woken));
            self.take_answer(answer);
        }
    }

    /// Keeps it from matching a message, unless it has one, and returns whether its state is final.
    pub unsafe fn stop(&mut self, litter: &mut Litter) -> bool {
        self.withdraw(litter);
        // SAFETY: the caller's promise.
        unsafe {
            if matches!(self.state, State::Posted(_)) && !self.advance() {
                self.cancel();
            }
            self.advance()
        }
    }

    unsafe fn cancel(&mut self) {
        if let State::Posted(mut request) = self.state {
            // SAFETY: the caller's promise, and the request is an active receive.
            unsafe { raw::MPI_Cancel(&mut request) };
            self.state = State::Cancelled(request);
        }
    }

    /// Gives a message to an entry that is stopped, or whose own has been taken out. A probe gives it back.
    pub unsafe fn adopt(&mut self, parcel: Parcel, litter: &mut Litter) -> Option<Parcel> {
        if let Goal::Status = self.goal {
            self.state = State::Over(parcel.status());
            return Some(parcel);
        }
        self.label = parcel.label;
        // SAFETY: the caller's promise, and MPI is done with the room.
        unsafe {
            match (self.goal.want().room(), parcel.body) {
                (None, body) => self.state = State::Holds(Parcel { body, ..parcel }),
                (Some(room), Body::InMpi(message, status)) => {
                    self.take_answer(Answer::start(room, Answer::Matched, |at, request| {
                        at.take(message, &status, request)
                    }));
                }
                (Some(mut room), Body::Received(mut first, outcome)) => {
                    let outcome = outcome.and_then(|status| copy(&mut *first, status, room.as_mut(), &self.call));
                    self.note_received(outcome);
                    litter.push(first);
                }
            }
        }
        None
    }

    /// Whether its state is final, and it has a message that was surely sent after that one.
    pub fn has_later_than(&self, label: Label) -> bool {
        matches!(self.state, State::Received(_) | State::Holds(_)) && label.precedes(self.label)
    }

    /// Takes out the message of an entry whose state is final, and leaves its room free.
    pub unsafe fn evict(&mut self) -> Option<Parcel> {
        match (mem::replace(&mut self.state, State::Stopped), self.goal.want().room()) {
            (State::Holds(parcel), _) => Some(parcel),
            (State::Received(outcome), Some(mut room)) => {
                // SAFETY: the caller's promise, and MPI is done with the room.
                Some(Parcel { label: self.label, body: unsafe { Body::evict(room.as_mut(), outcome, &self.call) } })
            }
            _ => None,
        }
    }

    /// The message, if any, of an entry that was dropped and whose state is final.
    pub fn into_parcel(self, litter: &mut Litter) -> Option<Parcel> {
        // SAFETY: it came from a `Box`, which its owner has given up, and MPI is done with it.
        let room = if let Goal::Owned(room) = self.goal { Some(unsafe { Box::from_raw(room.as_ptr()) }) } else { None };
        match (self.state, room) {
            (State::Holds(parcel), _) => Some(parcel),
            (State::Received(outcome), Some(room)) => {
                Some(Parcel { label: self.label, body: Body::Received(room, outcome) })
            }
            (_, room) => {
                litter.extend(room.map(|room| room as Box<dyn Send>));
                None
            }
        }
    }
}
