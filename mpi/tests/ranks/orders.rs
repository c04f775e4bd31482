//! Blocks and collectives arrive in the order that MPI's standard gives, where the MPIs' own do not.

use std::time::Duration;

use roving_mpi::{Comm, SystemOperation};

use crate::job::{Job, on_ranks};
use crate::support::{on_runtime, spawn_and_run};

#[test]
fn a_block_sent_to_the_left_arrives_from_the_right() {
    for (ranks, lengths) in [(1, [1, 1, 1]), (2, [2, 1, 1]), (2, [1, 2, 1]), (3, [1, 1, 3])] {
        on_ranks(ranks, |mpi| {
            let grid = mpi.world().grid(&lengths.map(|length| (length, true))).unwrap().unwrap();
            let me = grid.rank() as usize;
            // Sides 0 and 1 are the first dimension's. Only one dimension is longer than 1.
            let neighbour =
                |side: usize| if lengths[side / 2] == 1 { me } else { (me + [ranks - 1, 1][side % 2]) % ranks };
            for counts in [[1; 6], [2, 3, 0, 1, 4, 2]] {
                let block = |rank, side| vec![10 * rank + side; counts[side]];
                let data = Vec::from_iter((0..6).flat_map(|side| block(me, side)));
                let expected = Vec::from_iter((0..6).flat_map(|side| block(neighbour(side), side ^ 1)));
                let (mut got, received) = (vec![99; expected.len()], [1, 0, 3, 2, 5, 4].map(|side| counts[side]));
                grid.neighbour_all_to_all_varying(&data, &mut got, &counts, &received).unwrap();
                assert_eq!(got, expected);
                if counts == [1; 6] {
                    let ((_, got), _) = grid.ineighbour_all_to_all(data, vec![99; 6]).unwrap().wait().unwrap();
                    assert_eq!(got, expected);
                }
            }
        });
    }
}

/// Begins to make a communicator, and gives what waits for it.
type Make = fn(&Comm) -> Box<dyn FnOnce() -> Comm + '_>;

fn begin<'a>(made: impl Future<Output = Comm> + 'a) -> Box<dyn FnOnce() -> Comm + 'a> {
    let mut made = Box::pin(made);
    let early = roving::first().or(&mut made, |comm| comm).wait_for(Duration::ZERO);
    Box::new(|| early.unwrap_or_else(|| roving::block_on(made)))
}

const MAKERS: [Make; 3] = [
    |world| begin(async { world.duplicate_async().await.unwrap() }),
    |world| {
        let world = world.clone();
        let ult = spawn_and_run(move || world.duplicate().unwrap());
        Box::new(|| ult.join().unwrap())
    },
    |world| begin(async { world.split_async(Some(0), 0).await.unwrap().unwrap() }),
];

#[test]
fn collectives_may_start_while_a_communicator_is_being_made() {
    for (level, makers) in [("multiple", &MAKERS[..]), ("funneled", &MAKERS[..2])] {
        on_runtime(Job::new(2).env("ROVING_THREAD_LEVEL", level), |world| {
            for (round, make) in (0..).zip(makers.repeat(6)) {
                let made = [make(world), make(world)];
                // One rank's creations get ahead of the other's.
                if world.rank() == round % 2 {
                    roving::sleep(Duration::from_millis(3));
                }
                let gather = world.iall_gather_varying(round, vec![0; 2], &[1, 1]).unwrap();
                let mut sum = round;
                world.all_reduce_in_place(&mut sum, SystemOperation::sum()).unwrap();
                assert_eq!((sum, gather.wait().unwrap().0.1), (2 * round, vec![round; 2]));
                for comm in made {
                    comm().barrier().unwrap();
                }
            }
        });
    }
}

#[test]
fn a_request_that_has_to_wait_for_its_turn_still_starts_at_once() {
    on_runtime(Job::new(2), |world| {
        if world.rank() == 1 {
            world.recv(&mut 0, 0, 0).unwrap();
        }
        let (made, barrier) = (MAKERS[2](world), world.ibarrier().unwrap());
        if world.rank() == 0 {
            let misshapen = world.iall_gather(0, vec![0; 3]).unwrap();
            world.send(&0, 1, 0).unwrap();
            assert!(misshapen.wait().unwrap_err().to_string().contains("equal blocks"));
        }
        barrier.wait().and_then(|_| made().barrier()).unwrap();
    });
}
