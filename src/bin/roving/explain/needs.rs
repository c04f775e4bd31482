//! Which ranks each wait needs, and the cycles among them.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::reports::{Job, Kind, Rank, Report, Wait};

pub type Waiter<'a> = (&'a Report, &'a Wait);

/// Waits that cannot end until some ranks act. The waits in one collective share it.
pub struct Need<'a> {
    /// At least one.
    pub waiters: Vec<Waiter<'a>>,
    pub ranks: Vec<Rank>,
}

pub fn needs(job: &Job) -> Vec<Need<'_>> {
    let (mut needs, mut collectives, mut members_left) = (Vec::<Need<'_>>::new(), HashMap::new(), HashMap::new());
    for (report, wait) in job.reports.values().flat_map(|report| report.waits.iter().map(move |wait| (report, wait))) {
        let Some(comm) = report.communicator(&wait.comm) else { continue };
        let ranks = match (wait.kind, wait.peer) {
            (Kind::Collective, _) => {
                let place = *collectives.entry((&comm.id, comm.collectives)).or_insert(needs.len());
                if let Some(need) = needs.get_mut(place) {
                    need.waiters.push((report, wait));
                    continue;
                }
                let count_of = |member| Some(job.reports.get(&member)?.communicator(&comm.id)?.collectives);
                comm.members.iter().filter(|&member| count_of(member) < Some(comm.collectives)).collect()
            }
            (_, Some(peer)) => vec![peer],
            // On a rank that has work, a receive from anybody is a listener's.
            (_, None) if report.is_busy() => continue,
            // Any other member would do, so it needs them only if no two are left.
            (_, None) => {
                let is_left = |member: &Rank| job.reports.get(member).is_some_and(|report| !report.has_ended());
                match members_left
                    .entry(&comm.id)
                    .or_insert_with(|| Vec::from_iter(comm.members.iter().filter(is_left)))[..]
                {
                    [_] => comm.members.iter().filter(|&member| member != report.rank).collect(),
                    [one, other] => vec![if one == report.rank { other } else { one }],
                    _ => continue,
                }
            }
        };
        needs.push(Need { waiters: vec![(report, wait)], ranks });
    }
    needs
}

/// Waits, each of which needs the rank of the next, and the last that of the first. A rank that waits for itself is a
/// cycle only if there is no other.
pub fn cycle<'a>(needs: &[Need<'a>]) -> Option<Vec<Waiter<'a>>> {
    let mut by_rank = BTreeMap::<_, Vec<_>>::new();
    for (place, need) in needs.iter().enumerate() {
        for &waiter in &need.waiters {
            by_rank.entry(waiter.0.rank).or_default().push((waiter, place));
        }
    }
    // A rank that is on no cycle is left out of the later searches.
    while let Some(&start) = by_rank.keys().next() {
        if let Some(cycle) = shortest_cycle(needs, &by_rank, start) {
            return Some(cycle);
        }
        by_rank.remove(&start);
    }
    needs.iter().find(|need| need.ranks == [need.waiters[0].0.rank]).map(|need| vec![need.waiters[0]])
}

fn shortest_cycle<'a>(
    needs: &[Need<'a>],
    by_rank: &BTreeMap<Rank, Vec<(Waiter<'a>, usize)>>,
    start: Rank,
) -> Option<Vec<Waiter<'a>>> {
    // For each rank that has been reached, the wait that needs it.
    let (mut reached, mut followed, mut queue) = (HashMap::new(), HashSet::new(), VecDeque::from([start]));
    while let Some(rank) = queue.pop_front().filter(|_| !reached.contains_key(&start)) {
        for &(waiter, place) in by_rank[&rank].iter().filter(|(_, place)| followed.insert(*place)) {
            for &next in needs[place].ranks.iter().filter(|&next| *next != rank && by_rank.contains_key(next)) {
                reached.entry(next).or_insert_with(|| {
                    queue.push_back(next);
                    waiter
                });
            }
        }
    }
    let earlier = |(report, _): &Waiter<'_>| (report.rank != start).then(|| reached[&report.rank]);
    let mut cycle = Vec::from_iter(std::iter::successors(Some(*reached.get(&start)?), earlier));
    cycle.reverse();
    Some(cycle)
}
