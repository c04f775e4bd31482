//! Requests on borrowed buffers.

use std::mem::forget;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use roving_mpi::{ErrorKind, Subarray, Team, Window, null_rank, scope};

use super::{at_every_level, refused};
use crate::job::Job;
use crate::support::{assert_error, on_runtime, on_runtime_first};

/// Enough elements that a send waits for its receive.
const LONG: usize = 100_000;

#[test]
fn a_scope_waits_for_requests_that_were_dropped_or_forgotten() {
    at_every_level(2, |world| {
        let (peer, data) = (1 - world.rank(), vec![world.rank(); LONG]);
        let mut buffers = [(); 3].map(|()| vec![-1; LONG]);
        let [dropped, forgotten, waited] = &mut buffers;
        scope(|scope| {
            let mut last = scope.irecv(world, &mut waited[..], peer, 2)?;
            assert!(!last.test()?);
            world.barrier()?;
            for tag in 0..3 {
                forget(scope.isend(world, &data[..], peer, tag)?);
            }
            let (waited, status) = last.wait()?;
            assert_eq!((status.tag(), waited[LONG - 1]), (2, peer));
            assert_eq!(scope.irecv(world, &mut waited[0], null_rank(), 0)?.wait()?.1.source(), null_rank());
            scope.irecv(world, dropped, peer, 0)?;
            forget(scope.irecv(world, forgotten, peer, 1)?);
            Ok(())
        })
        .unwrap();
        assert!(buffers.iter().flatten().all(|&word| word == peer));
    });
}

#[test]
fn a_scope_that_fails_or_unwinds_frees_its_buffers_and_loses_no_message() {
    at_every_level(2, |world| {
        let (peer, column) = (1 - world.rank(), Subarray::new([LONG, 2], [0..LONG, 1..2]).unwrap());
        for panics in [false, true] {
            let (mut matched, mut unmatched, mut data) = (vec![0; 2 * LONG], 0, vec![7; LONG]);
            let mut view = column.of_mut(&mut matched).unwrap();
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                scope(|scope| {
                    scope.irecv(world, &mut view, peer, 0)?;
                    scope.irecv(world, &mut unmatched, peer, 1)?;
                    scope.isend(world, &data, peer, 0)?;
                    // This comes after the long message, which has therefore matched.
                    world.sendrecv(&0, peer, 2, &mut 0, peer, 2)?;
                    if panics { resume_unwind(Box::new(())) } else { world.send(&0, 9, 0) }
                })
            }));
            assert_eq!(outcome.map(|result| result.is_err()).ok(), (!panics).then_some(true));
            data.fill(-1);
            matched.fill(-1);
            world.barrier().unwrap();

            let mut late = 0;
            world.sendrecv(&8, peer, 1, &mut late, peer, 1).unwrap();
            assert!(world.recv_vec::<i32>(peer, 0).unwrap().0 == [7; LONG]);
            assert!((late, unmatched) == (8, 0) && matched.iter().all(|&word| word == -1));
        }
    });
}

#[test]
fn a_scope_that_fails_keeps_its_receives_until_its_sends_have_ended() {
    on_runtime(Job::new(1), |world| {
        let (data, mut buffer) = (vec![7; LONG], vec![0; LONG]);
        let outcome = scope(|scope| {
            scope.irecv(world, &mut buffer, 0, 0)?;
            scope.isend(world, &data, 0, 0)?;
            scope.isend(world, &data, 9, 0).map(drop)
        });
        assert!(outcome.is_err() && world.recv_vec::<i32>(0, 0).unwrap().0 == data);
    });
}

#[test]
fn a_scope_that_fails_says_so_while_a_send_holds_it_up() {
    Job::new(1).fails_with(&["MPI_Isend peer 0, tag 5", "since it failed: ", "peer 9"], || {
        roving_mpi::run(|mpi| {
            let (world, data) = (mpi.world(), vec![7; LONG]);
            let receiver = world.clone();
            scope(|scope| {
                scope.isend(&world, &data, 0, 5)?;
                roving::spawn_local(move || {
                    roving::sleep(Duration::from_secs(3));
                    receiver.recv_vec::<i32>(0, 5).unwrap();
                });
                world.send(&0, 9, 0)
            })
        });
    });
}

#[test]
fn a_scope_reports_a_request_that_failed_and_finishes_the_others() {
    on_runtime(Job::new(2), |world| {
        let (peer, mut short, mut word) = (1 - world.rank(), [0; 1], 0);
        let outcome = scope(|scope| {
            assert!(scope.isend(world, &0, 2, 0).is_err());
            scope.irecv(world, &mut short, peer, 0)?;
            scope.irecv(world, &mut word, peer, 1)?;
            world.send(&[1, 2], peer, 0).and(world.send(&3, peer, 1))
        });
        assert!(outcome.unwrap_err().to_string().to_lowercase().contains("truncat"));
        assert_eq!(word, 3);
        assert_error(roving::block_on(async { scope(|_| Ok(())) }).unwrap_err(), ErrorKind::InsidePoll, "scope");
    });
}

#[test]
fn gets_from_a_window_are_under_way_together() {
    for job in [Job::new(2), Job::new(2).env("MPIR_CVAR_NOLOCAL", 1)] {
        on_runtime_first(job, |mpi| {
            let team = Team::world(mpi).unwrap();
            let backwards = team.split_strided(1, -1, 2, team.config()).unwrap().unwrap().context().unwrap();
            let values = |rank: i32| Vec::from_iter((0..LONG as i32).map(|index| 2 * index + rank));
            for new in [Window::<i32>::new, Window::unshared] {
                let window = new(&team, LONG).unwrap();
                window.put(&values(team.rank()), team.rank(), 0).and(team.sync()).unwrap();
                let (mut whole, mut tail, mut spare, turned) = (vec![0; LONG], [0; 2], [0; 2], window.on(&backwards));
                scope(|scope| {
                    forget(scope.iget(&window, &mut whole, 0, 0)?);
                    let (tail, _) = scope.iget(&turned, &mut tail, 0, LONG - 2)?.wait()?;
                    assert_eq!(tail, &values(1)[LONG - 2..]);
                    scope.iget(&window, &mut [], 1, LONG)?;
                    refused("out of range", scope.iget(&window, tail, 0, LONG - 1));
                    refused("outside the team", scope.iget(&window, &mut spare, 2, 0));
                    Ok(())
                })
                .unwrap();
                assert!(whole == values(0));
            }
        });
    }
}
