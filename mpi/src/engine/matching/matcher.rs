//! Finds the messages for one communicator's receivers.
//!
//! A *look* is a probe with as few wildcards as cover every receiver. It shows the next message, which goes to the
//! earliest receiver that accepts it. A message that nobody wants cannot be taken, since it could not be given back,
//! and so it hides those behind it:
//!
//! | The look is | Then | Why |
//! |---|---|---|
//! | Blocked, but has moved | A small share of the time goes to a *sweep*, which probes for one envelope after another | The message is early, and its receiver comes within a turn |
//! | Stuck | Up to half of the time does | Nothing else could find what lies behind it |
//! | Hiding a good part of the traffic | The receivers are posted, and new ones too while unreceived messages lie about | MPI searches once for each, and a sweep again and again |
//!
//! Every unsafe method here needs a caller that may call MPI, inside `gate::exclusive`.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::time::Instant;

use mpi::ffi::{MPI_Comm, MPI_Message, MPI_Status};
use mpi::{Rank, Tag};
use roving_sync::TimeShare;

use super::accepted::Accepted;
use super::quota::Quota;
use super::receiver::{Queued, is_cheap_to_post};
use super::table::{Place, Table};
use super::{Answer, Envelope, Receiver, Want, Woken};
use crate::raw;

/// How many messages one round delivers, so that their ULTs answer while the peer is still sending.
const BATCH: usize = 64;
/// After so many passes of the sweep have found something behind one message, the receivers are posted.
const FRUITFUL_PASSES: u32 = 4;
/// They are also posted if the sweep lately finds more than one message in so many.
const HIDDEN_WEIGHT: usize = 8;
/// So many new receives are then posted, before one probe asks whether that is still needed.
const POSTING_SPELL: u32 = 64;
/// Open MPI's probe for any source visits every rank. It visits about this many in the time of one more probe.
const RANKS_PER_PROBE: usize = 64;

const RECEIVES: usize = 0;

/// A table, and a place in it.
type Position = (usize, Place);

pub(super) struct Matcher {
    comm: MPI_Comm,
    /// The receives, and then the probes. A probe cannot be posted, so it gets only what no receive accepts.
    tables: [Table<Queued>; 2],
    /// How many of the receives will not be withdrawn.
    settled: usize,
    pub quota: Quota,
    pub accepted: Accepted,
    /// What the look names. Each covers every receiver since there was last none.
    sources: Vec<Rank>,
    tag: Tag,
    /// The last message at which a look was blocked.
    unwanted: Option<Envelope>,
    /// How much is left of a spell in which every receive is posted.
    spell: u32,
    traits: Option<Traits>,
    sweep: Sweep,
}

// SAFETY: a handle means the same on every thread.
unsafe impl Send for Matcher {}

/// What is asked of MPI once, when a communicator first has a receiver.
#[derive(Clone, Copy)]
struct Traits {
    /// How many sources a look may name, before it takes any.
    most_sources: usize,
    /// Whether the program has promised to use no wildcard of some kind, so that there can be no look.
    forbids_wildcards: bool,
}

#[derive(Default)]
struct Sweep {
    cursor: Position,
    time_share: TimeShare,
    /// How many probes are left in this pass, and whether it has found anything.
    left: usize,
    has_found: bool,
    /// Since the look last moved: when the next probe is due whatever the share of time, and how many passes found anything.
    owed_at: Option<Instant>,
    fruitful_passes: u32,
    /// Each message that it finds adds its weight, and each that the look finds takes one off.
    hidden: usize,
}

/// Which receivers to post.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Posting {
    All,
    /// Those that will not be withdrawn. None of them can take a message from an earlier one that may be.
    Settled,
}

/// What a probe found.
pub(super) enum Probed {
    Nothing,
    Found(MPI_Status),
    Failed(i32),
}

/// `MPI_Iprobe`, or `MPI_Improbe` if there is a place for the handle.
#[inline(always)]
pub(super) unsafe fn probe(comm: MPI_Comm, wanted: Envelope, message: Option<&mut MPI_Message>) -> Probed {
    let (Envelope { source, tag }, mut found, mut status) = (wanted, 0, raw::empty_status());
    // SAFETY: the caller's promise, and the calls write only these locals and the handle.
    let code = unsafe {
        match message {
            Some(message) => raw::MPI_Improbe(source, tag, comm, &mut found, message, &mut status),
            None => raw::MPI_Iprobe(source, tag, comm, &mut found, &mut status),
        }
    };
    match (code, found) {
        (0, 0) => Probed::Nothing,
        (0, _) => Probed::Found(status),
        _ => Probed::Failed(code),
    }
}

impl Matcher {
    pub fn new(comm: MPI_Comm) -> Self {
        let (tables, quota, accepted, sources, sweep) = Default::default();
        Self {
            comm,
            tables,
            settled: 0,
            quota,
            accepted,
            sources,
            tag: 0,
            unwanted: None,
            spell: 0,
            traits: None,
            sweep,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tables.iter().all(Table::is_empty)
    }

    #[inline]
    fn may_look(&self) -> bool {
        self.traits.is_some_and(|traits| !traits.forbids_wildcards)
    }

    /// Whether a new receive had better be posted, if it overtakes nobody.
    #[inline]
    pub unsafe fn has_room(&mut self, is_cheap: bool) -> bool {
        if self.spell == 0 {
            return is_cheap && self.quota.has_room();
        }
        self.spell -= 1;
        if self.spell == 0 {
            let any = Envelope { source: raw::any_source(), tag: raw::any_tag() };
            // SAFETY: the caller's promise.
            if !self.may_look() || matches!(unsafe { probe(self.comm, any, None) }, Probed::Found(_)) {
                self.spell = POSTING_SPELL;
            }
        }
        true
    }

    /// The receiver's arguments must be ones that MPI accepts.
    #[inline]
    pub unsafe fn push(&mut self, receiver: Queued, woken: &mut Woken) {
        let wanted @ Envelope { source, tag } = receiver.wanted;
        // SAFETY: the caller's promise.
        let traits = *self.traits.get_or_insert_with(|| unsafe { Traits::of(self.comm) });
        if self.is_empty() {
            self.sources.clear();
            self.tag = tag;
        } else if self.tag != tag {
            self.tag = raw::any_tag();
        }
        if !self.sources.iter().any(|&named| named == source || named == raw::any_source()) {
            let is_any = source == raw::any_source() || self.sources.len() == traits.most_sources;
            if is_any {
                self.sources.clear();
            }
            self.sources.push(if is_any { raw::any_source() } else { source });
        }
        self.settled += usize::from(matches!(receiver.want, Want::Data(_)));
        let table = table_of(receiver.want);
        if table == RECEIVES {
            receiver.number.set(self.quota.begin(false));
        }
        let place = self.tables[table].push(receiver.wanted, receiver);
        self.receiver((table, place)).place.set(place);
        // Or a receiver with a backlog would get only one message for each turn of its worker.
        if self.unwanted.take_if(|message| wanted.overlaps(*message)).is_some() {
            // SAFETY: the caller's promise.
            unsafe { self.round(false, woken) };
        }
    }

    #[inline]
    fn receiver(&self, (table, place): Position) -> &Queued {
        self.tables[table].get(place).expect("the table has just given this place")
    }

    /// Who is to have a message.
    #[inline]
    fn earliest(&self, message: &MPI_Status) -> Option<Position> {
        (0..2).find_map(|table| Some((table, self.tables[table].earliest(Envelope::of(message))?)))
    }

    fn envelope_count(&self) -> usize {
        self.tables.iter().map(Table::envelope_count).sum()
    }

    /// Takes a receiver out. The caller of the round wakes it, once the lock has been released.
    #[inline]
    fn answer(&mut self, (table, place): Position, answer: Answer, woken: &mut Woken) {
        let receiver = self.tables[table].remove(place);
        self.settled -= usize::from(matches!(receiver.want, Want::Data(_)));
        if table == RECEIVES {
            self.quota.end(receiver.number.get(), false);
        }
        // SAFETY: we hold the lock, and its owner reads this only afterwards.
        unsafe { *receiver.answer.get() = Some(answer) };
        woken.push(receiver);
    }

    /// Gives one answer to all that `is_meant` accepts.
    #[cold]
    pub fn answer_all(&mut self, is_meant: impl Fn(&Queued) -> bool, answer: Answer, woken: &mut Woken) {
        for table in 0..2 {
            for place in self.tables[table].in_order() {
                if is_meant(self.receiver((table, place))) {
                    self.answer((table, place), answer, woken);
                }
            }
        }
    }

    pub fn withdraw(&mut self, receiver: &Receiver, woken: &mut Woken) {
        let (table, place) = (table_of(receiver.want), receiver.place.get());
        if self.tables[table].get(place).is_some_and(|queued| std::ptr::eq(&**queued, receiver)) {
            self.answer((table, place), Answer::Withdrawn, woken);
        }
    }

    /// Delivers what has come.
    #[inline]
    pub unsafe fn round(&mut self, posts_always: bool, woken: &mut Woken) {
        // SAFETY: the caller's promise.
        unsafe {
            if posts_always || !self.may_look() {
                self.post(Posting::Settled, woken);
            }
            if !self.may_look() {
                return self.sweep(true, woken);
            }
            let (before, mut is_blocked) = (woken.delivered(), false);
            for index in 0..self.sources.len() {
                is_blocked |= self.look(Envelope { source: self.sources[index], tag: self.tag }, woken);
            }
            let is_stuck = is_blocked && woken.delivered() == before;
            self.sweep.hidden = self.sweep.hidden.saturating_sub(woken.delivered() - before);
            if !is_stuck {
                (self.sweep.owed_at, self.sweep.fruitful_passes) = (None, 0);
            }
            if is_blocked {
                self.sweep(is_stuck || self.spell > 0, woken);
            }
        }
    }

    /// Delivers a batch of the messages that a probe shows, and returns whether it came to one that nobody wants.
    #[inline]
    unsafe fn look(&mut self, wanted: Envelope, woken: &mut Woken) -> bool {
        for _ in 0..BATCH {
            if self.is_empty() {
                break;
            }
            // SAFETY: the caller's promise.
            unsafe {
                match probe(self.comm, wanted, None) {
                    Probed::Found(status) if self.deliver(&status, woken) => {}
                    Probed::Found(status) => {
                        self.unwanted = Some(Envelope::of(&status));
                        return true;
                    }
                    Probed::Nothing => break,
                    Probed::Failed(code) => {
                        self.answer_all(|each| each.wanted.overlaps(wanted), Answer::Failed(code), woken)
                    }
                }
            }
        }
        false
    }

    /// Probes for one envelope after another, while the share of time lasts and at most to the end of a pass.
    #[inline(never)]
    unsafe fn sweep(&mut self, is_stuck: bool, woken: &mut Woken) {
        let mut now = Instant::now();
        // A probe that misses walks all that has come, so the look is first given as long to move.
        let mut is_owed = is_stuck && *self.sweep.owed_at.get_or_insert(now + self.sweep.time_share.last_cost()) <= now;
        if self.sweep.left == 0 {
            self.sweep.fruitful_passes += u32::from(std::mem::take(&mut self.sweep.has_found));
            self.sweep.left = self.envelope_count();
        }
        while !self.is_empty() && self.sweep.left > 0 && (is_owed || self.sweep.time_share.is_due(now)) {
            let (wanted, before) = (self.next_envelope(), woken.delivered());
            // SAFETY: the caller's promise.
            unsafe { self.look(wanted, woken) };
            self.sweep.has_found |= woken.delivered() > before;
            self.sweep.hidden += HIDDEN_WEIGHT * usize::from(woken.delivered() > before);
            self.sweep.left = (self.sweep.left - 1).min(self.envelope_count());
            (now, is_owed) = (self.sweep.time_share.charge(now), false);
            self.sweep.owed_at = is_stuck.then(|| now + self.sweep.time_share.last_cost());
        }
        // The more there are, the longer posting them is felt, so the more evidence it takes.
        let is_much_hidden =
            self.sweep.hidden > HIDDEN_WEIGHT * (FRUITFUL_PASSES as usize + self.envelope_count() / 32);
        if is_much_hidden || self.sweep.fruitful_passes >= FRUITFUL_PASSES {
            (self.spell, self.sweep.hidden, self.sweep.fruitful_passes) = (POSTING_SPELL, 0, 0);
            // SAFETY: the caller's promise.
            unsafe { self.post(Posting::Settled, woken) };
        }
    }

    /// The sweep's next envelope, going round both tables. They must not both be empty.
    fn next_envelope(&mut self) -> Envelope {
        loop {
            let (table, place) = &mut self.sweep.cursor;
            match self.tables[*table].next_envelope(place) {
                Some(wanted) => return wanted,
                None => self.sweep.cursor = (1 - *table, 0),
            }
        }
    }

    /// Serves the earliest receiver that accepts a message which a probe has shown. Returns whether there is one.
    #[inline]
    pub unsafe fn deliver(&mut self, seen: &MPI_Status, woken: &mut Woken) -> bool {
        let Some(mut position) = self.earliest(seen) else { return false };
        let (comm, asked, want) = (self.comm, self.tables[position.0].wanted(position.1), self.receiver(position).want);
        // With its own tag, since a receiver of any tag must get the sender's first message, which may be another.
        let wanted = Envelope { source: seen.MPI_SOURCE, tag: asked.tag };
        let (claims, mut message) = (!matches!(want, Want::Status), raw::message_null());
        // SAFETY: the caller's promise. A receiver's room is ours to lend while it is in the table.
        unsafe {
            // With no wildcard it can take no other's message, so one call does.
            if let Want::Data(room) = want
                && asked.shape() == 0
                && is_cheap_to_post(room)
            {
                self.answer(
                    position,
                    Answer::start(room, Answer::Posted, |at, request| at.post(asked, comm, request)),
                    woken,
                );
                return true;
            }
            let status = match probe(self.comm, wanted, claims.then_some(&mut message)) {
                Probed::Found(status) => status,
                // Somebody has taken it who does not go through us.
                Probed::Nothing => return true,
                Probed::Failed(code) => {
                    self.answer(position, Answer::Failed(code), woken);
                    return true;
                }
            };
            let mut is_earliest = status.MPI_TAG == seen.MPI_TAG;
            loop {
                if !is_earliest {
                    position = self.earliest(&status).expect("the receiver that it was probed for accepts it");
                }
                let answer = match self.receiver(position).want {
                    Want::Status => Answer::Seen(status),
                    _ if !claims => return self.deliver(&status, woken),
                    Want::Message => Answer::Claimed(message, status),
                    Want::Data(room) | Want::DataUnlessWithdrawn(room) => {
                        Answer::start(room, Answer::Matched, |place, request| place.take(message, &status, request))
                    }
                };
                self.answer(position, answer, woken);
                // A message that has been claimed must end with somebody who takes it.
                if !claims || !matches!(answer, Answer::Seen(_)) {
                    return true;
                }
                is_earliest = false;
            }
        }
    }

    /// Whether a receive that is posted now could take a message from a receiver.
    #[inline]
    pub fn overlaps(&mut self, wanted: Envelope) -> bool {
        !self.tables[RECEIVES].is_empty() && self.tables[RECEIVES].overlaps(wanted)
    }

    /// Posts receives, in order.
    #[inline(never)]
    pub unsafe fn post(&mut self, posting: Posting, woken: &mut Woken) {
        if posting == Posting::Settled && self.settled == 0 {
            return;
        }
        for place in self.tables[RECEIVES].in_order() {
            let Receiver { want, wanted, comm, .. } = **self.receiver((RECEIVES, place));
            let Some(room) = want.room().filter(|_| posting == Posting::All || matches!(want, Want::Data(_))) else {
                continue;
            };
            // SAFETY: the caller's promise, and the room is ours to lend.
            let answer = unsafe { Answer::start(room, Answer::Posted, |at, request| at.post(wanted, comm, request)) };
            self.answer((RECEIVES, place), answer, woken);
            woken.discount();
        }
    }

    /// Forgets what MPI has said of the communicator.
    pub fn forget(&mut self) {
        (self.traits, self.accepted, self.spell) = Default::default();
    }
}

#[inline]
fn table_of(want: Want) -> usize {
    want.room().is_none().into()
}

impl Traits {
    #[cold]
    unsafe fn of(comm: MPI_Comm) -> Self {
        let mut size = 0;
        // SAFETY: the communicator is valid.
        unsafe {
            raw::MPI_Comm_size(comm, &mut size);
            Self { most_sources: 1 + size as usize / RANKS_PER_PROBE, forbids_wildcards: forbids_wildcards(comm) }
        }
    }
}

/// Whether the program has promised to use no wildcard of some kind on this communicator, which must be valid.
pub(crate) unsafe fn forbids_wildcards(comm: MPI_Comm) -> bool {
    let mut info = raw::info_null();
    // SAFETY: the caller's promise. The text has room for its terminator, and the info is ours to free.
    unsafe {
        if raw::MPI_Comm_get_info(comm, &mut info) != 0 {
            return false;
        }
        let asserts = |key: &CStr| {
            let mut text = [0_u8; 6];
            raw::MPI_Info_get(info, key.as_ptr(), text.len() as i32 - 1, text.as_mut_ptr().cast(), &mut 0);
            text.starts_with(b"true") || text.starts_with(b"1")
        };
        let forbids = asserts(c"mpi_assert_no_any_source") || asserts(c"mpi_assert_no_any_tag");
        raw::MPI_Info_free(&mut info);
        forbids
    }
}
