//! What makes a buffer safe to hand to MPI, and to take back, whatever a peer has sent.
#![allow(unsafe_code)]

mod bools;
pub(crate) mod overrun;

use std::panic::{AssertUnwindSafe, catch_unwind};

use mpi::datatype::{BufferMut, Collection};
use mpi::ffi::{self, MPI_Datatype};
use mpi::raw::AsRaw;

use crate::engine::matching::Place;
use crate::reason::Reason;
use crate::{Error, Result, Status, gate, raw};

/// The number of elements. rsmpi panics if MPI cannot count them, and has no other way to ask.
#[inline(always)]
pub(crate) fn count_of(buffer: &(impl Collection + ?Sized), call: &Reason) -> Result<i32> {
    catch_unwind(AssertUnwindSafe(|| buffer.count())).map_err(|_| {
        Error::invalid(call, format_args!("a buffer has more than {} elements: use it in parts", i32::MAX))
    })
}

/// Which of the datatypes of Rust's numbers it is, and its size.
#[inline(always)]
fn as_number(datatype: MPI_Datatype) -> Option<(usize, usize)> {
    use ffi::{RSMPI_DOUBLE, RSMPI_FLOAT, RSMPI_INT8_T, RSMPI_INT16_T, RSMPI_INT32_T, RSMPI_INT64_T};
    use ffi::{RSMPI_UINT8_T, RSMPI_UINT16_T, RSMPI_UINT32_T, RSMPI_UINT64_T};

    // SAFETY: they are C constants.
    let numbers: [_; NUMBERS] = unsafe {
        [
            (&RSMPI_UINT8_T, 1),
            (&RSMPI_DOUBLE, 8),
            (&RSMPI_UINT64_T, 8),
            (&RSMPI_INT32_T, 4),
            (&RSMPI_INT64_T, 8),
            (&RSMPI_UINT32_T, 4),
            (&RSMPI_FLOAT, 4),
            (&RSMPI_INT8_T, 1),
            (&RSMPI_INT16_T, 2),
            (&RSMPI_UINT16_T, 2),
        ]
    };
    numbers.iter().position(|&(&number, _)| number == datatype).map(|kind| (kind, numbers[kind].1))
}

const NUMBERS: usize = 10;

/// The bytes in one element. The caller must be allowed to call MPI, inside `gate::exclusive`.
#[inline(always)]
pub(crate) unsafe fn element_size(datatype: MPI_Datatype) -> usize {
    if let Some((_, size)) = as_number(datatype) {
        return size;
    }
    let mut size = 1;
    // SAFETY: the caller's promise.
    unsafe { raw::MPI_Type_size(datatype, &mut size) };
    size as usize
}

/// Whether the place has no bytes. The caller must be allowed to call MPI, inside `gate::exclusive`.
#[inline(always)]
unsafe fn is_empty(Place(_, count, datatype): Place) -> bool {
    // SAFETY: the caller's promise.
    count == 0 || unsafe { element_size(datatype) } == 0
}

/// Makes a place valid again after a receive, however that ended, and gives the receive's final outcome.
///
/// # Safety
///
/// The caller must be allowed to call MPI, which must be done with the place.
#[inline(always)]
pub(crate) unsafe fn after_receive(place: Place, outcome: Result<Status>, call: &Reason) -> Result<Status> {
    #[inline(never)]
    unsafe fn check(
        place @ Place(at, room, datatype): Place,
        outcome: Result<Status>,
        call: &Reason,
    ) -> Result<Status> {
        let mut count = raw::undefined();
        // SAFETY: the caller's promise, and MPI filled the status.
        gate::exclusive(|| unsafe {
            if let Ok(Status(status)) = &outcome {
                let is_empty = is_empty(place);
                raw::MPI_Get_count(status, if is_empty { raw::PACKED } else { datatype }, &mut count);
                // The byte that `overrun` gives an empty buffer has hidden this from MPI.
                if count != 0 && is_empty {
                    return Err(Error::from_code(ffi::MPI_ERR_TRUNCATE as i32, call));
                }
            }
            let written = if (0..room).contains(&count) { count } else { room };
            bools::mend(Place(at, written, datatype), call).and(outcome)
        })
    }

    // SAFETY: the caller's promise.
    if place.1 > 0 && as_number(place.2).is_some() { outcome } else { unsafe { check(place, outcome, call) } }
}

/// Like [`after_receive`], for the result of a collective.
///
/// # Safety
///
/// As for that.
#[inline(always)]
pub(crate) unsafe fn after_collective(buffer: &mut (impl BufferMut + ?Sized), call: &Reason) -> Result<()> {
    let datatype = buffer.as_datatype();
    if as_number(datatype.as_raw()).is_some() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    gate::exclusive(|| unsafe { bools::mend(Place(buffer.pointer_mut(), buffer.count(), datatype.as_raw()), call) })
}
