//! Barrier, broadcast and the reductions.
//!
//! Each is MPI's nonblocking collective, whoever calls it, since a blocking one on another rank would not match.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;

use mpi::Rank;
use mpi::collective::Operation;
use mpi::datatype::{Buffer, BufferMut};
use mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request};
use mpi::raw::AsRaw;

use crate::comm::run;
use crate::reason::Reason;
use crate::{Comm, Error, ErrorKind, Result, raw, reason};

/// The signature of the reductions that leave a result on every rank.
type Reduction =
    unsafe extern "C" fn(*const c_void, *mut c_void, i32, MPI_Datatype, MPI_Op, MPI_Comm, *mut MPI_Request) -> i32;

impl Comm {
    /// Waits until every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        let call = reason!("MPI_Barrier", self.as_raw());
        // SAFETY: a barrier has no buffer.
        unsafe { run(&call, |request| raw::MPI_Ibarrier(self.as_raw(), request)) }.map(drop)
    }

    /// Copies `root`'s buffer into every other rank's.
    pub fn broadcast<B: BufferMut + ?Sized>(&self, buffer: &mut B, root: Rank) -> Result<()> {
        let call = reason!("MPI_Bcast", self.as_raw());
        self.check_root(root, &call)?;
        let (count, datatype, pointer) = (buffer.count(), buffer.as_datatype(), buffer.pointer_mut());
        // SAFETY: the buffer is borrowed until the request is done.
        unsafe {
            run(&call, |request| raw::MPI_Ibcast(pointer, count, datatype.as_raw(), root, self.as_raw(), request))
        }
        .map(drop)
    }

    /// Combines every rank's `data`, element by element, into `root`'s `result`. The other ranks' is not used.
    pub fn reduce<S, R>(&self, data: &S, result: &mut R, operation: impl Operation, root: Rank) -> Result<()>
    where
        S: Buffer + ?Sized,
        R: BufferMut + ?Sized,
    {
        let call = reason!("MPI_Reduce", self.as_raw());
        self.check_root(root, &call)?;
        let to = if self.rank() == root { destination(data, result, 1, &call)? } else { ptr::null_mut() };
        let (from, count, datatype) = (data.pointer(), data.count(), data.as_datatype());
        // SAFETY: both buffers are borrowed until the request is done, and the root's have the same shape.
        unsafe {
            run(&call, |request| {
                raw::MPI_Ireduce(from, to, count, datatype.as_raw(), operation.as_raw(), root, self.as_raw(), request)
            })
        }
        .map(drop)
    }

    /// Combines every rank's `data`, element by element, into every rank's `result`.
    pub fn all_reduce<S, R>(&self, data: &S, result: &mut R, operation: impl Operation) -> Result<()>
    where
        S: Buffer + ?Sized,
        R: BufferMut + ?Sized,
    {
        self.combine(&reason!("MPI_Allreduce", self.as_raw()), raw::MPI_Iallreduce, data, result, 1, operation)
    }

    /// Like [`all_reduce`](Self::all_reduce), with the result in place of the data.
    pub fn all_reduce_in_place<B: BufferMut + ?Sized>(&self, buffer: &mut B, operation: impl Operation) -> Result<()> {
        let (count, datatype, to) = (buffer.count(), buffer.as_datatype(), buffer.pointer_mut());
        let (operation, comm) = (operation.as_raw(), self.as_raw());
        // SAFETY: the buffer is borrowed until the request is done.
        unsafe {
            run(&reason!("MPI_Allreduce", comm), |request| {
                raw::MPI_Iallreduce(raw::IN_PLACE, to, count, datatype.as_raw(), operation, comm, request)
            })
        }
        .map(drop)
    }

    /// Combines the `data` of the ranks up to and including this one.
    pub fn scan<S, R>(&self, data: &S, result: &mut R, operation: impl Operation) -> Result<()>
    where
        S: Buffer + ?Sized,
        R: BufferMut + ?Sized,
    {
        self.combine(&reason!("MPI_Scan", self.as_raw()), raw::MPI_Iscan, data, result, 1, operation)
    }

    /// Combines the `data` of the ranks before this one. Rank 0's `result` means nothing.
    pub fn exclusive_scan<S, R>(&self, data: &S, result: &mut R, operation: impl Operation) -> Result<()>
    where
        S: Buffer + ?Sized,
        R: BufferMut + ?Sized,
    {
        self.combine(&reason!("MPI_Exscan", self.as_raw()), raw::MPI_Iexscan, data, result, 1, operation)
    }

    /// Combines every rank's `data`, cuts that into equal blocks, one for each rank, and gives this rank's as `result`.
    pub fn reduce_scatter_block<S, R>(&self, data: &S, result: &mut R, operation: impl Operation) -> Result<()>
    where
        S: Buffer + ?Sized,
        R: BufferMut + ?Sized,
    {
        let call = reason!("MPI_Reduce_scatter_block", self.as_raw());
        self.combine(&call, raw::MPI_Ireduce_scatter_block, data, result, self.size(), operation)
    }

    fn combine<S: Buffer + ?Sized, R: BufferMut + ?Sized>(
        &self,
        call: &Reason,
        start: Reduction,
        data: &S,
        result: &mut R,
        blocks: i32,
        operation: impl Operation,
    ) -> Result<()> {
        let (from, count, datatype) = (data.pointer(), result.count(), data.as_datatype());
        let to = destination(data, result, blocks, call)?;
        // SAFETY: both buffers are borrowed until the request is done, and have the shapes that `start` needs.
        unsafe {
            run(call, |request| start(from, to, count, datatype.as_raw(), operation.as_raw(), self.as_raw(), request))
        }
        .map(drop)
    }

    pub(crate) fn check_root(&self, root: Rank, call: &Reason) -> Result<()> {
        if (0..self.size()).contains(&root) {
            return Ok(());
        }
        let cause = format!("the root is {root}, but the ranks are 0 to {}", self.size() - 1);
        Err(Error::new(ErrorKind::InvalidArgument, call, cause))
    }
}

/// Where a reduction writes, if `data` is `blocks` times `result`. MPI takes one count and type for both, on trust.
fn destination<S, R>(data: &S, result: &mut R, blocks: i32, call: &Reason) -> Result<*mut c_void>
where
    S: Buffer + ?Sized,
    R: BufferMut + ?Sized,
{
    let needed = i64::from(result.count()) * i64::from(blocks);
    let cause = if data.as_datatype().as_raw() != result.as_datatype().as_raw() {
        "the data and the result have different datatypes".to_owned()
    } else if i64::from(data.count()) != needed {
        format!("the data has {} elements, but a result of {} needs {needed}", data.count(), result.count())
    } else {
        // Empty slices share an address, which MPI would take for two buffers that overlap.
        return Ok(if needed == 0 { ptr::null_mut() } else { result.pointer_mut() });
    };
    Err(Error::new(ErrorKind::InvalidArgument, call, cause))
}
