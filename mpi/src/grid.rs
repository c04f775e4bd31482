//! The geometry of a communicator that [`Comm::grid`] made.
#![allow(unsafe_code)]

use mpi::Rank;
use mpi::ffi::MPI_Comm;
use mpi::raw::AsRaw;

use crate::error::succeeded;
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
/// assert_eq!(roving_mpi::balanced_dimensions(12, [0, 1, 0])?, [4, 1, 3]);
/// # Ok::<(), roving_mpi::Error>(())
/// ```
pub fn balanced_dimensions<const N: usize>(ranks: Rank, lengths: [usize; N]) -> Result<[usize; N]> {
    let call = "balanced_dimensions";
    let fixed = lengths.iter().fold(1_usize, |places, &length| places.saturating_mul(length.max(1)));
    let is_possible = usize::try_from(ranks)
        .is_ok_and(|ranks| ranks == fixed || (ranks > 0 && lengths.contains(&0) && ranks.is_multiple_of(fixed)));
    if !is_possible {
        return Err(Error::invalid(call, format_args!("no grid with the lengths {lengths:?} has {ranks} places")));
    }
    let free = lengths.iter().filter(|&&length| length == 0).count();
    let mut found = factors(ranks as usize / fixed, free, usize::MAX).into_iter().flatten();
    Ok(lengths.map(|length| if length == 0 { found.next().unwrap_or(1) } else { length }))
}

/// So many factors of `number`, none above `limit`, that do not ascend. Each is as small as it can be.
fn factors(number: usize, count: usize, limit: usize) -> Option<Vec<usize>> {
    if number == 1 || count == 0 {
        return (number == 1).then(Vec::new);
    }
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    let divisors = small.clone().skip(1).chain(small.rev().map(|divisor| number / divisor));
    let is_enough = |first: &usize| first.saturating_pow(count.min(64) as u32) >= number;
    divisors
        .take_while(|&first| first <= limit)
        .filter(is_enough)
        .find_map(|first| Some([vec![first], factors(number / first, count - 1, first)?].concat()))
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
        let _pass = gate::enter(call)?;
        // SAFETY: we hold a pass.
        let found = gate::exclusive(|| unsafe { dimensions_of(self.as_raw()) });
        let found = found.map_err(|code| Error::from_code(code, call))?;
        found.ok_or_else(|| Error::invalid(call, "the communicator is not a grid; make one with `Comm::grid`"))
    }
}

/// The length of each dimension and whether it wraps round, if the communicator is a grid. An error is MPI's code.
///
/// # Safety
///
/// The caller must be allowed to call MPI, inside `gate::exclusive`, and the communicator must be live.
pub(crate) unsafe fn dimensions_of(comm: MPI_Comm) -> Result<Option<Vec<(usize, bool)>>, i32> {
    let (mut topology, mut count) = (0, 0);
    // SAFETY: the caller's promise, and each array has the length that is given.
    unsafe {
        succeeded(raw::MPI_Topo_test(comm, &mut topology))?;
        if topology != raw::cart() {
            return Ok(None);
        }
        succeeded(raw::MPI_Cartdim_get(comm, &mut count))?;
        let [mut lengths, mut wraps, mut own] = [(); 3].map(|()| vec![0; count as usize]);
        succeeded(raw::MPI_Cart_get(comm, count, lengths.as_mut_ptr(), wraps.as_mut_ptr(), own.as_mut_ptr()))?;
        Ok(Some(lengths.into_iter().zip(wraps).map(|(length, wraps)| (length as usize, wraps != 0)).collect()))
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
