//! One rank's cells, and the exchange of their halo with its six neighbours.

use std::array;
use std::error::Error;

use roving_mpi::{Comm, Rank, Subarray, balanced_dimensions};

use super::cells::{Cells, SHAPE, WRAPS};

pub struct Block {
    pub grid: Comm,
    pub cells: Cells,
    shifts: [Shift; 6],
}

/// Every rank sends a face one way along an axis, and receives into its halo on the opposite side.
struct Shift {
    face: Subarray<f64>,
    destination: Rank,
    halo: Subarray<f64>,
    source: Rank,
}

impl Block {
    pub fn new(world: &Comm) -> Result<Self, Box<dyn Error>> {
        let lengths = balanced_dimensions(world.size(), [0; 3])?;
        if (0..3).any(|axis| lengths[axis] > SHAPE[axis]) {
            return Err(format!("{SHAPE:?} cells cannot be shared among {lengths:?} ranks").into());
        }
        let dimensions: [_; 3] = array::from_fn(|axis| (lengths[axis], WRAPS[axis]));
        let grid = world.grid(&dimensions)?.ok_or("the grid has no place for this rank")?;
        let own = grid.coordinates(grid.rank())?;
        let cells = Cells::new(array::from_fn(|axis| {
            let boundary = |nth| SHAPE[axis] * nth / lengths[axis];
            boundary(own[axis])..boundary(own[axis] + 1)
        }));

        let shift = |axis: usize, distance: isize| -> roving_mpi::Result<Shift> {
            let layer = |index: usize| {
                let mut ranges = cells.interior();
                ranges[axis] = index..index + 1;
                Subarray::new(cells.shape, ranges)
            };
            let last = cells.shape[axis] - 1;
            let (face, halo) = if distance > 0 { (last - 1, 0) } else { (1, last) };
            let (source, destination) = grid.shift(axis, distance)?;
            Ok(Shift { face: layer(face)?, destination, halo: layer(halo)?, source })
        };
        let shifts = [shift(0, 1)?, shift(0, -1)?, shift(1, 1)?, shift(1, -1)?, shift(2, 1)?, shift(2, -1)?];
        Ok(Self { grid, cells, shifts })
    }

    pub fn step(&mut self) -> roving_mpi::Result<()> {
        let Self { grid, cells, shifts } = self;
        let (faces, halos) = (shifts.each_ref().map(|shift| &shift.face), shifts.each_ref().map(|shift| &shift.halo));
        let (faces, mut halos) = Subarray::split(&mut cells.values, faces, halos)?;
        roving_mpi::scope(|scope| {
            // Each shift has its own tag, since both neighbours along an axis may be the same rank. Beyond a wall the
            // neighbour is the null rank, so that halo stays zero.
            for (((shift, face), halo), tag) in shifts.iter().zip(&faces).zip(&mut halos).zip(0..) {
                scope.irecv(grid, halo, shift.source, tag)?;
                scope.isend(grid, face, shift.destination, tag)?;
            }
            Ok(())
        })?;
        cells.relax();
        Ok(())
    }
}
