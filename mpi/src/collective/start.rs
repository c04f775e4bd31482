//! Checks a collective's buffers, whose shapes MPI takes on trust, and starts it.

use std::ffi::c_void;
use std::ptr;

use mpi::Rank;
use mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request};
use mpi::raw::AsRaw;

use super::neighbours::{self, Form};
use super::span::Span;
use crate::{Comm, raw};

/// What MPI returned, or why it was not called.
type Started = Result<i32, String>;

type Data = *const c_void;
type Room = *mut c_void;
type Counts = *const i32;
/// The blocks' lengths, and where each begins.
type Layout = (Counts, Counts);
type Of = MPI_Datatype;
type NewRequest = *mut MPI_Request;

type Reduction = unsafe extern "C" fn(Data, Room, i32, Of, MPI_Op, MPI_Comm, NewRequest) -> i32;
type Exchange = unsafe extern "C" fn(Data, i32, Of, Room, i32, Of, MPI_Comm, NewRequest) -> i32;
type VaryingGather = unsafe extern "C" fn(Data, i32, Of, Room, Counts, Counts, Of, MPI_Comm, NewRequest) -> i32;
type VaryingExchange =
    unsafe extern "C" fn(Data, Counts, Counts, Of, Room, Counts, Counts, Of, MPI_Comm, NewRequest) -> i32;

/// Counts and displacements, which MPI may read until the request is done.
pub(super) type Arrays = Vec<Vec<i32>>;

/// One collective that is about to start.
pub(super) struct Start<'a> {
    comm: MPI_Comm,
    rank: Rank,
    size: Rank,
    arrays: &'a mut Arrays,
    request: NewRequest,
}

impl<'a> Start<'a> {
    /// # Safety
    ///
    /// The caller must be inside `gate::exclusive`. The arrays, and the buffers and the operation that it passes next,
    /// must last until the request is done. That, with each method's own checks, is what makes its MPI call sound.
    #[inline]
    pub unsafe fn new(comm: &Comm, arrays: &'a mut Arrays, request: NewRequest) -> Self {
        Self { comm: comm.as_raw(), rank: comm.rank(), size: comm.size(), arrays, request }
    }

    pub fn barrier(self) -> Started {
        // SAFETY: see `new`.
        Ok(unsafe { raw::MPI_Ibarrier(self.comm, self.request) })
    }

    pub fn broadcast(self, to: Span, root: Rank) -> Started {
        self.is_root(root)?;
        // SAFETY: see `new`.
        Ok(unsafe { raw::MPI_Ibcast(to.at, to.count, to.datatype, root, self.comm, self.request) })
    }

    pub fn reduce(self, from: Span, to: Span, operation: MPI_Op, root: Rank) -> Started {
        if self.is_root(root)? {
            from.reduces_to(&to, 1)?;
        }
        // SAFETY: see `new`.
        Ok(unsafe {
            raw::MPI_Ireduce(from.at, to.at, from.count, from.datatype, operation, root, self.comm, self.request)
        })
    }

    pub fn all_reduce(self, from: Span, to: Span, operation: MPI_Op) -> Started {
        self.combine(raw::MPI_Iallreduce, from, to, 1, operation)
    }

    pub fn all_reduce_in_place(self, to: Span, operation: MPI_Op) -> Started {
        // SAFETY: see `new`.
        Ok(unsafe {
            raw::MPI_Iallreduce(raw::IN_PLACE, to.at, to.count, to.datatype, operation, self.comm, self.request)
        })
    }

    pub fn scan(self, from: Span, to: Span, operation: MPI_Op) -> Started {
        self.combine(raw::MPI_Iscan, from, to, 1, operation)
    }

    pub fn exclusive_scan(self, from: Span, to: Span, operation: MPI_Op) -> Started {
        self.combine(raw::MPI_Iexscan, from, to, 1, operation)
    }

    pub fn reduce_scatter_block(self, from: Span, to: Span, operation: MPI_Op) -> Started {
        let blocks = self.size;
        self.combine(raw::MPI_Ireduce_scatter_block, from, to, blocks, operation)
    }

    pub fn reduce_scatter(mut self, from: Span, to: Span, operation: MPI_Op, counts: &[usize]) -> Started {
        let (lengths, _) = self.lay_out(&from, counts, self.size)?;
        from.has_type_of(&to)?;
        to.matches(&from, counts[self.rank as usize] as i32)?;
        // SAFETY: see `new`.
        Ok(unsafe {
            raw::MPI_Ireduce_scatter(from.at, to.at, lengths, from.datatype, operation, self.comm, self.request)
        })
    }

    pub fn gather(self, from: Span, to: Span, root: Rank) -> Started {
        let each = if self.is_root(root)? { to.block_for(&from, self.size)? } else { 0 };
        let Self { comm, request, .. } = self;
        // SAFETY: see `new`.
        Ok(unsafe {
            raw::MPI_Igather(from.at, from.count, from.datatype, to.at, each, to.datatype, root, comm, request)
        })
    }

    pub fn scatter(self, from: Span, to: Span, root: Rank) -> Started {
        let each = if self.is_root(root)? { from.block_for(&to, self.size)? } else { 0 };
        let Self { comm, request, .. } = self;
        // SAFETY: see `new`.
        Ok(unsafe {
            raw::MPI_Iscatter(from.at, each, from.datatype, to.at, to.count, to.datatype, root, comm, request)
        })
    }

    pub fn gather_varying(mut self, from: Span, to: Span, counts: &[usize], root: Rank) -> Started {
        let (counts, places) = self.lay_out_at(root, &to, counts, &from)?;
        let (sent, received, Self { comm, request, .. }) = (from.datatype, to.datatype, self);
        // SAFETY: see `new`.
        Ok(unsafe {
            raw::MPI_Igatherv(from.at, from.count, sent, to.at, counts, places, received, root, comm, request)
        })
    }

    pub fn scatter_varying(mut self, from: Span, to: Span, counts: &[usize], root: Rank) -> Started {
        let (counts, places) = self.lay_out_at(root, &from, counts, &to)?;
        let (sent, received, Self { comm, request, .. }) = (from.datatype, to.datatype, self);
        // SAFETY: see `new`.
        Ok(unsafe { raw::MPI_Iscatterv(from.at, counts, places, sent, to.at, to.count, received, root, comm, request) })
    }

    pub fn all_gather(self, from: Span, to: Span) -> Started {
        let lengths = (from.count, to.block_for(&from, self.size)?);
        self.exchange(raw::MPI_Iallgather, from, to, lengths)
    }

    pub fn all_gather_varying(mut self, from: Span, to: Span, counts: &[usize]) -> Started {
        let layout = self.lay_out_at(self.rank, &to, counts, &from)?;
        self.collect(raw::MPI_Iallgatherv, from, to, layout)
    }

    pub fn all_to_all(self, from: Span, to: Span) -> Started {
        to.matches(&from, from.count)?;
        let lengths = (from.block(self.size)?, to.block(self.size)?);
        self.exchange(raw::MPI_Ialltoall, from, to, lengths)
    }

    pub fn all_to_all_varying(mut self, from: Span, to: Span, sent: &[usize], received: &[usize]) -> Started {
        let layouts = [self.lay_out(&from, sent, self.size)?, self.lay_out(&to, received, self.size)?];
        let (sent, received) = (sent[self.rank as usize], received[self.rank as usize]);
        if from.datatype == to.datatype && sent != received {
            return Err(format!("this rank sends itself {sent} elements, but receives {received}"));
        }
        self.exchange_varying(raw::MPI_Ialltoallv, from, to, layouts)
    }

    pub fn neighbour_all_gather(self, from: Span, to: Span) -> Started {
        let lengths = (from.count, to.block(self.neighbours()?.0)?);
        self.exchange(raw::MPI_Ineighbor_allgather, from, to, lengths)
    }

    pub fn neighbour_all_gather_varying(mut self, from: Span, to: Span, counts: &[usize]) -> Started {
        let layout = self.lay_out(&to, counts, self.neighbours()?.0)?;
        self.collect(raw::MPI_Ineighbor_allgatherv, from, to, layout)
    }

    pub fn neighbour_all_to_all(self, from: Span, to: Span) -> Started {
        let (sources, destinations) = self.neighbours()?;
        let lengths = (from.block(destinations)?, to.block(sources)?);
        if self.swaps(Form::Equal).is_empty() {
            return self.exchange(raw::MPI_Ineighbor_alltoall, from, to, lengths);
        }
        let [sent, received] = [lengths.0, lengths.1].map(|length| vec![length as usize; sources as usize]);
        self.neighbour_all_to_all_varying(from, to, &sent, &received)
    }

    pub fn neighbour_all_to_all_varying(mut self, from: Span, to: Span, sent: &[usize], received: &[usize]) -> Started {
        let (sources, destinations) = self.neighbours()?;
        let (out, mut back) = (self.lay_out(&from, sent, destinations)?, blocks_of(&to, received, sources)?);
        for (one, other) in self.swaps(Form::Varying) {
            back.swap(one, other);
        }
        let layouts = [out, self.keep(&back)];
        self.exchange_varying(raw::MPI_Ineighbor_alltoallv, from, to, layouts)
    }

    fn combine(self, start: Reduction, from: Span, to: Span, blocks: i32, by: MPI_Op) -> Started {
        from.reduces_to(&to, blocks)?;
        // SAFETY: see `new`.
        Ok(unsafe { start(from.at, to.at, to.count, to.datatype, by, self.comm, self.request) })
    }

    fn exchange(self, start: Exchange, from: Span, to: Span, lengths: (i32, i32)) -> Started {
        // SAFETY: see `new`.
        Ok(unsafe { start(from.at, lengths.0, from.datatype, to.at, lengths.1, to.datatype, self.comm, self.request) })
    }

    fn collect(self, start: VaryingGather, from: Span, to: Span, layout: Layout) -> Started {
        let Self { comm, request, .. } = self;
        // SAFETY: see `new`.
        Ok(unsafe { start(from.at, from.count, from.datatype, to.at, layout.0, layout.1, to.datatype, comm, request) })
    }

    fn exchange_varying(self, start: VaryingExchange, from: Span, to: Span, [out, back]: [Layout; 2]) -> Started {
        let Self { comm, request, .. } = self;
        // SAFETY: see `new`.
        Ok(unsafe { start(from.at, out.0, out.1, from.datatype, to.at, back.0, back.1, to.datatype, comm, request) })
    }

    fn is_root(&self, root: Rank) -> Result<bool, String> {
        if (0..self.size).contains(&root) {
            return Ok(root == self.rank);
        }
        Err(format!("the root is {root}, but the ranks are 0 to {}", self.size - 1))
    }

    /// How many neighbours this rank receives from, and how many it sends to.
    fn neighbours(&self) -> Result<(i32, i32), String> {
        let (mut topology, mut sources, mut destinations) = (0, 0, 0);
        // SAFETY: each call suits the communicator's topology, and writes only these integers.
        unsafe {
            raw::MPI_Topo_test(self.comm, &mut topology);
            if topology == raw::cart() {
                raw::MPI_Cartdim_get(self.comm, &mut sources);
                return Ok((2 * sources, 2 * sources));
            } else if topology == raw::dist_graph() {
                raw::MPI_Dist_graph_neighbors_count(self.comm, &mut sources, &mut destinations, &mut 0);
                return Ok((sources, destinations));
            }
        }
        Err("the communicator has no neighbours: make one with `grid` or `graph`".to_owned())
    }

    fn swaps(&self, form: Form) -> Vec<(usize, usize)> {
        // SAFETY: see `new`.
        unsafe { neighbours::swaps(self.comm, form) }
    }

    /// Lays so many blocks end to end over `whole`.
    fn lay_out(&mut self, whole: &Span, counts: &[usize], blocks: i32) -> Result<Layout, String> {
        Ok(self.keep(&blocks_of(whole, counts, blocks)?))
    }

    fn keep(&mut self, blocks: &[(i32, i32)]) -> Layout {
        let array = Vec::from_iter(blocks.iter().map(|block| block.0).chain(blocks.iter().map(|block| block.1)));
        let layout = (array.as_ptr(), array[blocks.len()..].as_ptr());
        self.arrays.push(array);
        layout
    }

    /// At `root`, lays out a block for each rank, of which `own` is this rank's. Elsewhere there is no layout.
    fn lay_out_at(&mut self, root: Rank, whole: &Span, counts: &[usize], own: &Span) -> Result<Layout, String> {
        if !self.is_root(root)? {
            return Ok((ptr::null(), ptr::null()));
        }
        let layout = self.lay_out(whole, counts, self.size)?;
        own.matches(whole, counts[root as usize] as i32).map(|()| layout)
    }
}

/// The length and the start of each of so many blocks, laid end to end over `whole`.
fn blocks_of(whole: &Span, counts: &[usize], blocks: i32) -> Result<Vec<(i32, i32)>, String> {
    let total: u128 = counts.iter().map(|&count| count as u128).sum();
    if counts.len() != blocks as usize {
        return Err(format!("the {} needs {blocks} counts, but has {}", whole.name, counts.len()));
    } else if total != whole.count as u128 {
        return Err(format!("the {} has {} elements, but its counts add up to {total}", whole.name, whole.count));
    }
    let counts = counts.iter().map(|&count| count as i32);
    Ok(counts.scan(0, |end, count| Some((count, std::mem::replace(end, *end + count)))).collect())
}
