//! MPI copies any byte into a `bool`, and Rust allows only two. No other type that rsmpi describes has invalid values.
//!
//! Every function here needs a caller that may call MPI, inside `gate::exclusive`, and a live datatype.

use mpi::ffi::{self, MPI_Aint, MPI_Datatype};

use crate::engine::matching::Place;
use crate::reason::Reason;
use crate::{Error, Result, raw};

/// Makes every invalid `bool` true, and fails if there was one. The place must be the caller's to write.
pub(super) unsafe fn mend(Place(at, count, datatype): Place, call: &Reason) -> Result<()> {
    let mut is_valid = true;
    // SAFETY: the caller's promise, and the offsets are those of bytes in its elements.
    unsafe {
        for offset in repeated(datatype, count, 0) {
            let byte = at.wrapping_offset(offset as _).cast::<u8>();
            if *byte > 1 {
                (*byte, is_valid) = (1, false);
            }
        }
    }
    let cause = "a `bool` was sent a byte that is neither 0 nor 1: the sender's datatype differs";
    if is_valid { Ok(()) } else { Err(Error::invalid(call, cause)) }
}

/// Where the `bool`s are in so many elements that begin at `start`.
unsafe fn repeated(datatype: MPI_Datatype, count: i32, start: MPI_Aint) -> impl Iterator<Item = MPI_Aint> {
    let mut extent = 0;
    // SAFETY: the caller's promise.
    let offsets = unsafe {
        raw::MPI_Type_get_extent(datatype, &mut 0, &mut extent);
        within(datatype)
    };
    let each = offsets.len();
    (0..each * count as usize).map(move |index| start + (index / each) as MPI_Aint * extent + offsets[index % each])
}

/// Where they are in one element. It knows the constructors that `#[derive(Equivalence)]` uses; others need `unsafe`.
unsafe fn within(datatype: MPI_Datatype) -> Vec<MPI_Aint> {
    // SAFETY: the caller's promise. The arrays have the lengths that MPI asks for, and derived parts are ours to free.
    unsafe {
        let (combiner, [integers, addresses, parts]) = envelope(datatype);
        if combiner == raw::COMBINER_NAMED {
            return Vec::from_iter((datatype == ffi::RSMPI_C_BOOL).then_some(0));
        }
        let (mut numbers, mut starts) = (vec![0; integers as usize], vec![0; addresses as usize]);
        let mut types = vec![ffi::RSMPI_DATATYPE_NULL; parts as usize];
        let arrays = (numbers.as_mut_ptr(), starts.as_mut_ptr(), types.as_mut_ptr());
        raw::MPI_Type_get_contents(datatype, integers, addresses, parts, arrays.0, arrays.1, arrays.2);
        let mut offsets = Vec::new();
        for (index, mut part) in types.into_iter().enumerate() {
            if combiner == raw::COMBINER_STRUCT {
                offsets.extend(repeated(part, numbers[1 + index], starts[index]));
            } else if combiner == raw::COMBINER_CONTIGUOUS {
                offsets.extend(repeated(part, numbers[0], 0));
            } else if combiner == raw::COMBINER_DUP || combiner == raw::COMBINER_RESIZED {
                offsets.extend(within(part));
            }
            if envelope(part).0 != raw::COMBINER_NAMED {
                raw::MPI_Type_free(&mut part);
            }
        }
        offsets
    }
}

/// Its constructor, and how many integers, addresses and datatypes that took.
unsafe fn envelope(datatype: MPI_Datatype) -> (i32, [i32; 3]) {
    let (mut combiner, [mut integers, mut addresses, mut parts]) = (raw::COMBINER_NAMED, [0; 3]);
    // SAFETY: the caller's promise.
    unsafe { raw::MPI_Type_get_envelope(datatype, &mut integers, &mut addresses, &mut parts, &mut combiner) };
    (combiner, [integers, addresses, parts])
}
