//! Matches messages with the receives and probes that wait for them, by envelope, in constant time.
//!
//! MPI searches its posted receives one by one. So only a communicator's first few are posted, and the rest wait here
//! as [`Receiver`]s, in a hash table. Every poller delivers for all of them, as `matcher` describes.
//!
//! MPI's order holds because a receive is posted only once every earlier receiver that could lose a message to it has
//! been. Any MPI call advances a posted receive, but only `poll` advances a receiver. So at `MPI_THREAD_MULTIPLE`
//! the service thread polls when nobody else does, and below it a call that holds its thread first posts them all.
//!
//! Every unsafe function here needs a caller that may call MPI.
#![allow(unsafe_code)]

mod accepted;
mod envelope;
mod matcher;
mod quota;
mod receiver;
mod table;

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

pub use envelope::Envelope;
pub(crate) use matcher::forbids_wildcards;
use matcher::{Matcher, Posting, Probed};
use mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Message, MPI_Status};
use receiver::Queued;
pub use receiver::{Answer, Place, Receiver, Room, Want, Woken};
use rustc_hash::{FxBuildHasher, FxHashMap};

pub(crate) use table::{Place as Seat, Table};

use super::lane::Lane;
use super::lock::Lock;
use super::service;
use crate::buffer::overrun;
use crate::reason::{Reason, number};
use crate::{gate, raw};

/// Communicators are spread over these, so that they seldom share a lock.
static STRIPES: [Stripe; u64::BITS as usize] = [const { Stripe::new() }; _];
/// A bit for each stripe that has receivers, or had at its last round. Written under that stripe's lock.
static BUSY: AtomicU64 = AtomicU64::new(0);
static POSTS_ALWAYS: AtomicBool = AtomicBool::new(false);

#[repr(align(128))]
struct Stripe {
    matchers: Lock<FxHashMap<usize, Box<Matcher>>>,
    /// Whether it has had a round since the service thread last looked.
    is_polled: AtomicBool,
    /// Whether its one [`Grant::Spare`] is taken. It orders nothing.
    lacks_spare: AtomicBool,
}

impl Stripe {
    const fn new() -> Self {
        let matchers = Lock::new(FxHashMap::with_hasher(FxBuildHasher));
        Self { matchers, is_polled: AtomicBool::new(false), lacks_spare: AtomicBool::new(false) }
    }
}

#[inline]
fn index_of(comm: MPI_Comm) -> usize {
    ((number(comm) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - STRIPES.len().ilog2())) as usize
}

#[inline]
fn busy_stripes() -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(BUSY.load(Relaxed)), |bits| Some(bits & bits.wrapping_sub(1)));
    rest.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
}

/// Whether any communicator may have receivers.
#[inline]
pub fn has_receivers() -> bool {
    BUSY.load(Relaxed) != 0
}

/// Whether this one may, and the caller is not a callback from inside their round.
#[inline]
fn is_busy(comm: MPI_Comm) -> bool {
    BUSY.load(Relaxed) >> index_of(comm) & 1 != 0 && !is_inside_round(comm)
}

/// Whether the caller is a callback from inside the round that serves this communicator. It can queue no receiver.
#[inline]
pub fn is_inside_round(comm: MPI_Comm) -> bool {
    STRIPES[index_of(comm)].matchers.is_held_by_caller()
}

/// Runs `change` under the lock, and then wakes those that it has answered.
#[inline(always)]
fn with_matcher<R>(comm: MPI_Comm, change: impl FnOnce(&mut Matcher, &mut Woken) -> R) -> R {
    let mut woken = Woken::default();
    gate::exclusive(
        #[inline(always)]
        || {
            let mut matchers = STRIPES[index_of(comm)].matchers.lock();
            let matcher = match matchers.get_mut(&number(comm)) {
                Some(matcher) => matcher,
                None => add_matcher(&mut matchers, comm),
            };
            change(matcher, &mut woken)
        },
    )
}

#[cold]
fn add_matcher(matchers: &mut FxHashMap<usize, Box<Matcher>>, comm: MPI_Comm) -> &mut Matcher {
    matchers.entry(number(comm)).or_insert(Box::new(Matcher::new(comm)))
}

/// Has every receive posted that can be.
pub(super) fn post_always() {
    POSTS_ALWAYS.store(true, Relaxed);
}

/// Leave to post one receive. It is to be kept until that receive is over.
#[derive(Debug)]
pub struct Leave(Grant);

#[derive(Debug)]
enum Grant {
    /// From the communicator's quota, with the receive's number there.
    Counted(MPI_Comm, u32),
    /// For one receive of a stripe that has no receivers. A lone caller thus takes no lock between a message and its answer.
    Spare(&'static AtomicBool),
    /// For a callback from inside a round.
    Uncounted,
}

impl Leave {
    /// Gives `None` if the receive is to be a [`Receiver`].
    pub(crate) unsafe fn to_post(comm: MPI_Comm, wanted: Envelope, room: NonNull<dyn Room>) -> Option<Self> {
        // SAFETY: the caller's promise.
        with_matcher(comm, |matcher, _| unsafe { Self::ask(matcher, comm, wanted, receiver::is_cheap_to_post(room)) })
    }

    #[inline]
    unsafe fn ask(matcher: &mut Matcher, comm: MPI_Comm, wanted: Envelope, is_cheap: bool) -> Option<Self> {
        // SAFETY: the caller's promise.
        let is_granted =
            (unsafe { matcher.has_room(is_cheap) } || POSTS_ALWAYS.load(Relaxed)) && !matcher.overlaps(wanted);
        is_granted.then(|| Self(Grant::Counted(comm, matcher.quota.begin(true))))
    }
}

/// How a blocking receive goes on.
pub(super) enum Begun {
    ToPost(Leave),
    Queued,
    /// MPI has yet to accept such arguments on this communicator, so it has not been queued.
    Unchecked,
}

impl Drop for Leave {
    #[inline]
    fn drop(&mut self) {
        match self.0 {
            Grant::Counted(comm, begun) => {
                if let Some(matcher) = STRIPES[index_of(comm)].matchers.lock().get_mut(&number(comm)) {
                    matcher.quota.end(begun, true);
                }
            }
            Grant::Spare(is_taken) => is_taken.store(false, Relaxed),
            Grant::Uncounted => {}
        }
    }
}

impl Receiver {
    /// Queues it. The caller must then [`wait`](Self::wait).
    ///
    /// # Safety
    ///
    /// MPI must accept its arguments, and its source must not be `MPI_PROC_NULL`. Its room, which another thread may
    /// lend to MPI, must be left alone until it has its answer.
    #[inline]
    pub unsafe fn queue(&self) {
        // SAFETY: the caller's promise.
        unsafe { push(Queued::Borrowed(NonNull::from(self))) };
    }

    /// Queues one that wants data in `place`, unless it may be posted, or has arguments that MPI may refuse.
    #[inline(always)]
    pub(super) unsafe fn begin(&self, place: Place) -> Begun {
        let (lacks_spare, is_cheap) = (&STRIPES[index_of(self.comm)].lacks_spare, overrun::is_cheap(place));
        if is_inside_round(self.comm) {
            return Begun::ToPost(Leave(Grant::Uncounted));
        } else if is_cheap && !is_busy(self.comm) && !lacks_spare.load(Relaxed) {
            // Two threads may both take it, which only posts one more.
            lacks_spare.store(true, Relaxed);
            return Begun::ToPost(Leave(Grant::Spare(lacks_spare)));
        }
        let mut is_first = false;
        // SAFETY: the caller's promise.
        let begun = with_matcher(self.comm, |matcher, woken| unsafe {
            match Leave::ask(matcher, self.comm, self.wanted, is_cheap) {
                Some(leave) => Begun::ToPost(leave),
                None if !matcher.accepted.covers(place, self.wanted) => Begun::Unchecked,
                None => {
                    is_first = push_into(matcher, Queued::Borrowed(NonNull::from(self)), woken);
                    Begun::Queued
                }
            }
        });
        if is_first {
            service::watch_receivers();
        }
        begun
    }

    /// Notes that MPI has accepted its envelope, and a datatype that will stay valid if one is given.
    pub(super) fn note_accepted(&self, datatype: Option<MPI_Datatype>) {
        with_matcher(self.comm, |matcher, _| matcher.accepted.widen(datatype, self.wanted));
    }

    /// Like [`queue`](Self::queue), for one that nobody need wait for.
    pub(crate) unsafe fn queue_shared(self: &Arc<Self>) {
        // SAFETY: the caller's promise.
        unsafe { push(Queued::Shared(self.clone())) };
    }

    /// Waits for its answer.
    ///
    /// # Safety
    ///
    /// It must have been queued, and MPI must stay initialised meanwhile.
    #[inline(always)]
    pub unsafe fn wait(&self, reason: &Reason) -> Answer {
        // SAFETY: the caller's promise, and with no deadline the `sync` is complete afterwards.
        unsafe {
            Lane::current().wait_for_answer(reason, &self.sync);
            self.answer_unchecked()
        }
    }

    /// Takes out one that has been queued, unless it has left already, and gives its answer. It makes no MPI call.
    pub fn withdraw(&self) -> (Answer, Woken) {
        let mut woken = Woken::default();
        let answer = with_matcher(self.comm, |matcher, _| {
            matcher.withdraw(self, &mut woken);
            // SAFETY: we hold the lock, and it is out.
            unsafe { self.answer_unchecked() }
        });
        (answer, woken)
    }
}

unsafe fn push(receiver: Queued) {
    let comm = receiver.comm;
    // SAFETY: the caller's promise.
    if with_matcher(comm, |matcher, woken| unsafe { push_into(matcher, receiver, woken) }) {
        service::watch_receivers();
    }
}

/// Returns whether it is its stripe's first.
#[inline(always)]
unsafe fn push_into(matcher: &mut Matcher, receiver: Queued, woken: &mut Woken) -> bool {
    let bit = 1 << index_of(receiver.comm);
    // SAFETY: the caller's promise.
    unsafe { matcher.push(receiver, woken) };
    BUSY.load(Relaxed) & bit == 0 && BUSY.fetch_or(bit, Relaxed) & bit == 0
}

/// Delivers what has come, for every communicator that nobody else is polling. Returns how many receivers it woke.
#[inline]
pub(crate) unsafe fn poll() -> usize {
    // SAFETY: the caller's promise.
    busy_stripes().map(|index| unsafe { poll_stripe(index, true) }).sum()
}

/// Like [`poll`], for the next communicators in turn. A loop of tests thus advances all, and each test costs little.
#[inline]
pub(super) unsafe fn poll_one_stripe() {
    static NEXT: AtomicUsize = AtomicUsize::new(0);

    if let Some(index) = busy_stripes().find(|&index| index >= NEXT.load(Relaxed)).or_else(|| busy_stripes().next()) {
        NEXT.store(index + 1, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { poll_stripe(index, true) };
    }
}

/// Like [`poll`], for this communicator and few others.
pub(crate) unsafe fn poll_for(comm: MPI_Comm) {
    if is_busy(comm) {
        // SAFETY: the caller's promise.
        unsafe { poll_stripe(index_of(comm), true) };
    }
}

/// Like [`poll`], but only where nobody has polled since the last such call. Gives `None` if there is no such place.
pub(super) unsafe fn poll_neglected() -> Option<usize> {
    let neglected = busy_stripes().filter(|&index| !STRIPES[index].is_polled.swap(false, Relaxed));
    // SAFETY: the caller's promise.
    neglected.map(|index| unsafe { poll_stripe(index, false) }).reduce(|sum, woken| sum + woken)
}

unsafe fn poll_stripe(index: usize, counts: bool) -> usize {
    let (stripe, mut woken) = (&STRIPES[index], Woken::default());
    gate::exclusive(|| {
        let Some(mut matchers) = stripe.matchers.lock_to_poll() else { return };
        stripe.is_polled.store(counts, Relaxed);
        let mut is_busy = false;
        for matcher in matchers.values_mut().filter(|matcher| !matcher.is_empty()) {
            // SAFETY: the caller's promise.
            unsafe { matcher.round(POSTS_ALWAYS.load(Relaxed), &mut woken) };
            if super::are_receives_ended() {
                matcher.answer_all(|_| true, Answer::Withdrawn, &mut woken);
            }
            is_busy = true;
        }
        if !is_busy {
            BUSY.fetch_and(!(1 << index), Relaxed);
        }
    });
    woken.delivered()
}

/// Finds the first message with this envelope that no receiver has a claim to, and takes it if there is a place for
/// its handle. An error is MPI's code.
///
/// # Safety
///
/// Invalid arguments raise MPI's errors.
pub unsafe fn probe(
    comm: MPI_Comm,
    wanted: Envelope,
    mut message: Option<&mut MPI_Message>,
) -> Result<Option<MPI_Status>, i32> {
    // SAFETY: the caller's promise.
    let probe =
        |wanted, message: Option<&mut _>| match gate::exclusive(|| unsafe { matcher::probe(comm, wanted, message) }) {
            Probed::Nothing => Ok(None),
            Probed::Found(status) => Ok(Some(status)),
            Probed::Failed(code) => Err(code),
        };
    while is_busy(comm) {
        let Some(status) = probe(wanted, None)? else { return Ok(None) };
        // SAFETY: it is from a probe.
        let deliver = |matcher: &mut Matcher, woken: &mut _| unsafe { matcher.deliver(&status, woken) };
        if status.MPI_SOURCE != raw::proc_null() && with_matcher(comm, deliver) {
            continue;
        }
        // Of the same envelope, in case another thread has taken that very message.
        if let Some(status) = probe(Envelope::of(&status), message.as_deref_mut())? {
            return Ok(Some(status));
        }
    }
    probe(wanted, message)
}

/// Call this before posting a receive, so that it overtakes no receiver.
///
/// # Safety
///
/// See the module. The arguments need not be valid.
#[inline]
pub unsafe fn make_way(comm: MPI_Comm, wanted: Envelope) {
    if is_busy(comm) && wanted.source != raw::proc_null() {
        with_matcher(comm, |matcher, woken| {
            if matcher.overlaps(wanted) {
                // SAFETY: the caller's promise.
                unsafe { matcher.post(Posting::All, woken) };
            }
        });
    }
}

/// Posts every receiver of data, so that any MPI call advances it.
///
/// # Safety
///
/// See the module.
pub unsafe fn post_all() {
    let mut woken = Woken::default();
    for stripe in busy_stripes().map(|index| &STRIPES[index]).filter(|stripe| !stripe.matchers.is_held_by_caller()) {
        gate::exclusive(|| {
            for matcher in stripe.matchers.lock().values_mut() {
                // SAFETY: the caller's promise.
                unsafe { matcher.post(Posting::All, &mut woken) };
            }
        });
    }
}

/// Takes out the receivers that no blocking caller waits for, since MPI is being finalised.
pub(super) fn withdraw_all() {
    let (mut woken, is_shared) = (Woken::default(), |receiver: &Queued| matches!(receiver, Queued::Shared(_)));
    for stripe in &STRIPES {
        stripe.matchers.lock().values_mut().for_each(|each| each.answer_all(is_shared, Answer::Withdrawn, &mut woken));
    }
}

/// Call this before a communicator is freed, and both before and after it is given other hints.
///
/// # Safety
///
/// See the module. The handle need not be valid.
pub unsafe fn forget(comm: MPI_Comm) {
    let (matchers, mut woken) = (&STRIPES[index_of(comm)].matchers, Woken::default());
    if matchers.is_held_by_caller() {
        return;
    }
    gate::exclusive(|| {
        let mut matchers = matchers.lock();
        let Some(matcher) = matchers.get_mut(&number(comm)) else { return };
        // SAFETY: the caller's promise.
        unsafe { matcher.post(Posting::All, &mut woken) };
        matcher.forget();
        if matcher.is_empty() {
            matchers.remove(&number(comm));
        }
    });
}
