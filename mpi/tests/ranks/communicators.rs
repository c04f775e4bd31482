//! Making communicators.

use roving::{Runtime, block_on, scope};
use roving_mpi::{Comm, ErrorKind, Result};

use crate::job::{Job, on_ranks};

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
