//! A communicator's neighbours, and the MPIs' fault with a grid in which one rank is two of them.
//!
//! On a periodic dimension of 1 or 2, the block sent to the left must arrive as the block from the right. Some MPIs'
//! nonblocking all-to-alls match the two in order instead, which swaps them. Which do is found by trying.
//!
//! Every unsafe function here needs a caller that may call MPI, inside `gate::exclusive`.

use std::sync::OnceLock;

use mpi::ffi::MPI_Comm;

use crate::element::datatype;
use crate::raw;

/// The two all-to-alls.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Equal,
    Varying,
}

/// Whether each [`Form`] swaps.
static SWAPS: OnceLock<[bool; 2]> = OnceLock::new();

/// Call this when MPI has just been initialised, since it may hang if communicators are made side by side.
pub(crate) unsafe fn find_swaps() {
    let (mut ring, mut request, of) = (raw::comm_null(), raw::request_null(), datatype::<u8>());
    let (sent, mut received, counts, places) = ([0_u8, 1], [[0_u8; 2]; 2], [1, 1], [0, 1]);
    let (from, counts, places) = (sent.as_ptr().cast(), counts.as_ptr(), places.as_ptr());
    // SAFETY: the caller's promise. A ring of one has two neighbours, and each call ends before its arrays do.
    unsafe {
        raw::MPI_Cart_create(raw::comm_self(), 1, &1, &1, 0, &mut ring);
        raw::MPI_Ineighbor_alltoall(from, 1, of, received[0].as_mut_ptr().cast(), 1, of, ring, &mut request);
        raw::MPI_Wait(&mut request, raw::status_ignore());
        let to = received[1].as_mut_ptr().cast();
        raw::MPI_Ineighbor_alltoallv(from, counts, places, of, to, counts, places, of, ring, &mut request);
        raw::MPI_Wait(&mut request, raw::status_ignore());
        raw::MPI_Comm_free(&mut ring);
    }
    SWAPS.get_or_init(|| received.map(|blocks| blocks == sent));
}

/// How many neighbours this rank receives from, and how many it sends to.
pub(super) unsafe fn count(comm: MPI_Comm) -> Result<(i32, i32), String> {
    let (mut sources, mut destinations) = (0, 0);
    // SAFETY: the caller's promise. The call suits the communicator's topology, and writes only these integers.
    unsafe {
        if let Some(dimensions) = dimensions(comm) {
            return Ok((2 * dimensions, 2 * dimensions));
        } else if topology(comm) == raw::dist_graph() {
            raw::MPI_Dist_graph_neighbors_count(comm, &mut sources, &mut destinations, &mut 0);
            return Ok((sources, destinations));
        }
    }
    Err("the communicator has no neighbours: make one with `grid` or `graph`".to_owned())
}

/// The dimensions whose two blocks this form would swap.
pub(super) unsafe fn swapped_dimensions(comm: MPI_Comm, form: Form) -> Vec<usize> {
    let swaps = SWAPS.get().is_some_and(|swaps| swaps[form as usize]);
    // SAFETY: the caller's promise.
    let Some(count) = unsafe { dimensions(comm) }.filter(|_| swaps) else { return Vec::new() };
    let [mut lengths, mut wraps, mut place] = [(); 3].map(|()| vec![0; count as usize]);
    // SAFETY: as above, and each array has an element for each dimension.
    unsafe { raw::MPI_Cart_get(comm, count, lengths.as_mut_ptr(), wraps.as_mut_ptr(), place.as_mut_ptr()) };
    (0..count as usize).filter(|&dimension| wraps[dimension] != 0 && lengths[dimension] <= 2).collect()
}

/// How many dimensions a grid has.
unsafe fn dimensions(comm: MPI_Comm) -> Option<i32> {
    let mut count = 0;
    // SAFETY: the caller's promise.
    unsafe { (topology(comm) == raw::cart() && raw::MPI_Cartdim_get(comm, &mut count) == 0).then_some(count) }
}

unsafe fn topology(comm: MPI_Comm) -> i32 {
    let mut topology = 0;
    // SAFETY: the caller's promise.
    unsafe { raw::MPI_Topo_test(comm, &mut topology) };
    topology
}
