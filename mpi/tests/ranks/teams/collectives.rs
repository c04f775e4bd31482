//! What a team's collectives give, alone and side by side.

use std::time::Duration;

use roving_mpi::{Rank, SystemOperation, Team, Window};

use super::{FULL, draw, members, on_team, refused, split, spy};
use crate::job::Job;

#[test]
fn every_collective_is_right_at_every_size_in_logarithmic_steps() {
    on_team(Job::new(7), |_, world| {
        let teams: Vec<_> = (1..=7).filter_map(|size| split(world, 6, -1, size)).collect();
        roving::scope(|scope| {
            for team in teams.iter().chain([world]) {
                scope.spawn(|| each_collective(team, 3));
            }
        });
        let seven = teams.last().unwrap();
        let sends = |call: &dyn Fn() -> roving_mpi::Result<()>| match spy::watch(call) {
            (Ok(()), calls) if calls.iter().all(|call| call.0 == "MPI_Isend") => calls.first().map_or(0, |call| call.1),
            other => panic!("{other:?}"),
        };
        assert_eq!(sends(&|| seven.barrier()), 3);
        assert_eq!(sends(&|| seven.all_gather(&[0], &mut [0; 7])), 3);
        assert_eq!(sends(&|| seven.all_to_all(&[0; 7], &mut [0; 7])), 3);
        assert!(sends(&|| seven.broadcast(&mut [0], 2)) <= 3);
        assert!(sends(&|| seven.reduce(&mut [0], SystemOperation::sum(), 2)) <= 1);
        assert!(sends(&|| seven.all_reduce(&mut [0], SystemOperation::sum())) <= 3);
    });
}

fn each_collective(team: &Team, length: usize) {
    let (rank, size) = (team.rank(), team.size());
    let block = |owner: Rank| (0..length as i64).map(move |index| index + 1000 * i64::from(owner));
    let own: Vec<_> = block(rank).collect();
    let sums: Vec<_> = (0..length as i64).map(|index| (0..size).map(|r| index + 1000 * i64::from(r)).sum()).collect();

    for root in [0, size / 2, size - 1] {
        let mut buffer = own.clone();
        team.broadcast(&mut buffer, root).unwrap();
        assert!(buffer.into_iter().eq(block(root)));
        let mut buffer = own.clone();
        team.reduce(&mut buffer, SystemOperation::sum(), root).unwrap();
        assert!(buffer == *if rank == root { &sums } else { &own });
    }
    let (mut buffer, mut highest) = (own.clone(), [f64::from(rank)]);
    team.all_reduce(&mut buffer, SystemOperation::sum()).unwrap();
    team.all_reduce(&mut highest, SystemOperation::max()).unwrap();
    assert!(buffer == sums && highest == [f64::from(size - 1)]);

    let mut all = vec![0; length * size as usize];
    team.all_gather(&own, &mut all).unwrap();
    assert!(all.iter().copied().eq((0..size).flat_map(block)));
    team.all_to_all(&(0..size).flat_map(|to| block(10 * rank + to)).collect::<Vec<_>>(), &mut all).unwrap();
    assert!(all.into_iter().eq((0..size).flat_map(|from| block(10 * from + rank))));
}

#[test]
fn collectives_take_any_length_and_report_a_mismatch() {
    on_team(Job::new(3), |_, world| {
        let team = split(world, 0, 1, 3).unwrap();
        for length in [0, 20_000] {
            each_collective(&team, length);
        }
        each_collective(world, 0);
        let mut uneven = vec![0; 1 + usize::from(team.rank() == 2)];
        let error = team.all_reduce(&mut uneven, SystemOperation::sum()).unwrap_err();
        assert_eq!(error.to_string(), "Team::all_reduce: the members gave buffers of different sizes");
        each_collective(&team, 1);
    });
}

#[test]
fn a_barrier_waits_for_the_last_member() {
    on_team(Job::new(3), |_, world| {
        let (team, arrivals) = (split(world, 0, 1, 3).unwrap(), Window::<i32>::new(world, 3).unwrap());
        for late in 0..3 {
            roving::sleep(Duration::from_millis(if team.rank() == late { 20 } else { 0 }));
            arrivals.fetch_and_op(1, 0, late as usize, SystemOperation::sum()).unwrap();
            team.fence().unwrap();
            team.barrier().unwrap();
            assert_eq!(arrivals.fetch(0, late as usize), Ok(3));
        }
    });
}

#[test]
fn bad_collectives_are_refused_and_send_nothing() {
    on_team(Job::new(2), |_, world| {
        let map = world.split_strided(0, 1, 2, FULL.without_collectives()).unwrap().unwrap();
        let (sum, cause) = (SystemOperation::sum(), "the team was made without collectives");
        refused(cause, || map.barrier());
        refused(cause, || map.sync());
        refused(cause, || map.broadcast(&mut [0], 0));
        refused(cause, || map.reduce(&mut [0], sum, 0));
        refused(cause, || map.all_reduce(&mut [0], sum));
        refused(cause, || map.all_gather(&[0], &mut [0; 2]));
        refused(cause, || map.all_to_all(&[0; 2], &mut [0; 2]));
        refused(cause, || map.to_comm());
        refused(cause, || Window::<u8>::new(&map, 1));
        map.fence().unwrap();

        let child = split(&map, 1, -1, 2).unwrap();
        drop(map);
        for team in [&child, world] {
            refused("rank 2 is outside the team", || team.broadcast(&mut [0], 2));
            refused("rank -1 is outside the team", || team.reduce(&mut [0], sum, -1));
            refused("needs integers, not f32", || team.all_reduce(&mut [0_f32], SystemOperation::bitwise_or()));
            refused("the result has 3 elements, but needs 2", || team.all_gather(&[0], &mut [0; 3]));
            refused("3 elements do not make 2 equal blocks", || team.all_to_all(&[0; 3], &mut [0; 3]));
            each_collective(team, 1);
        }
    });
}

#[test]
fn a_hundred_thousand_live_teams_stay_apart() {
    on_team(Job::new(2).env("ROVING_WORKERS", 2), |_, world| {
        let teams: Vec<_> = (0..100_000).map(|_| split(world, 0, 1, 2).unwrap()).collect();
        // The two ranks use a tenth of them, in different orders, and none may get another's message.
        roving::scope(|scope| {
            for number in 0..50 {
                let share = if world.rank() == 0 { number } else { 49 - number };
                let teams = teams.iter().enumerate().skip(share).step_by(500);
                scope.spawn(move || {
                    for (index, team) in teams {
                        let mut heard = [if team.rank() == 0 { index } else { usize::MAX }];
                        team.broadcast(&mut heard, 0).unwrap();
                        assert_eq!(heard, [index]);
                    }
                });
            }
        });
    });
}

#[test]
fn overlapping_teams_get_communicators_and_windows_in_any_order() {
    for level in ["multiple", "funneled"] {
        on_team(Job::new(3).env("ROVING_THREAD_LEVEL", level), |_, world| {
            roving::scope(|scope| {
                for shape @ [start, stride, size] in [[0, 1, 2], [2, -1, 2], [0, 2, 2], [2, -1, 3]] {
                    scope.spawn(move || {
                        roving::sleep(Duration::from_micros(draw((shape, world.rank())) % 500));
                        split(world, start, stride, size).inspect(|team| convert_and_use(team, world));
                    });
                }
            });
            let pair = split(world, 0, 1, 2);
            let _comm = pair.as_ref().map(|pair| pair.to_comm().unwrap());
            for team in pair.iter().chain([world]) {
                assert_eq!(spy::watch(|| team.barrier()), (Ok(()), vec![("MPI_Ibarrier", 1)]));
            }
        });
    }
}

fn convert_and_use(team: &Team, world: &Team) {
    let (comm, mut ranks) = (team.to_comm().unwrap(), vec![0; team.size() as usize]);
    comm.all_gather(&world.rank(), &mut ranks).unwrap();
    assert_eq!((comm.rank(), ranks), (team.rank(), members(team, world)));

    let window = Window::<Rank>::new(team, 1).unwrap();
    window.put(&[team.rank()], team.size() - 1 - team.rank(), 0).unwrap();
    team.sync().unwrap();
    assert_eq!(window.fetch(team.rank(), 0), Ok(team.size() - 1 - team.rank()));
}
