//! Which ranks each wait needs, and the cycles among them.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use super::reports::{Job, Kind, Rank, Report, Wait};

/// A wait that cannot end until other ranks act.
pub struct Need<'a> {
    pub report: &'a Report,
    pub wait: &'a Wait,
    /// In ascending order. The ranks of one collective share it.
    pub ranks: Rc<[Rank]>,
}

pub fn needs(job: &Job) -> Vec<Need<'_>> {
    let (mut needs, mut known) = (Vec::new(), HashMap::new());
    for (report, wait) in job.reports.values().flat_map(|report| report.waits.iter().map(move |wait| (report, wait))) {
        let Some(comm) = report.communicator(&wait.comm) else { continue };
        let ranks: Rc<[Rank]> = match (wait.kind, wait.peer) {
            (Kind::Collective, _) => {
                let count_of = |member| Some(job.reports.get(&member)?.communicator(&comm.id)?.collectives);
                let absent =
                    || comm.members.iter().filter(|&member| count_of(member) < Some(comm.collectives)).collect();
                Rc::clone(known.entry((&comm.id, Some(comm.collectives))).or_insert_with(absent))
            }
            (_, Some(peer)) => [peer].into(),
            // Any other member would do, so it needs them only if no two are left.
            (_, None) => {
                let is_left = |member: &Rank| job.reports.get(member).is_some_and(|report| !report.has_ended());
                let left =
                    known.entry((&comm.id, None)).or_insert_with(|| comm.members.iter().filter(is_left).collect());
                match left[..] {
                    [_] => comm.members.iter().filter(|&member| member != report.rank).collect(),
                    [one, other] => [if one == report.rank { other } else { one }].into(),
                    _ => continue,
                }
            }
        };
        needs.push(Need { report, wait, ranks });
    }
    needs
}

/// Waits, each of which needs the rank of the next, and the last that of the first. A rank that waits only for
/// itself is a cycle if there is no other.
pub fn cycle<'n, 'a>(needs: &'n [Need<'a>]) -> Option<Vec<&'n Need<'a>>> {
    let mut by_rank = BTreeMap::<_, Vec<_>>::new();
    for need in needs {
        by_rank.entry(need.report.rank).or_default().push(need);
    }
    let needed = BTreeSet::from_iter(needs.iter().flat_map(|need| need.ranks.iter().copied()));
    let across_ranks = needed.iter().find_map(|&start| shortest_cycle(&by_rank, start));
    across_ranks.or_else(|| needs.iter().find(|need| *need.ranks == [need.report.rank]).map(|need| vec![need]))
}

fn shortest_cycle<'n, 'a>(by_rank: &BTreeMap<Rank, Vec<&'n Need<'a>>>, start: Rank) -> Option<Vec<&'n Need<'a>>> {
    // For each rank that has been reached, the wait that needs it.
    let (mut reached, mut queue) = (HashMap::new(), VecDeque::from([start]));
    while let Some(rank) = queue.pop_front().filter(|_| !reached.contains_key(&start)) {
        for &need in by_rank.get(&rank).into_iter().flatten() {
            for &next in need.ranks.iter().filter(|&&next| next != rank) {
                reached.entry(next).or_insert_with(|| {
                    queue.push_back(next);
                    need
                });
            }
        }
    }
    let earlier = |need: &&Need<'_>| (need.report.rank != start).then(|| reached[&need.report.rank]);
    let mut cycle = Vec::from_iter(std::iter::successors(Some(*reached.get(&start)?), earlier));
    cycle.reverse();
    Some(cycle)
}
