//! Keeps Open MPI from writing a long message past the end of a short buffer.
//!
//! Its `ob1` moves a long message straight into a contiguous buffer, and compares the lengths only afterwards. Into any
//! other buffer it unpacks, and stops at the end. So a receive that may be too short gets a *guard*: a datatype of the
//! same layout that Open MPI does not take for contiguous. Unpacking costs a long message one more copy, so a long
//! buffer is better not posted. Its message is probed first, and needs no guard if it fits.
//!
//! Every unsafe function here needs a caller that may call MPI, inside `gate::exclusive`, and a live datatype.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;

use mpi::ffi::{self, MPI_Aint, MPI_Datatype, MPI_Status};

use super::{NUMBERS, as_number, is_empty};
use crate::engine::matching::Place;
use crate::raw;

/// Open MPI copies a message of up to so many bytes in any case.
const SHORT_BYTES: usize = 4096;

/// The guards of short buffers of numbers, by their kind and count. Each table and each guard is made at its first use.
static GUARDS: [OnceLock<Box<[OnceLock<Guard>]>>; NUMBERS] = [const { OnceLock::new() }; _];
/// An empty datatype counts as contiguous, so an empty buffer is given this byte. Nobody reads it.
static SINK: AtomicU8 = AtomicU8::new(0);

struct Guard(MPI_Datatype);

// SAFETY: a handle means the same on every thread.
unsafe impl Send for Guard {}
// SAFETY: as above.
unsafe impl Sync for Guard {}

/// A C program gets what its MPI gives.
#[inline(always)]
pub(crate) fn is_needed() -> bool {
    !cfg!(feature = "pmpi") && raw::is_open_mpi()
}

#[inline(always)]
fn kept_guard(Place(_, count, datatype): Place) -> Option<&'static OnceLock<Guard>> {
    let (kind, size) = as_number(datatype)?;
    GUARDS[kind].get_or_init(|| (0..=SHORT_BYTES / size).map(|_| OnceLock::new()).collect()).get(count as usize)
}

/// Whether [`guarded`] costs the place next to nothing.
#[inline(always)]
pub(crate) fn is_cheap(place: Place) -> bool {
    !is_needed() || kept_guard(place).is_some()
}

/// Has `start` begin a receive of any message into the place, and gives its code.
#[inline(always)]
pub(crate) unsafe fn guarded(mut place: Place, start: impl FnOnce(Place) -> i32) -> i32 {
    if !is_needed() {
        return start(place);
    }
    // SAFETY: the caller's promise. MPI keeps a datatype for the receive that uses it.
    unsafe {
        if is_empty(place) {
            place = Place(SINK.as_ptr().cast(), 1, ffi::RSMPI_UINT8_T);
        }
        let kept = kept_guard(place);
        let mut guard = kept.map_or_else(|| make_guard(place), |kept| kept.get_or_init(|| Guard(make_guard(place))).0);
        let code = start(Place(place.0, 1, guard));
        if kept.is_none() {
            raw::MPI_Type_free(&mut guard);
        }
        code
    }
}

/// Like [`guarded`], for the message that has this status.
#[inline(always)]
pub(crate) unsafe fn fitted(place: Place, message: &MPI_Status, start: impl FnOnce(Place) -> i32) -> i32 {
    let mut count = 0;
    // SAFETY: the caller's promise, and MPI filled the status.
    unsafe {
        let fits = !is_needed() || {
            raw::MPI_Get_count(message, place.2, &mut count);
            // An empty datatype gives a count of zero for any message.
            (1..=place.1).contains(&count)
        };
        if fits { start(place) } else { guarded(place, start) }
    }
}

/// The place's elements, moved forward and then back again. If MPI refuses that, it refuses the null handle too.
#[cold]
unsafe fn make_guard(Place(_, count, datatype): Place) -> MPI_Datatype {
    const STEP: MPI_Aint = 8;

    // SAFETY: the caller's promise, and each array has the one element that is counted.
    unsafe {
        let [mut moved, mut guard] = [ffi::RSMPI_DATATYPE_NULL; 2];
        if raw::MPI_Type_create_hindexed(1, &count, &STEP, datatype, &mut moved) == 0 {
            raw::MPI_Type_create_hindexed(1, &1, &-STEP, moved, &mut guard);
            raw::MPI_Type_commit(&mut guard);
            raw::MPI_Type_free(&mut moved);
        }
        guard
    }
}
