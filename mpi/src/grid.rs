//! The geometry of a communicator that [`Comm::grid`] made.
#![allow(unsafe_code)]

use mpi::Rank;
use mpi::raw::AsRaw;

use crate::reason::Reason;
use crate::{Comm, Error, Result, gate, raw, reason};

/// The rank of nobody, `MPI_PROC_NULL`, which is the neighbour beyond a grid's edge.
///
/// A send to it and a receive from it end at once, and move nothing. Its value differs between MPIs.
#[inline]
pub fn null_rank() -> Rank {
    raw::proc_null()
}

/// Replaces each zero in `lengths`, so that the grid has `ranks` places and is close to a cube, as `MPI_Dims_create`
/// does. The new lengths do not ascend.
///
/// ```standalone_crate
/// # let _mpi = roving_mpi::Mpi::init()?;
/// assert_eq!(roving_mpi::balanced_dimensions(12, [0, 1, 0])?, [4, 1, 3]);
/// # Ok::<(), roving_mpi::Error>(())
/// ```
pub fn balanced_dimensions<const N: usize>(ranks: Rank, lengths: [usize; N]) -> Result<[usize; N]> {
    let call = reason!("MPI_Dims_create");
    let fixed = lengths.iter().fold(1_usize, |places, &length| places.saturating_mul(length.max(1)));
    let is_possible = usize::try_from(ranks)
        .is_ok_and(|ranks| ranks == fixed || (ranks > 0 && lengths.contains(&0) && ranks.is_multiple_of(fixed)));
    if !is_possible {
        return Err(Error::invalid(call, format_args!("no grid with the lengths {lengths:?} has {ranks} places")));
    }
    let (_pass, mut lengths) = (gate::enter(&call)?, lengths.map(|length| length as i32));
    // SAFETY: the array has the length that is given.
    Error::check(gate::exclusive(|| unsafe { raw::MPI_Dims_create(ranks, N as i32, lengths.as_mut_ptr()) }), &call)?;
    Ok(lengths.map(|length| length as usize))
}

impl Comm {
    /// The length of each of this [`grid`](Self::grid)'s dimensions, and whether it wraps round.
    pub fn dimensions(&self) -> Result<Vec<(usize, bool)>> {
        self.dimensions_for(&reason!("Comm::dimensions", self.as_raw()))
    }

    /// Where `rank` is in this [`grid`](Self::grid).
    pub fn coordinates(&self, rank: Rank) -> Result<Vec<usize>> {
        let call = reason!("Comm::coordinates", self.as_raw());
        let dimensions = self.dimensions_for(&call)?;
        if !(0..self.size()).contains(&rank) {
            let cause = format_args!("rank {rank} is outside the grid, whose ranks are 0 to {}", self.size() - 1);
            return Err(Error::invalid(call, cause));
        }
        Ok(coordinates(&dimensions, rank))
    }

    /// The rank at these coordinates of this [`grid`](Self::grid). A coordinate beyond an edge wraps round if its
    /// dimension does, and otherwise gives [`null_rank`].
    pub fn rank_at(&self, coordinates: &[isize]) -> Result<Rank> {
        let call = reason!("Comm::rank_at", self.as_raw());
        let dimensions = self.dimensions_for(&call)?;
        if coordinates.len() != dimensions.len() {
            let (given, needed) = (coordinates.len(), dimensions.len());
            return Err(Error::invalid(call, format_args!("{given} coordinates were given for {needed} dimensions")));
        }
        Ok(rank_at(&dimensions, coordinates.iter().map(|&coordinate| coordinate as i128)))
    }

    /// The source and the destination for moving data `distance` places along a dimension of this
    /// [`grid`](Self::grid). Beyond an edge that does not wrap round, each is [`null_rank`].
    pub fn shift(&self, dimension: usize, distance: isize) -> Result<(Rank, Rank)> {
        let call = reason!("Comm::shift", self.as_raw());
        let dimensions = self.dimensions_for(&call)?;
        if dimension >= dimensions.len() {
            let cause = format!("there is no dimension {dimension} in a grid that has {}", dimensions.len());
            return Err(Error::invalid(call, cause));
        }
        let moved = |distance: i128| {
            let own = coordinates(&dimensions, self.rank()).into_iter().enumerate();
            rank_at(&dimensions, own.map(|(nth, own)| own as i128 + if nth == dimension { distance } else { 0 }))
        };
        Ok((moved(-(distance as i128)), moved(distance as i128)))
    }

    fn dimensions_for(&self, call: &Reason) -> Result<Vec<(usize, bool)>> {
        let (_pass, comm, mut topology, mut count) = (gate::enter(call)?, self.as_raw(), 0, 0);
        // SAFETY: the communicator is live, and each array has the length that is given.
        gate::exclusive(|| unsafe {
            Error::check(raw::MPI_Topo_test(comm, &mut topology), call)?;
            if topology != raw::cart() {
                return Err(Error::invalid(call, "the communicator is not a grid; make one with `Comm::grid`"));
            }
            Error::check(raw::MPI_Cartdim_get(comm, &mut count), call)?;
            let [mut lengths, mut wraps, mut own] = [(); 3].map(|()| vec![0; count as usize]);
            let code = raw::MPI_Cart_get(comm, count, lengths.as_mut_ptr(), wraps.as_mut_ptr(), own.as_mut_ptr());
            Error::check(code, call)?;
            Ok(lengths.into_iter().zip(wraps).map(|(length, wraps)| (length as usize, wraps != 0)).collect())
        })
    }
}

/// MPI numbers every grid in row-major order.
fn coordinates(dimensions: &[(usize, bool)], rank: Rank) -> Vec<usize> {
    let (mut coordinates, mut rest) = (vec![0; dimensions.len()], rank as usize);
    for (coordinate, (length, _)) in coordinates.iter_mut().zip(dimensions).rev() {
        (*coordinate, rest) = (rest % length, rest / length);
    }
    coordinates
}

/// The coordinates are wide enough that no shift overflows.
fn rank_at(dimensions: &[(usize, bool)], coordinates: impl Iterator<Item = i128>) -> Rank {
    let mut rank = 0;
    for (coordinate, &(length, wraps)) in coordinates.zip(dimensions) {
        let inside = coordinate.rem_euclid(length as i128);
        if inside != coordinate && !wraps {
            return null_rank();
        }
        rank = rank * length as Rank + inside as Rank;
    }
    rank
}
