//! A communicator's collectives, blocking and awaited.

use roving::block_on;
use roving_mpi::{ErrorKind, Result, SystemOperation};

use crate::job::on_ranks;
use crate::support::assert_error;

/// Runs a collective in both forms, on this data and a result of zeros, and checks what each gives.
macro_rules! both {
    ($comm:ident.$blocking:ident / $started:ident($data:expr $(, $argument:expr)*) == $expected:expr) => {{
        let (data, expected): (Vec<u8>, Vec<u8>) = ($data.into(), $expected.into());
        let mut result = vec![0; expected.len()];
        let request = $comm.$started(data.clone(), result.clone() $(, $argument)*).unwrap();
        $comm.$blocking(&data, &mut result $(, $argument)*).unwrap();
        assert_eq!(result, expected, stringify!($blocking));
        assert_eq!(block_on(request.into_future()).unwrap().0, (data, expected), stringify!($started));
    }};
}

#[test]
fn collectives_combine_every_rank() {
    on_ranks(3, |mpi| {
        let (world, sum) = (mpi.world().duplicate().unwrap(), SystemOperation::sum());
        let (me, mut result) = (world.rank(), 0);
        world.barrier().unwrap();
        let mut word = if me == 2 { *b"word" } else { [0; 4] };
        world.broadcast(&mut word, 2).unwrap();
        assert_eq!(&word, b"word");
        world.reduce(&(me + 1), &mut result, sum, 1).unwrap();
        assert_eq!(result, if me == 1 { 6 } else { 0 });
        world.all_reduce(&me, &mut result, SystemOperation::max()).unwrap();
        assert_eq!(result, 2);
        world.all_reduce(&[0; 0], &mut [0; 0], sum).unwrap();
        let mut pair = [me, 1];
        world.all_reduce_in_place(&mut pair, sum).unwrap();
        assert_eq!(pair, [3, 3]);
        world.scan(&(me + 1), &mut result, sum).unwrap();
        assert_eq!(result, [1, 3, 6][me as usize]);
        world.exclusive_scan(&(me + 1), &mut result, sum).unwrap();
        assert!(me == 0 || result == [0, 1, 3][me as usize]);
        world.reduce_scatter_block(&[me, 10 * me, 100 * me], &mut result, sum).unwrap();
        assert_eq!(result, [3, 30, 300][me as usize]);
    });
}

#[test]
fn every_collective_gives_the_same_blocking_and_awaited() {
    on_ranks(3, |mpi| {
        let (world, sum) = (mpi.world(), SystemOperation::sum);
        let (rank, me) = (world.rank() as usize, world.rank() as u8);
        let at = |root, values: &[u8]| if rank == root { values.to_vec() } else { Vec::new() };
        both!(world.gather / igather([me, 9], 1) == at(1, &[0, 9, 1, 9, 2, 9]));
        both!(world.gather_varying / igather_varying(vec![me; rank], &[0, 1, 2], 0) == at(0, &[1, 2, 2]));
        both!(world.scatter / iscatter(at(2, &[5, 6, 7]), 2) == [5 + me]);
        both!(world.scatter_varying / iscatter_varying(at(0, &[1, 2, 2]), &[0, 1, 2], 0) == vec![me; rank]);
        both!(world.all_gather / iall_gather([me]) == [0, 1, 2]);
        both!(world.all_gather_varying / iall_gather_varying(vec![me; rank], &[0, 1, 2]) == [1, 2, 2]);
        both!(world.all_to_all / iall_to_all([me, 10 + me, 20 + me]) == [0, 1, 2].map(|from| 10 * me + from));
        // Rank 0 sends nothing, from a slice whose address is Open MPI's `MPI_IN_PLACE`.
        both!(world.all_to_all_varying / iall_to_all_varying(vec![me; 3 * rank], &[rank; 3], &[0, 1, 2]) == [1, 2, 2]);
        both!(world.reduce / ireduce([me], sum(), 2) == at(2, &[3]));
        both!(world.all_reduce / iall_reduce([me, 1], sum()) == [3, 3]);
        both!(world.scan / iscan([1], sum()) == [me + 1]);
        both!(world.reduce_scatter_block / ireduce_scatter_block([0, 1, 2], sum()) == [3 * me]);
        both!(world.reduce_scatter / ireduce_scatter([1, 2, 2], sum(), &[0, 1, 2]) == vec![3 * me; rank]);
        block_on(async {
            world.ibarrier()?.await?;
            assert_eq!(world.ibroadcast(me, 2)?.await?.0, 2);
            assert_eq!(world.iall_reduce_in_place(me, sum())?.await?.0, 3);
            let ((_, before), _) = world.iexclusive_scan(1_usize, 0, sum())?.await?;
            assert!(rank == 0 || before == rank);
            Result::<()>::Ok(())
        })
        .unwrap();

        let ring = world.grid(&[(3, true)]).unwrap().unwrap();
        let (left, right) = ((me + 2) % 3, (me + 1) % 3);
        both!(ring.neighbour_all_gather / ineighbour_all_gather([me]) == [left, right]);
        both!(ring.neighbour_all_to_all / ineighbour_all_to_all([me, 10 + me]) == [10 + left, right]);
        let chain = world.graph(&[left.into()], &[right.into()]).unwrap();
        let (sent, received) = (vec![me; rank], vec![left; left.into()]);
        let counts = [received.len()];
        both!(chain.neighbour_all_gather_varying / ineighbour_all_gather_varying(&*sent, &counts) == &*received);
        both!(chain.neighbour_all_to_all_varying / ineighbour_all_to_all_varying(sent, &[rank], &counts) == received);
    });
}

#[test]
fn buffers_and_ranks_that_do_not_fit_are_refused() {
    fn refused<T>(result: Result<T>, cause: &str) {
        assert_error(result.map(drop).unwrap_err(), ErrorKind::InvalidArgument, cause);
    }
    on_ranks(2, |mpi| {
        let (world, me) = (mpi.world(), mpi.world().rank());
        refused(world.all_gather(&1, &mut [0; 3]), "3 elements, which do not make 2 equal blocks");
        refused(world.igather([1, 2], [0; 2], me), "the data has 2 elements, but the result calls for 1");
        refused(world.scatter(&[1, 2], &mut 0, 2), "the root is 2");
        refused(world.all_gather_varying(&1, &mut [0; 2], &[2]), "needs 2 counts, but has 1");
        refused(world.all_gather_varying(&1, &mut [0; 2], &[3, usize::MAX]), "its counts add up to");
        refused(world.reduce_scatter(&[1, 2], &mut [0; 2], SystemOperation::sum(), &[1, 1]), "calls for 1");
        refused(world.neighbour_all_gather(&1, &mut [0; 2]), "no neighbours");
        refused(world.split(Some(-1), 0), "negative");
        refused(world.subset(&[me, me], 0), "twice");
        refused(world.subset(&[1 - me], 0), "is not among");
        refused(world.grid(&[(3, false)]), "3 places");
        refused(world.graph(&[2], &[]), "lists rank 2");
        world.barrier().unwrap();
    });
}
