//! The collectives, each in a blocking form that borrows its buffers and an awaitable one that owns them.
//!
//! Both are MPI's nonblocking collective, whoever calls it, since a blocking one on another rank would not match.
#![allow(unsafe_code)]

mod neighbours;
mod span;
mod start;

use std::sync::Arc;

use mpi::Rank;
use mpi::collective::Operation;
use mpi::datatype::{Buffer, BufferMut};
use mpi::raw::AsRaw;

use crate::blocking::run_in_turn;
use crate::buffer::{after_collective, count_of};
use crate::order::Turn;
use crate::{Comm, Request, Result, reason};
pub(crate) use neighbours::find_arrivals;
use span::Span;
use start::{Arrays, Start};

/// An argument that a collective keeps until its turn comes.
trait Kept {
    type Lent<'a>
    where
        Self: 'a;

    fn lend(&self) -> Self::Lent<'_>;
}

impl Kept for Rank {
    type Lent<'a> = Rank;

    fn lend(&self) -> Rank {
        *self
    }
}

impl Kept for Vec<usize> {
    type Lent<'a> = &'a [usize];

    fn lend(&self) -> &[usize] {
        self
    }
}

/// An argument that may be the collective's root.
trait Root {
    fn root(&self) -> Option<Rank>;
}

impl Root for Rank {
    fn root(&self) -> Option<Rank> {
        Some(*self)
    }
}

impl Root for [usize] {
    fn root(&self) -> Option<Rank> {
        None
    }
}

/// A macro, since a datatype may be freed when it is dropped, and so has to last to the end of the caller's statement.
macro_rules! span {
    ($buffer:ident, $pointer:ident) => {
        Span::new(stringify!($buffer), $buffer.$pointer(), $buffer.count(), $buffer.as_datatype().as_raw())
    };
}

/// Defines both forms of each collective, from the method of [`Start`] that has the blocking one's name.
///
/// A row gives the buffer that is read, the one that is written, the reduction's operation, and any other arguments.
macro_rules! collectives {
    ($(
        $(#[$about:meta])*
        $name:ident / $started:ident = $call:literal
            ($(in $data:ident,)? $(out $result:ident)? $(, by $operation:ident)? $(; $($other:ident: $type:ty),*)?)
            -> $buffers:ty;
    )*) => {
        impl Comm {$(
            $(#[$about])*
            pub fn $name(
                &self,
                $($data: &(impl Buffer + ?Sized),)?
                $($result: &mut (impl BufferMut + ?Sized),)?
                $($operation: impl Operation,)?
                $($($other: $type),*)?
            ) -> Result<()> {
                let call = &reason!($call, all of self.as_raw(), None$($(.or($other.root()))*)?);
                let mut arrays = Arrays::default();
                $(count_of($data, call)?;)?
                $(count_of($result, call)?;)?
                // SAFETY: the buffers, the operation and the arrays all last until the request is done.
                unsafe {
                    run_in_turn(
                        (self, call),
                        &mut ($($result,)?),
                        |($($result,)?), request| {
                            Start::new(self, &mut arrays, request).$name(
                                $(span!($data, pointer),)? $(span!($result, pointer_mut),)? $($operation.as_raw(),)?
                                $($($other),*)?
                            )
                        },
                        |($($result,)?)| Ok(())$(.and(after_collective(*$result, call)))?,
                    )
                }
            }

            collectives!(@started $name $started $call ($($data S)?) ($($result R)?) ($($operation)?)
                ($($($other: $type),*)?) $buffers);
        )*}
    };
    (@started $name:ident $started:ident $call:literal ($($data:ident $S:ident)?) ($($result:ident $R:ident)?)
        ($($operation:ident)?) ($($other:ident: $type:ty),*) $buffers:ty) => {
        #[doc = concat!("Starts [`", stringify!($name), "`](Self::", stringify!($name), "), as a request that holds")]
        /// the buffers, and can be waited for or awaited.
        #[allow(unused_parens, unused_variables, reason = "a lone buffer is not a tuple, and only a result is checked")]
        pub fn $started<$($S: Buffer + Send + 'static,)? $($R: BufferMut + Send + 'static)?>(
            &self,
            $($data: $S,)?
            $($result: $R,)?
            $($operation: impl Operation + Copy + 'static,)?
            $($other: $type),*
        ) -> Result<Request<$buffers>> {
            let (call, comm) = (reason!($call, all of self.as_raw(), None$(.or($other.root()))*), self.clone());
            $(count_of(&$data, &call)?;)?
            $(count_of(&$result, &call)?;)?
            $(let $operation = $operation.as_raw();)?
            $(let $other = $other.to_owned();)*
            // SAFETY: the request holds the buffers and the arrays, and such an operation is never freed.
            unsafe {
                Request::start_in_turn(
                    call,
                    Turn::take_if_needed(self).map(Arc::new),
                    ($($data,)? $($result)?),
                    move |($($data,)? $($result)?), request| {
                        let mut arrays = Arrays::default();
                        let started = Start::new(&comm, &mut arrays, request).$name(
                            $(span!($data, pointer),)? $(span!($result, pointer_mut),)? $($operation,)?
                            $($other.lend()),*
                        );
                        (started, (comm, arrays))
                    },
                    |($($data,)? $($result)?), call| Ok(())$(.and(after_collective($result, call)))?,
                )
            }
        }
    };
}

collectives! {
    /// Waits until every rank has called it.
    barrier / ibarrier = "MPI_Barrier" () -> ();
    /// Copies `root`'s buffer into every other rank's.
    broadcast / ibroadcast = "MPI_Bcast" (out buffer; root: Rank) -> R;

    /// Combines every rank's `data`, element by element, into `root`'s `result`. The other ranks' is not used.
    reduce / ireduce = "MPI_Reduce" (in data, out result, by operation; root: Rank) -> (S, R);
    /// Combines every rank's `data`, element by element, into every rank's `result`.
    all_reduce / iall_reduce = "MPI_Allreduce" (in data, out result, by operation) -> (S, R);
    /// Like [`all_reduce`](Self::all_reduce), with the result in place of the data.
    all_reduce_in_place / iall_reduce_in_place = "MPI_Allreduce" (out buffer, by operation) -> R;
    /// Combines the `data` of the ranks up to and including this one.
    scan / iscan = "MPI_Scan" (in data, out result, by operation) -> (S, R);
    /// Combines the `data` of the ranks before this one. Rank 0's `result` means nothing.
    exclusive_scan / iexclusive_scan = "MPI_Exscan" (in data, out result, by operation) -> (S, R);
    /// Combines every rank's `data`, cuts that into equal blocks, one for each rank, and gives this rank's as `result`.
    reduce_scatter_block / ireduce_scatter_block = "MPI_Reduce_scatter_block" (in data, out result, by operation)
        -> (S, R);
    /// Like [`reduce_scatter_block`](Self::reduce_scatter_block), with each rank's block as long as `counts` says.
    reduce_scatter / ireduce_scatter = "MPI_Reduce_scatter" (in data, out result, by operation; counts: &[usize])
        -> (S, R);

    /// Puts every rank's `data` in `root`'s `result`, in the order of the ranks. The other ranks' is not used.
    ///
    /// ```standalone_crate
    /// # let mpi = roving_mpi::Mpi::init()?;
    /// # let world = mpi.world();
    /// let mut ranks = vec![0; world.size() as usize];
    /// world.gather(&world.rank(), &mut ranks, 0)?;
    /// assert!(world.rank() != 0 || ranks.into_iter().eq(0..world.size()));
    /// # Ok::<(), roving_mpi::Error>(())
    /// ```
    gather / igather = "MPI_Gather" (in data, out result; root: Rank) -> (S, R);
    /// Like [`gather`](Self::gather), with as many elements from each rank as `root`'s `counts` says.
    gather_varying / igather_varying = "MPI_Gatherv" (in data, out result; counts: &[usize], root: Rank) -> (S, R);
    /// Cuts `root`'s `data` into equal blocks, and gives each rank its own as `result`. The others' is not used.
    scatter / iscatter = "MPI_Scatter" (in data, out result; root: Rank) -> (S, R);
    /// Like [`scatter`](Self::scatter), with each rank's block as long as `root`'s `counts` says.
    scatter_varying / iscatter_varying = "MPI_Scatterv" (in data, out result; counts: &[usize], root: Rank) -> (S, R);
    /// Puts every rank's `data` in every rank's `result`, in the order of the ranks.
    all_gather / iall_gather = "MPI_Allgather" (in data, out result) -> (S, R);
    /// Like [`all_gather`](Self::all_gather), with as many elements from each rank as `counts` says.
    all_gather_varying / iall_gather_varying = "MPI_Allgatherv" (in data, out result; counts: &[usize]) -> (S, R);
    /// Cuts `data` into equal blocks, sends one to each rank, and puts those received in `result`.
    all_to_all / iall_to_all = "MPI_Alltoall" (in data, out result) -> (S, R);
    /// Like [`all_to_all`](Self::all_to_all), with the lengths of the blocks that are `sent` and `received`.
    all_to_all_varying / iall_to_all_varying = "MPI_Alltoallv" (in data, out result; sent: &[usize], received: &[usize])
        -> (S, R);

    /// Like [`all_gather`](Self::all_gather), among the neighbours in a [`grid`](Self::grid) or [`graph`](Self::graph).
    neighbour_all_gather / ineighbour_all_gather = "MPI_Neighbor_allgather" (in data, out result) -> (S, R);
    /// Like [`all_gather_varying`](Self::all_gather_varying), among neighbours.
    neighbour_all_gather_varying / ineighbour_all_gather_varying = "MPI_Neighbor_allgatherv"
        (in data, out result; counts: &[usize]) -> (S, R);
    /// Like [`all_to_all`](Self::all_to_all), among neighbours.
    neighbour_all_to_all / ineighbour_all_to_all = "MPI_Neighbor_alltoall" (in data, out result) -> (S, R);
    /// Like [`all_to_all_varying`](Self::all_to_all_varying), among neighbours.
    neighbour_all_to_all_varying / ineighbour_all_to_all_varying = "MPI_Neighbor_alltoallv"
        (in data, out result; sent: &[usize], received: &[usize]) -> (S, R);
}
