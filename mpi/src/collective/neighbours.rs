//! A communicator's neighbours, and the MPIs' fault with a grid in which one rank is two of them.
//!
//! On a periodic dimension of 1 or 2, the block sent to the left must arrive as the block from the right. Some MPIs'
//! nonblocking all-to-alls match a rank's blocks in another way. How this MPI does it is found by trying.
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

/// The pairs of received blocks that this form would put in each other's place.
pub(super) unsafe fn swaps(comm: MPI_Comm, form: Form) -> Vec<(usize, usize)> {
    let arrival = ARRIVALS.get().map_or(Arrival::Right, |arrivals| arrivals[form as usize]);
    // SAFETY: the caller's promise.
    let Some(count) = unsafe { dimensions(comm) }.filter(|_| arrival != Arrival::Right) else { return Vec::new() };
    let [mut lengths, mut wraps, mut place] = [(); 3].map(|()| vec![0; count as usize]);
    // SAFETY: as above, and each array has an element for each dimension.
    unsafe { raw::MPI_Cart_get(comm, count, lengths.as_mut_ptr(), wraps.as_mut_ptr(), place.as_mut_ptr()) };
    let left_blocks = |longest| {
        (0..count as usize)
            .filter(|&each| wraps[each] != 0 && lengths[each] <= longest)
            .map(|each| 2 * each)
            .collect::<Vec<_>>()
    };
    if arrival == Arrival::InOrder {
        return left_blocks(2).into_iter().map(|left| (left, left + 1)).collect();
    }
    // Only the dimensions of 1 share a peer, which is this rank.
    let own = left_blocks(1);
    let mirrored = own.iter().zip(own.iter().rev()).take(own.len() / 2);
    mirrored.flat_map(|(&one, &other)| [(one, other), (one + 1, other + 1)]).collect()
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
