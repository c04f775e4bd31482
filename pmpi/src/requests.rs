//! What each request of the program is for, so that a dump can say what an `MPI_Wait` waits for, and `MPI_Start`
//! can tell whom it could overtake.
//!
//! It is only a hint. Two requests may fall on one slot, and then the earlier has no details.

use std::ffi::c_int;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, slice};

use mpi::ffi::{MPI_Comm, MPI_Request};
use roving_mpi::reason::{Reason, WaitKind};
use roving_mpi::{raw, reason};
use rustc_hash::FxBuildHasher;

const SLOT_BITS: u32 = 14;

/// A request's seal, and the reason of the call that made it, on a cache line of their own.
#[repr(align(64))]
struct Slot([AtomicUsize; 5]);

static SLOTS: [Slot; 1 << SLOT_BITS] = [const { Slot([const { AtomicUsize::new(0) }; _]) }; _];

fn slot_of(request: MPI_Request) -> (usize, &'static [AtomicUsize; 5]) {
    // A handle is a pointer in some MPIs and an integer in others.
    let handle = request.0 as usize;
    (handle, &SLOTS[((handle as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as usize].0)
}

/// Ties the words of a slot to a request, and to one another, since two threads may write them at once.
#[inline]
fn seal(handle: usize, kind: usize, details: [usize; 3]) -> usize {
    FxBuildHasher.hash_one((handle, kind, details)) as usize
}

/// Notes the request that `call` made, if it succeeded. Returns its code.
#[inline]
pub unsafe fn note(code: c_int, request: *const MPI_Request, call: &Reason) -> c_int {
    roving::diagnosis::note_progress();
    // SAFETY: a call that succeeds has written it.
    if let Some(&request) = unsafe { request.as_ref() }.filter(|_| code == 0) {
        let ((handle, slot), [peer, tag, comm]) = (slot_of(request), call.details);
        let kind = ptr::from_ref(call.kind).expose_provenance();
        let words = [seal(handle, kind, call.details), kind, peer, tag, comm];
        slot.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
    }
    code
}

/// The calls that made those of these requests that are not null, where they are known.
#[inline]
unsafe fn origins(count: c_int, requests: *const MPI_Request) -> impl Iterator<Item = Option<Reason>> {
    let count = usize::try_from(count).ok().filter(|_| !requests.is_null());
    // SAFETY: the array has that length.
    let requests = count.map_or(&[][..], |count| unsafe { slice::from_raw_parts(requests, count) });
    requests.iter().filter(|&&request| request != raw::request_null()).map(|&request| {
        let (handle, slot) = slot_of(request);
        let [noted, kind, details @ ..] = slot.each_ref().map(|word| word.load(Relaxed));
        // SAFETY: that word is only ever zero, or the address of a static kind.
        let known = unsafe { ptr::with_exposed_provenance::<WaitKind>(kind).as_ref() };
        known.filter(|_| noted == seal(handle, kind, details)).map(|kind| kind.with(details))
    })
}

/// The call that made the first of these requests that is not null.
#[inline]
pub unsafe fn origin(count: c_int, requests: *const MPI_Request) -> Option<Reason> {
    // SAFETY: the caller's promise.
    unsafe { origins(count, requests) }.next()?
}

/// Those that are not null, for a stall report.
pub unsafe fn described(count: c_int, requests: *const MPI_Request) -> impl Iterator<Item = Reason> {
    // SAFETY: the caller's promise.
    unsafe { origins(count, requests) }.map(|origin| origin.unwrap_or(reason!("a request of unknown origin")))
}

/// The reason for a wait, with what is known of the first of its requests that is not null.
macro_rules! waiting_for {
    ($plain:expr, $name:literal, $count:expr, $requests:expr) => {{
        use roving_mpi::reason::{WaitKind, collective, receiving, sending};

        static KINDS: [WaitKind; 3] = [sending($name), receiving($name), collective($name)];
        let like =
            |origin: Reason| Some(KINDS.iter().find(|kind| kind.class == origin.kind.class)?.with(origin.details));
        $crate::requests::origin($count, $requests).and_then(like).unwrap_or(*$plain)
    }};
}
pub(crate) use waiting_for;

/// Where a request's errors are raised, by the reason that [`waiting_for`] gave, if that is known.
#[inline]
pub fn comm_of(call: &Reason) -> Option<MPI_Comm> {
    // MPICH 4 raises those of a wait on the world.
    (call.details[2] != 0 && !raw::is_before_mpich_5()).then(|| reason::parts(call.details).2)
}
