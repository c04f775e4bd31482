//! The heat solver and large messages on MPI's C functions alone, at the same thread level.
#![allow(unsafe_code)]

use roving_mpi::rsmpi::ffi::{self, MPI_Request};
use roving_mpi::{Comm, Rank, Tag};

use roving_bench::heat::plate::{CELLS, Grid, Place};

pub fn transfer(world: &Comm, data: &mut [u8]) {
    let (at, count) = (data.as_mut_ptr().cast(), data.len() as i32);
    // SAFETY: MPI is initialised, and the data outlives the call.
    let code = unsafe {
        match world.rank() {
            0 => ffi::MPI_Send(at, count, ffi::RSMPI_UINT8_T, 1, 0, ffi::RSMPI_COMM_WORLD),
            _ => ffi::MPI_Recv(at, count, ffi::RSMPI_UINT8_T, 0, 0, ffi::RSMPI_COMM_WORLD, ffi::RSMPI_STATUS_IGNORE),
        }
    };
    assert_eq!(code, 0);
}

/// Buffers of `N` words, each with a request.
struct Slots<const N: usize> {
    words: Vec<[u64; N]>,
    requests: Vec<MPI_Request>,
}

// In each method: MPI is initialised, the vectors never grow, and the callers wait before they reuse or drop a slot.
impl<const N: usize> Slots<N> {
    fn new(count: usize) -> Self {
        // SAFETY: it is a constant.
        Self { words: vec![[0; N]; count], requests: vec![unsafe { ffi::RSMPI_REQUEST_NULL }; count] }
    }

    fn irecv(&mut self, slot: usize, from: Rank, tag: Tag) {
        let (place, request) = (self.words[slot].as_mut_ptr().cast(), &mut self.requests[slot]);
        // SAFETY: see above.
        let code =
            unsafe { ffi::MPI_Irecv(place, N as i32, ffi::RSMPI_UINT64_T, from, tag, ffi::RSMPI_COMM_WORLD, request) };
        assert_eq!(code, 0);
    }

    fn isend(&mut self, slot: usize, words: [u64; N], to: Rank, tag: Tag) {
        self.words[slot] = words;
        let (place, request) = (self.words[slot].as_ptr().cast(), &mut self.requests[slot]);
        // SAFETY: see above.
        let code =
            unsafe { ffi::MPI_Isend(place, N as i32, ffi::RSMPI_UINT64_T, to, tag, ffi::RSMPI_COMM_WORLD, request) };
        assert_eq!(code, 0);
    }

    fn wait(&mut self, slot: usize) -> [u64; N] {
        // SAFETY: see above.
        assert_eq!(unsafe { ffi::MPI_Wait(&mut self.requests[slot], ffi::RSMPI_STATUS_IGNORE) }, 0);
        self.words[slot]
    }

    fn wait_all(&mut self) {
        let (count, requests) = (self.requests.len() as i32, self.requests.as_mut_ptr());
        // SAFETY: see above.
        assert_eq!(unsafe { ffi::MPI_Waitall(count, requests, ffi::RSMPI_STATUSES_IGNORE) }, 0);
    }
}

/// The heat solver on one thread, with the same messages. A tile is stepped as soon as its halos are in, and sends
/// its new edges while they are in the cache.
pub fn solve(world: &Comm, tiles: &mut [(Place, Grid)], steps: usize) {
    let (mut inbox, mut outbox) = (Slots::<CELLS>::new(4 * tiles.len()), Slots::<CELLS>::new(4 * tiles.len()));
    for step in 0..=steps {
        for (index, (place, tile)) in tiles.iter_mut().enumerate() {
            if step > 0 {
                for (side, _) in place.neighbours() {
                    tile.set_halo(side, &inbox.wait(4 * index + side as usize).map(f64::from_bits));
                }
                tile.step();
            }
            for (side, neighbour) in place.neighbours().filter(|_| step < steps) {
                let (slot, peer) = (4 * index + side as usize, neighbour.owner(world.size()));
                inbox.irecv(slot, peer, place.tag(side));
                outbox.wait(slot);
                outbox.isend(slot, tile.edge(side).map(f64::to_bits), peer, neighbour.tag(side.opposite()));
            }
        }
    }
    outbox.wait_all();
}
