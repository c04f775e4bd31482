//! The heat solver as most people write it: one thread, half of the plate for each rank, and one message a step.
//!
//! Each half is kept in the same tiles as the ULTs have, so that both use the cache alike.

use std::ops::Range;

use roving_mpi::Rank;
use roving_mpi::rsmpi::point_to_point::send_receive_into;
use roving_mpi::rsmpi::request;
use roving_mpi::rsmpi::topology::SimpleCommunicator;
use roving_mpi::rsmpi::traits::{Communicator, Destination, Source};

use roving_bench::heat::plate::{CELLS, Grid, Place, Side, TILES};

/// The tiles of each rank.
const HALF: usize = TILES * TILES / 2;

/// A tile's number, counted row by row.
fn number(place: Place) -> usize {
    place.tag(Side::North) as usize / 4
}

/// Rank 0 has the northern half.
pub fn owner(place: Place) -> Rank {
    (number(place) / HALF) as Rank
}

/// A rank's tiles, at the start.
pub fn tiles(rank: Rank) -> Vec<(Place, Grid)> {
    Place::all_of(0, 1).filter(|&place| owner(place) == rank).map(|place| (place, Grid::tile(place))).collect()
}

/// The tiles' edges at one step, by side and then by tile, so that those along the cut lie together.
struct Edges([Vec<[f64; CELLS]>; 4]);

impl Edges {
    fn of(tiles: &[(Place, Grid)]) -> Self {
        let mut edges = Self(std::array::from_fn(|_| vec![[0.0; CELLS]; TILES * TILES]));
        for (place, tile) in tiles {
            edges.save(*place, tile);
        }
        edges
    }

    fn save(&mut self, place: Place, tile: &Grid) {
        for (side, _) in place.neighbours() {
            self.0[side as usize][number(place)] = tile.edge(side);
        }
    }

    /// A rank's edges along the cut.
    fn along_cut(&mut self, rank: Rank) -> &mut [f64] {
        let (side, first) = if rank == 0 { (Side::South, HALF - TILES) } else { (Side::North, HALF) };
        self.0[side as usize][first..][..TILES].as_flattened_mut()
    }

    /// Steps tiles from these edges, and saves their new ones while they are in the cache.
    fn step(&self, tiles: &mut [(Place, Grid)], next: &mut Self) {
        for (place, tile) in tiles {
            for (side, neighbour) in place.neighbours() {
                tile.set_halo(side, &self.0[side.opposite() as usize][number(neighbour)]);
            }
            tile.step();
            next.save(*place, tile);
        }
    }
}

/// Which of a rank's tiles lie along the cut, and which do not.
fn border_and_interior(rank: Rank) -> (Range<usize>, Range<usize>) {
    if rank == 0 { (HALF - TILES..HALF, 0..HALF - TILES) } else { (0..TILES, TILES..HALF) }
}

/// Swaps halos with `MPI_Sendrecv` and then computes. To `overlap`, it computes the interior while the halos travel.
pub fn solve(world: &SimpleCommunicator, tiles: &mut [(Place, Grid)], steps: usize, overlap: bool) {
    let (rank, peer) = (world.rank(), world.process_at_rank(1 - world.rank()));
    let (mut now, mut next) = (Edges::of(tiles), Edges::of(&[]));
    let (mut ours, mut theirs) = (vec![0.0; TILES * CELLS], vec![0.0; TILES * CELLS]);
    for _ in 0..steps {
        ours.copy_from_slice(now.along_cut(rank));
        let remaining = if overlap {
            let (border, interior) = border_and_interior(rank);
            request::scope(|scope| {
                let receive = peer.immediate_receive_into(scope, &mut theirs[..]);
                let send = peer.immediate_send(scope, &ours[..]);
                now.step(&mut tiles[interior], &mut next);
                receive.wait();
                send.wait();
            });
            border
        } else {
            send_receive_into(&ours[..], &peer, &mut theirs[..], &peer);
            0..HALF
        };
        now.along_cut(1 - rank).copy_from_slice(&theirs);
        now.step(&mut tiles[remaining], &mut next);
        std::mem::swap(&mut now, &mut next);
    }
}
