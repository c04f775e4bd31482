//! A communicator's receives that can be dropped, and all that a drop can concern.
//!
//! MPI cannot put a message back. So the message of a dropped receive is offered to the later ones, in order. One that
//! has no message takes it. One that has a later message of the same sender swaps, and that is offered on. What is
//! left is kept for the receives and probes to come. Until all that is done, nothing on the communicator is reported.
//!
//! Every unsafe method here needs a caller that may call MPI.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mpi::ffi::MPI_Comm;
use roving::ThreadLevel;

use super::entry::{Entry, Goal, Litter, State};
use super::parcel::{Label, Parcel};
use crate::engine::Lock;
use crate::engine::matching::{Answer, Envelope, Leave, Receiver, Table};
use crate::reason::Reason;
use crate::{Error, Result, Status, gate, raw};

pub(crate) struct Ledger {
    book: Lock<Book>,
    /// Whether it has anything but probes. Written under the lock.
    is_in_use: AtomicBool,
}

#[derive(Default)]
struct Book {
    /// By their numbers, which are in the order of their starts.
    entries: BTreeMap<u64, Entry>,
    next_number: u64,
    /// The envelopes of those that take a message.
    takers: Table<()>,
    /// Those that have been dropped, until it is known whether they have a message.
    dropped: VecDeque<(u64, Entry)>,
    /// A message that is being offered, and the number of the entry that last had it.
    offered: Option<(u64, Parcel)>,
    /// In the order of the receives that first matched them.
    kept: VecDeque<Parcel>,
}

/// What an entry gives in the end.
pub(crate) enum Found {
    Status(Status),
    Parcel(Parcel),
}

/// Whether a posted receive can be cancelled safely. Open MPI loses messages if another thread drives progress.
fn can_cancel() -> bool {
    !raw::is_open_mpi() || gate::level() < ThreadLevel::Multiple
}

impl Default for Ledger {
    fn default() -> Self {
        Self { book: Lock::new(Book::default()), is_in_use: AtomicBool::new(false) }
    }
}

impl Ledger {
    /// Whether a drop could ever concern a receive that starts now. If not, a blocking one needs no entry.
    #[inline(always)]
    pub fn concerns(&self, wanted: Envelope) -> bool {
        let concerns = |book: &mut Book, _: &mut Litter| {
            !book.is_settled() || book.takers.overlaps(wanted) || book.find_kept(wanted).is_some()
        };
        self.is_in_use.load(Relaxed) && self.with_book(concerns)
    }

    fn with_book<T>(&self, change: impl FnOnce(&mut Book, &mut Litter) -> T) -> T {
        let mut litter = Vec::new();
        let result = gate::exclusive(|| {
            let mut book = self.book.lock();
            let result = change(&mut book, &mut litter);
            self.is_in_use.store(!book.takers.is_empty() || !book.is_settled() || !book.kept.is_empty(), Relaxed);
            result
        });
        // These are other callers' buffers, and our caller may have lent MPI memory that it must not unwind past.
        for each in litter {
            _ = catch_unwind(AssertUnwindSafe(|| drop(each)));
        }
        result
    }

    /// Starts an entry, on this very message if one is given. Returns its number, and its receiver if it is queued.
    ///
    /// MPI must accept the envelope.
    pub unsafe fn start(
        &self,
        call: Reason,
        (comm, wanted): (MPI_Comm, Envelope),
        goal: Goal,
        message: Option<Parcel>,
    ) -> (u64, Option<Arc<Receiver>>) {
        self.with_book(|book, litter| {
            let number = book.next_number;
            book.next_number += 1;
            let seat = (!matches!(goal, Goal::Status)).then(|| book.takers.push(wanted, ()));
            let label = Label { envelope: wanted, first_number: number, first_wanted: wanted };
            let (state, is_made_to_fit) = (State::Stopped, message.is_some());
            let mut entry = Entry { call, wanted, goal, state, label, is_made_to_fit, seat, leave: None };
            // SAFETY: the caller's promise.
            unsafe {
                match message.or_else(|| book.take_kept(wanted)) {
                    Some(parcel) => entry.adopt(parcel, litter).into_iter().for_each(|parcel| book.keep(parcel)),
                    None => entry.begin(comm),
                }
            }
            let receiver = if let State::Queued(receiver) = &entry.state { Some(receiver.clone()) } else { None };
            book.entries.insert(number, entry);
            (number, receiver)
        })
    }

    /// Whether [`report`](Self::report) would give something, or has.
    pub unsafe fn is_ready(&self, number: u64) -> bool {
        // SAFETY: the caller's promise.
        self.with_book(|book, litter| unsafe { book.is_ready(number, litter) })
    }

    /// Takes out an entry if it is done, and gives what it has found.
    pub unsafe fn report(&self, number: u64) -> Option<Result<Found>> {
        self.with_book(|book, litter| {
            // SAFETY: the caller's promise.
            let entry = unsafe { book.is_ready(number, litter) }.then(|| book.remove(number))??;
            Some(match entry.state {
                State::Over(status) => Ok(Found::Status(status)),
                State::Failed(code) => Err(Error::from_code(code, &entry.call)),
                State::Received(outcome) => outcome.map(Found::Status),
                State::Holds(parcel) => Ok(Found::Parcel(parcel)),
                _ => Err(Error::cut_short(entry.call)),
            })
        })
    }

    /// Gives up an entry, unless it has been reported. Returns whether [`settle`](Self::settle) is still to be called.
    ///
    /// It never waits, and it calls MPI only if the caller `may_call` it.
    pub unsafe fn give_up(&self, number: u64, may_call: bool) -> bool {
        self.with_book(|book, litter| {
            let Some(mut entry) = book.remove(number) else { return false };
            // At once, so that it takes no message that is meant for its successor.
            entry.withdraw(litter);
            if let State::Stopped = entry.state {
                entry.into_parcel(litter);
                return false;
            }
            // SAFETY: the caller's promise.
            unsafe {
                if may_call {
                    entry.stop(litter);
                }
                book.dropped.push_back((number, entry));
                !(may_call && book.settle(litter))
            }
        })
    }

    /// Stops an entry, and moves any message out of its room, which it never uses again. Returns `false` while MPI
    /// still uses the room. The entry is then to be given up.
    pub unsafe fn vacate(&self, number: u64) -> bool {
        self.with_book(|book, litter| {
            let Some(entry) = book.entries.get_mut(&number) else { return true };
            // SAFETY: the caller's promise, and the message is moved only once the state is final.
            unsafe {
                if !entry.stop(litter) {
                    return false;
                }
                entry.state = entry.evict().map_or(State::Stopped, State::Holds);
                if let Goal::Owned(room) = std::mem::replace(&mut entry.goal, Goal::Parcel) {
                    litter.push(Box::from_raw(room.as_ptr()));
                }
            }
            true
        })
    }

    /// Goes on with what the drops have begun, and returns whether that is done.
    pub unsafe fn settle(&self) -> bool {
        // SAFETY: the caller's promise.
        self.with_book(|book, litter| unsafe { book.settle(litter) })
    }

    /// Gives the status of the first kept message with this envelope, if there is one, or else what `probe` does.
    pub unsafe fn probe(
        &self,
        wanted: Envelope,
        probe: impl FnOnce() -> Result<Option<Status>>,
    ) -> Result<Option<Status>> {
        let first_kept = |book: &mut Book, litter: &mut Litter| {
            // SAFETY: the caller's promise.
            unsafe { book.settle(litter) }.then(|| book.find_kept(wanted).map(|place| book.kept[place].status()))
        };
        match if self.is_in_use.load(Relaxed) { self.with_book(first_kept) } else { Some(None) } {
            Some(None) => probe(),
            kept => Ok(kept.flatten()),
        }
    }
}

impl Entry {
    /// Posts it, or else queues it.
    unsafe fn begin(&mut self, comm: MPI_Comm) {
        let (wanted, want) = (self.wanted, self.goal.want());
        // SAFETY: the caller's promise, and the room is the entry's.
        unsafe {
            if wanted.source == raw::proc_null() {
                // MPICH 4.0 gives a nonblocking receive from nobody a wrong status.
                let mut status = raw::empty_status();
                let code = raw::MPI_Iprobe(wanted.source, wanted.tag, comm, &mut 0, &mut status);
                self.state = if code == 0 { State::Over(Status(status)) } else { State::Failed(code) };
            } else if let Some(room) = want.room().filter(|_| can_cancel())
                && let Some(leave) = Leave::to_post(comm, wanted, room)
            {
                self.leave = Some(leave);
                self.take_answer(Answer::start(room, Answer::Posted, |at, request| at.post(wanted, comm, request)));
            } else {
                let receiver = Arc::new(Receiver::new(comm, wanted, want));
                receiver.queue_shared();
                self.state = State::Queued(receiver);
            }
        }
    }
}

impl Book {
    fn remove(&mut self, number: u64) -> Option<Entry> {
        let entry = self.entries.remove(&number)?;
        if let Some(seat) = entry.seat {
            self.takers.remove(seat);
        }
        Some(entry)
    }

    fn find_kept(&self, wanted: Envelope) -> Option<usize> {
        let is_somebody = wanted.source != raw::proc_null();
        self.kept.iter().position(|parcel| is_somebody && wanted.overlaps(parcel.label.envelope))
    }

    fn take_kept(&mut self, wanted: Envelope) -> Option<Parcel> {
        self.kept.remove(self.find_kept(wanted)?)
    }

    fn keep(&mut self, parcel: Parcel) {
        let place = self.kept.partition_point(|other| other.label.first_number < parcel.label.first_number);
        self.kept.insert(place, parcel);
    }

    fn is_settled(&self) -> bool {
        self.dropped.is_empty() && self.offered.is_none()
    }

    unsafe fn is_ready(&mut self, number: u64, litter: &mut Litter) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.settle(litter) && self.entries.get_mut(&number).is_none_or(|entry| entry.advance()) }
    }

    /// Returns `false` if it has to wait for a receive that is still under way.
    unsafe fn settle(&mut self, litter: &mut Litter) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            while !self.is_settled() {
                if let Some((giver, parcel)) = self.offered.take() {
                    if !self.offer(giver, parcel, litter) {
                        return false;
                    }
                } else if !self.dropped.iter_mut().fold(true, |all, (_, entry)| entry.stop(litter) && all) {
                    return false;
                } else if let Some((number, entry)) = self.dropped.pop_front() {
                    self.offered = entry.into_parcel(litter).map(|parcel| (number, parcel));
                }
            }
        }
        true
    }

    /// Returns `false`, and leaves a message on offer, if it comes to a receive that is still under way.
    unsafe fn offer(&mut self, mut giver: u64, mut parcel: Parcel, litter: &mut Litter) -> bool {
        // The later receives, and then every probe.
        let is_probe = |entry: &Entry| entry.goal.want().room().is_none();
        let receives = self.entries.range(giver..).filter(|(_, entry)| !is_probe(entry));
        let heirs = receives.chain(self.entries.iter().filter(|(_, entry)| is_probe(entry)));
        for number in Vec::from_iter(heirs.map(|(&number, _)| number)) {
            let entry = self.entries.get_mut(&number).expect("none is removed meanwhile");
            if entry.is_made_to_fit || !entry.wanted.overlaps(parcel.label.envelope) {
                continue;
            }
            // SAFETY: the caller's promise, and an entry is changed only once its state is final.
            unsafe {
                if !entry.stop(litter) {
                    self.offered = Some((giver, parcel));
                    return false;
                }
                let is_free =
                    matches!(entry.state, State::Stopped | State::Over(_)) && entry.wanted.source != raw::proc_null();
                if is_free || entry.has_later_than(parcel.label) {
                    let own = entry.evict();
                    giver = if own.is_some() { number } else { giver };
                    let Some(next) = entry.adopt(parcel, litter).or(own) else { return true };
                    parcel = next;
                }
            }
        }
        self.keep(parcel);
        true
    }
}
