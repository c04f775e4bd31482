//! The MPIs' fault with a grid in which one rank is two of them.
//!
//! On a periodic dimension of 1 or 2, the block sent to the left must arrive as the block from the right. Some MPIs'
//! nonblocking all-to-alls match a rank's blocks in another way. How this MPI does it is found by trying.
//!
//! Every unsafe function here needs a caller that may call MPI, inside `gate::exclusive`.

use std::sync::OnceLock;

use mpi::ffi::MPI_Comm;

use crate::element::datatype;
use crate::{grid, raw};

/// The two all-to-alls.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Equal,
    Varying,
}

/// Where a rank's several blocks for one peer arrive.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    Right,
    InOrder,
    /// Which is right for the two blocks of one dimension.
    Reversed,
}

/// That of each [`Form`].
static ARRIVALS: OnceLock<[Arrival; 2]> = OnceLock::new();

/// Call this when MPI has just been initialised, since it may hang if communicators are made side by side.
pub(crate) unsafe fn find_arrivals() {
    let (mut torus, mut request, of) = (raw::comm_null(), raw::request_null(), datatype::<u8>());
    let (sent, mut received, ones, places) = ([0_u8, 1, 2, 3], [[0_u8; 4]; 2], [1; 4], [0, 1, 2, 3]);
    let (from, ones, places) = (sent.as_ptr().cast(), ones.as_ptr(), places.as_ptr());
    // SAFETY: the caller's promise. A torus of one has four neighbours, and each call ends before its arrays do.
    unsafe {
        raw::MPI_Cart_create(raw::comm_self(), 2, ones, ones, 0, &mut torus);
        raw::MPI_Ineighbor_alltoall(from, 1, of, received[0].as_mut_ptr().cast(), 1, of, torus, &mut request);
        raw::MPI_Wait(&mut request, raw::status_ignore());
        let to = received[1].as_mut_ptr().cast();
        raw::MPI_Ineighbor_alltoallv(from, ones, places, of, to, ones, places, of, torus, &mut request);
        raw::MPI_Wait(&mut request, raw::status_ignore());
        raw::MPI_Comm_free(&mut torus);
    }
    ARRIVALS.get_or_init(|| {
        received.map(|blocks| match blocks {
            [0, 1, 2, 3] => Arrival::InOrder,
            [3, 2, 1, 0] => Arrival::Reversed,
            _ => Arrival::Right,
        })
    });
}

/// The pairs of received blocks that this form would put in each other's place.
pub(super) unsafe fn swaps(comm: MPI_Comm, form: Form) -> Vec<(usize, usize)> {
    let arrival = ARRIVALS.get().map_or(Arrival::Right, |arrivals| arrivals[form as usize]);
    if arrival == Arrival::Right {
        return Vec::new();
    }
    // SAFETY: the caller's promise.
    let Ok(Some(dimensions)) = (unsafe { grid::dimensions_of(comm) }) else { return Vec::new() };
    let left_blocks = |longest| {
        let short = dimensions.iter().enumerate().filter(|&(_, &(length, wraps))| wraps && length <= longest);
        Vec::from_iter(short.map(|(nth, _)| 2 * nth))
    };
    if arrival == Arrival::InOrder {
        return left_blocks(2).into_iter().map(|left| (left, left + 1)).collect();
    }
    // Only the dimensions of 1 share a peer, which is this rank.
    let own = left_blocks(1);
    let mirrored = own.iter().zip(own.iter().rev()).take(own.len() / 2);
    mirrored.flat_map(|(&one, &other)| [(one, other), (one + 1, other + 1)]).collect()
}
