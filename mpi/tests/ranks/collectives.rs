//! The collectives that move blocks, the making of communicators, and the awaitable form of each call.

use std::future::Future;
use std::task::{Context, Waker};

use roving::{Runtime, block_on, scope};
use roving_mpi::{Any, Comm, ErrorKind, Result, SystemOperation};

use crate::job::{Job, on_ranks};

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
        let error = result.map(drop).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(cause), "{error}");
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

#[test]
fn a_rank_answers_while_it_makes_a_communicator() {
    /// Rank 1 joins the call only once another ULT of rank 0's one worker has answered it.
    fn answering<T: Send>(world: &Comm, make: impl FnOnce() -> Result<T> + Send) -> T {
        scope(|scope| {
            if world.rank() == 0 {
                scope.spawn(|| world.recv(&mut 0, 1, 0).and_then(|_| world.send(&0, 1, 0)).unwrap());
                world.send(&0, 1, 1).unwrap();
            } else {
                world.recv(&mut 0, 0, 1).unwrap();
                world.sendrecv(&0, 0, 0, &mut 0, 0, 0).unwrap();
            }
            make().unwrap()
        })
    }
    on_ranks(2, |mpi| {
        let _runtime = Runtime::new().unwrap();
        let (world, me) = (&mpi.world(), mpi.world().rank());
        let place = |comm: Comm| (comm.rank(), comm.size());
        macro_rules! made {
            ($blocking:ident / $awaited:ident($($argument:expr),*) == $expected:expr) => {
                let blocking = answering(world, || world.$blocking($($argument),*));
                let awaited = answering(world, || block_on(world.$awaited($($argument),*)));
                assert_eq!([blocking, awaited].map(|made| Option::from(made).map(place)), [$expected; 2]);
            };
        }
        made!(duplicate / duplicate_async() == Some((me, 2)));
        made!(split / split_async(Some(4), -me) == Some((1 - me, 2)));
        made!(split / split_async((me == 1).then_some(0), 0) == (me == 1).then_some((0, 1)));
        made!(split_shared / split_shared_async(0) == Some((me, 2)));
        made!(subset / subset_async(&[1, 0], 3) == Some((1 - me, 2)));
        made!(grid / grid_async(&[(1, false)]) == (me == 0).then_some((0, 1)));
        made!(graph / graph_async(&[], &[]) == Some((me, 2)));
    });
}

#[test]
fn below_the_level_multiple_only_the_blocking_form_splits() {
    Job::new(2).env("ROVING_THREAD_LEVEL", "funneled").run(|mpi| {
        let world = mpi.world();
        assert_eq!(block_on(world.split_async(Some(0), 0)).unwrap_err().kind(), ErrorKind::ThreadLevel);
        assert_eq!(world.split(Some(0), 0).unwrap().unwrap().size(), 2);
        assert_eq!(block_on(world.duplicate_async()).unwrap().size(), 2);
    });
}

#[test]
fn messages_can_be_awaited_and_a_dropped_wait_takes_none() {
    fn abandon(future: impl Future + Send) {
        assert!(std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    on_ranks(2, |mpi| {
        let (world, me) = (mpi.world(), mpi.world().rank());
        let peer = 1 - me;
        abandon(world.recv_vec_async::<i32>(peer, 1));
        abandon(world.probe_async(peer, 1));
        block_on(async {
            assert_eq!(world.sendrecv_async(me, peer, 0, 0, peer, Any).await?.1, peer);
            let sending = world.issend(vec![me; 3], peer, 1)?;
            assert_eq!(world.probe_async(Any, Any).await?.count::<i32>(), Some(3));
            assert_eq!(world.recv_vec_async::<i32>(peer, 1).await?.0, [peer; 3]);
            sending.await.map(drop)
        })
        .unwrap();
    });
}
