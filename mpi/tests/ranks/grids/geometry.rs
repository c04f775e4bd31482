//! A grid's dimensions, coordinates and neighbours.

use roving_mpi::rsmpi::topology::{Communicator, IntoTopology};
use roving_mpi::{balanced_dimensions, null_rank};

use super::refused;
use crate::job::on_ranks;

#[test]
fn dimensions_are_balanced_or_refused() {
    on_ranks(1, |_| {
        assert_eq!(balanced_dimensions(8, [0; 3]), Ok([2, 2, 2]));
        assert_eq!(balanced_dimensions(7, [0; 2]), Ok([7, 1]));
        assert_eq!(balanced_dimensions(1, [0; 2]), Ok([1, 1]));
        assert_eq!(balanced_dimensions(30, [0, 3, 0]), Ok([5, 3, 2]));
        assert_eq!(balanced_dimensions(6, [0, 6]), Ok([1, 6]));
        assert_eq!(balanced_dimensions(6, [2, 3]), Ok([2, 3]));
        assert_eq!(balanced_dimensions(1, []), Ok([]));
        for (ranks, lengths) in [(7, [0, 2]), (12, [2, 3]), (0, [0, 0]), (-4, [0, 0]), (4, [usize::MAX, 0])] {
            refused(&format!("has {ranks} places"), balanced_dimensions(ranks, lengths));
        }
    });
}

#[test]
fn coordinates_and_shifts_are_mpis_own() {
    on_ranks(6, |mpi| {
        let (world, dimensions) = (mpi.world(), [(3, true), (1, true), (2, false)]);
        let grid = world.grid(&dimensions).unwrap().unwrap();
        assert_eq!(grid.dimensions().unwrap(), dimensions);
        let twin = grid.with_rsmpi(|grid| grid.duplicate().into_topology()).unwrap();
        let IntoTopology::Cartesian(twin) = twin else { panic!("it is no grid") };
        for rank in 0..6 {
            let coordinates = Vec::from_iter(grid.coordinates(rank).unwrap().into_iter().map(|each| each as isize));
            assert!(twin.rank_to_coordinates(rank).into_iter().eq(coordinates.iter().map(|&each| each as i32)));
            assert_eq!(grid.rank_at(&coordinates), Ok(rank));
        }
        for dimension in 0..3 {
            for distance in -4..=4 {
                let (source, destination) = twin.shift(dimension, distance);
                let expected = (source.unwrap_or(null_rank()), destination.unwrap_or(null_rank()));
                assert_eq!(grid.shift(dimension as usize, distance as isize), Ok(expected));
            }
        }
        assert_eq!((grid.rank_at(&[-1, 9, 1]), grid.rank_at(&[0, 0, 2])), (Ok(5), Ok(null_rank())));
        assert_eq!(grid.shift(2, isize::MIN), Ok((null_rank(), null_rank())));

        let ((source, destination), mut heard) = (grid.shift(2, 1).unwrap(), null_rank());
        let status = grid.sendrecv(&grid.rank(), destination, 0, &mut heard, source, 0).unwrap();
        assert_eq!((heard, status.source()), (source, source));

        refused("not a grid", world.shift(0, 1));
        refused("no dimension 3", grid.shift(3, 1));
        refused("rank 6 is outside the grid", grid.coordinates(6));
        refused("is outside the grid", grid.coordinates(null_rank()));
        refused("2 coordinates were given for 3 dimensions", grid.rank_at(&[0, 0]));
    });
}
