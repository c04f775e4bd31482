//! What a ULT's own record cannot hold: the MPI waits of OS threads and tasks, and the requests of a wait for several.
//!
//! Notes are taken only while the watchdog's thread runs. Otherwise each costs a load.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use roving_pthread::{CachePadded, lock};
use roving_sync::wait::Reason;
use roving_sync::wait::host::caller_id;
use roving_ult::inspect;

use super::service::has_thread;

const STRIPES: usize = 64;

static NOTES: [CachePadded<Mutex<Stripe>>; STRIPES] =
    [const { CachePadded::new(Mutex::new(Stripe { notes: BTreeMap::new(), taken: 0 })) }; _];
/// How often the watchdog's thread has woken.
static TICKS: AtomicUsize = AtomicUsize::new(0);
/// One more than the last tick in which an OS thread made progress in MPI.
static THREADS_PROGRESS: AtomicUsize = AtomicUsize::new(0);

struct Stripe {
    notes: BTreeMap<usize, Note>,
    taken: usize,
}

#[derive(Clone)]
pub(super) enum Note {
    Wait(ForeignWait),
    /// With the [`caller_id`] of the ULT or thread that waits for them.
    Requests(usize, Several),
}

/// The wait of an OS thread or of an async task.
#[derive(Clone, Copy)]
pub(super) struct ForeignWait {
    /// A thread's [`caller_id`], and the kernel's number for it.
    pub thread: Option<(usize, libc::pid_t)>,
    pub reason: Reason,
    pub start: Instant,
}

#[derive(Clone)]
pub(super) struct Several {
    /// Whether any one would end the wait, so that none has completed.
    pub is_for_any: bool,
    pub requests: Vec<Reason>,
}

/// Keeps a note until it is dropped.
#[derive(Debug, Default)]
#[must_use = "the note goes when this is dropped"]
pub struct Noted(Option<NonZeroUsize>);

impl Noted {
    /// Notes a wait of the calling OS thread.
    #[inline(always)]
    pub fn thread(reason: &Reason) -> Self {
        #[cold]
        #[allow(unsafe_code)]
        fn take(reason: &Reason) -> Noted {
            thread_local! {
                // SAFETY: it takes no argument.
                static NUMBER: libc::pid_t = unsafe { libc::gettid() };
            }
            let thread = Some((caller_id(), NUMBER.with(|number| *number)));
            Noted::take(Note::Wait(ForeignWait { thread, reason: *reason, start: Instant::now() }))
        }
        if has_thread() { take(reason) } else { Self(None) }
    }

    /// Notes a wait of an async task.
    pub fn task(reason: &Reason) -> Self {
        let note = || Note::Wait(ForeignWait { thread: None, reason: *reason, start: Instant::now() });
        if has_thread() { Self::take(note()) } else { Self(None) }
    }

    /// Notes the requests that the caller is about to wait for, one after another.
    #[inline]
    pub fn all_of(requests: impl Iterator<Item = Reason>) -> Self {
        let note = || Note::Requests(caller_id(), Several { is_for_any: false, requests: requests.collect() });
        if has_thread() { Self::take(note()) } else { Self(None) }
    }

    fn take(note: Note) -> Self {
        // A thread's id is small, and a ULT's is a multiple of 32.
        let index = (caller_id() / 2 + caller_id() / 128) % STRIPES;
        let mut stripe = lock(&NOTES[index]);
        stripe.taken += 1;
        let key = stripe.taken * STRIPES + index;
        stripe.notes.insert(key, note);
        Self(NonZeroUsize::new(key))
    }
}

impl Drop for Noted {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn remove(key: usize) {
            lock(&NOTES[key % STRIPES]).notes.remove(&key);
        }
        if let Some(key) = self.0 {
            remove(key.get());
        }
    }
}

/// The requests of a wait that polls. They are listed only once it has outlasted a tick of the watchdog.
#[derive(Debug)]
pub struct RequestList {
    caller: usize,
    is_for_any: bool,
    first_tick: usize,
    noted: Noted,
}

impl RequestList {
    /// For the caller's wait, which is for any one of the requests or else for all.
    #[inline]
    pub fn new(is_for_any: bool) -> Self {
        Self { caller: caller_id(), is_for_any, first_tick: TICKS.load(Relaxed), noted: Noted(None) }
    }

    /// Call this at each poll, from any thread.
    #[inline]
    pub fn offer<I: Iterator<Item = Reason>>(&mut self, requests: impl FnOnce() -> I) {
        if TICKS.load(Relaxed) != self.first_tick && self.noted.0.is_none() {
            let several = Several { is_for_any: self.is_for_any, requests: requests().collect() };
            self.noted = Noted::take(Note::Requests(self.caller, several));
        }
    }
}

pub(super) fn tick() {
    TICKS.fetch_add(1, Relaxed);
}

pub(super) fn all() -> Vec<Note> {
    NOTES.iter().flat_map(|stripe| Vec::from_iter(lock(stripe).notes.values().cloned())).collect()
}

/// Tells the watchdog that the caller goes on in MPI, though it may never have to wait.
#[inline(always)]
pub fn note_progress() {
    #[cold]
    fn note() {
        let mark = TICKS.load(Relaxed) + 1;
        if !inspect::count_progress() && THREADS_PROGRESS.load(Relaxed) != mark {
            THREADS_PROGRESS.store(mark, Relaxed);
        }
    }
    if has_thread() {
        note();
    }
}

/// It rises while OS threads make progress.
pub(super) fn threads_progress() -> usize {
    THREADS_PROGRESS.load(Relaxed)
}
