//! Who is in a team. None of this sends a message, so one job of ten ranks checks it all.

use roving_mpi::{Rank, Team};

use super::{FULL, draw, members, on_team, refused, split, spy};
use crate::job::Job;

#[test]
fn splits_and_translations_are_right_and_local() {
    on_team(Job::new(10), |mpi, world| {
        if let Some(eight) = split(world, 0, 1, 8) {
            strided_examples(&eight, world);
            bad_splits(&eight);
        }
        let ((), calls) = spy::watch(|| {
            grid_examples(world);
            (0..200).for_each(|seed| nested_splits_agree_with_lists(world, seed));
        });
        assert_eq!(calls, []);
        let shared = Team::shared(mpi).unwrap();
        assert_eq!((shared.rank(), members(&shared, world)), (world.rank(), (0..10).collect()));
        is(split(&shared, 8, -3, 3), &[8, 5, 2], world);
    });
}

/// Checks that the ranks in `list` got that team, and the others none.
#[track_caller]
fn is(team: Option<Team>, list: &[Rank], world: &Team) -> Option<Team> {
    let expected = place(list, world.rank()).map(|rank| (rank, list.to_vec()));
    assert_eq!(team.as_ref().map(|team| (team.rank(), members(team, world))), expected);
    team
}

fn place(list: &[Rank], rank: Rank) -> Option<Rank> {
    list.iter().position(|&listed| listed == rank).map(|place| place as Rank)
}

fn strided_examples(eight: &Team, world: &Team) {
    let t = is(split(eight, 1, 2, 3), &[1, 3, 5], world);
    let r = is(split(eight, 7, -2, 4), &[7, 5, 3, 1], world);
    is(r.as_ref().and_then(|r| split(r, 3, -2, 2)), &[1, 5], world);
    is(split(eight, 4, 0, 1), &[4], world);
    if let Some((t, r)) = t.zip(r) {
        assert_eq!(t.translate(2, &r), Ok(Some(1)));
        assert_eq!(r.translate(0, &t), Ok(None));
        assert_eq!(t.translate(1, world), Ok(Some(3)));
        refused("rank 3 is outside the team, whose ranks are 0 to 2", || t.translate(3, world));
        refused("rank -1 is outside the team", || t.translate(-1, world));
        refused("the last member would be rank 3, but the parent's are 0 to 2", || t.split_strided(1, 1, 3, FULL));
    }
}

fn bad_splits(eight: &Team) {
    for ([start, stride, size], cause) in [
        ([3, 3, 3], "the last member would be rank 9"),
        ([4, 0, 2], "a stride of 0"),
        ([0, 1, 0], "the size is 0"),
        ([-1, 1, 2], "the first member would be rank -1"),
        ([1, -1, 3], "the last member would be rank -1"),
    ] {
        refused(cause, || eight.split_strided(start, stride, size, FULL));
    }
    refused("the width is 0", || eight.split_2d(0, FULL, FULL));
}

fn grid_examples(world: &Team) {
    let check = |parent: &Team, width, rows: &[&[Rank]], columns: &[&[Rank]]| {
        let (row, column) = parent.split_2d(width, FULL, FULL).unwrap();
        let own = |lists: &[&[Rank]]| lists.iter().find(|list| list.contains(&world.rank())).unwrap().to_vec();
        is(Some(row), &own(rows), world);
        is(Some(column), &own(columns), world).unwrap()
    };
    check(world, 3, &[&[0, 1, 2], &[3, 4, 5], &[6, 7, 8], &[9]], &[&[0, 3, 6, 9], &[1, 4, 7], &[2, 5, 8]]);
    if let Some(four) = split(world, 0, 1, 4) {
        check(&four, 9, &[&[0, 1, 2, 3]], &[&[0], &[1], &[2], &[3]]);
    }
    if let Some(cube) = split(world, 0, 1, 8) {
        let plane = check(&cube, 2, &[&[0, 1], &[2, 3], &[4, 5], &[6, 7]], &[&[0, 2, 4, 6], &[1, 3, 5, 7]]);
        check(&plane, 2, &[&[0, 2], &[1, 3], &[4, 6], &[5, 7]], &[&[0, 4], &[1, 5], &[2, 6], &[3, 7]]);
    }
}

/// Splits teams at random, bad splits included, and does the same to plain lists of world ranks.
fn nested_splits_agree_with_lists(world: &Team, seed: u32) {
    let mut teams = vec![(world.clone(), (0..world.size()).collect::<Vec<_>>())];
    for step in 0..24 {
        let pick = |what: &str, choices: usize| (draw((seed, step, what)) % choices as u64) as usize;
        let (parent, list) = teams[pick("parent", teams.len())].clone();
        let mut children = Vec::new();
        if pick("shape", 4) == 0 {
            let width = 1 + pick("width", list.len() + 1);
            let (row, column) = parent.split_2d(width as Rank, FULL, FULL).unwrap();
            let rank = parent.rank() as usize;
            children.push((Some(row), list.chunks(width).nth(rank / width).unwrap().to_vec()));
            children.push((Some(column), list.iter().copied().skip(rank % width).step_by(width).collect()));
        } else {
            let (start, stride) = (pick("start", list.len() + 2) as Rank - 1, pick("stride", 7) as Rank - 3);
            let size = pick("size", list.len() + 1) as Rank;
            let model: Option<Vec<_>> =
                (0..size).map(|nth| list.get((start + nth * stride) as usize).copied()).collect();
            let model = model.filter(|model| !model.is_empty() && !model[1..].contains(&model[0]));
            let team = parent.split_strided(start, stride, size, FULL);
            assert_eq!(team.is_ok(), model.is_some(), "seed {seed}: ({start}, {stride}, {size}) of {list:?}");
            children.extend(team.ok().zip(model));
        }
        for (team, list) in children {
            let Some(team) = is(team, &list, world) else { continue };
            for (other, other_list) in &teams {
                for (rank, &world_rank) in (0..).zip(other_list) {
                    assert_eq!(other.translate(rank, &team), Ok(place(&list, world_rank)), "seed {seed}");
                }
            }
            teams.push((team, list));
        }
    }
}
