//! The causes that the reports point to, one line for each kind.
//!
//! One fault leaves several signs: when a rank dies, the messages for its neighbours' later receives lie unmatched. So
//! what is wrong in itself comes first, then the near misses, and last what any hang would show.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::needs::{self, Need, Waiter};
use super::reports::{Job, Kind, Message, NearMiss, Rank, Report, State, Wait};
use super::{collectives, words};

/// The most waits of a cycle that are spelt out.
const MAX_STEPS: usize = 4;
const DIFFERENT_ORDERS: &str = "collectives in different orders";
const LATE: &str = "a rank is late";

#[derive(Default)]
struct Causes(Vec<String>);

impl Causes {
    /// Shows the first case, and says on which other ranks there are more.
    fn add(&mut self, title: &str, cases: impl IntoIterator<Item = (Rank, String)>) {
        let mut cases = cases.into_iter();
        let Some((first, text)) = cases.next() else { return };
        let more = likewise(first, cases.map(|(rank, _)| rank));
        let lead = if self.0.is_empty() { "Cause" } else { "Perhaps as a result" };
        self.0.push(format!("{lead}: {title}: {text}{more}"));
    }
}

fn likewise(first: Rank, all: impl Iterator<Item = Rank>) -> String {
    let others = Vec::from_iter(all.filter(|&rank| rank != first));
    if others.is_empty() { String::new() } else { format!(" (likewise on {})", words::ranks(others)) }
}

pub fn explain(job: &Job) -> Vec<String> {
    let (needs, mut causes) = (needs::needs(job), Causes::default());
    let is_hung = |report: &Report| {
        matches!(report.state, State::Stalled | State::Finalizing)
            || report.findings.iter().any(|it| it.kind == "signal")
    };
    let ended = |states: &'static [State]| {
        let reports = job.reports.values().filter(move |report| states.contains(&report.state) && report.has_ended());
        BTreeSet::from_iter(reports.map(|report| report.rank))
    };
    causes.add("a rank has failed", findings(job, "failure"));
    causes.add("two ULTs were in collectives on one communicator at once", findings(job, "overlap"));
    if !job.reports.values().any(is_hung) {
        let verdict = format!("No rank that has written is stalled, of {} in {}.", job.reports.len(), job.size);
        return causes.0.into_iter().chain([verdict]).collect();
    }
    causes.add("a panic", findings(job, "panic"));
    causes.add(DIFFERENT_ORDERS, collectives::differences(job));
    let (silent, ending) = (BTreeSet::from_iter(job.silent_ranks()), ended(&[State::Finalizing, State::Finalized]));
    let waits_for_silent = awaited(job, &needs, &silent, "wrote no report");
    causes.add("a rank wrote nothing", waits_for_silent.clone());
    causes.add("a rank has ended", awaited(job, &needs, &ended(&[State::Exited]), "exited without MPI_Finalize"));
    causes.add("a deadlock inside a rank", findings(job, "deadlock"));
    causes.add("a ULT keeps its worker from the others", findings(job, "hog"));
    causes.add("a mismatched tag", near_misses(job, "tag"));
    // In a halo exchange, the neighbour of a rank that computes holds its other neighbour's message.
    let computes = |(rank, _): &(Rank, _)| job.reports[rank].is_busy() && job.reports[rank].state < State::Finalizing;
    causes.add(LATE, late_ranks(job, &needs, None).into_iter().filter(computes));
    causes.add("a mismatched peer", near_misses(job, "peer").chain(wrong_destinations(job, messages_under_way(job))));
    causes.add("a mismatched communicator", near_misses(job, "communicator"));
    causes.add("a rank has ended", awaited(job, &needs, &ending, "reached MPI_Finalize"));
    causes.add("perhaps a mismatched peer", wrong_destinations(job, last_sends(job)));
    if waits_for_silent.is_none() {
        causes.add(
            "a rank wrote nothing",
            silent.first().map(|&first| (first, format!("no report from {}", words::ranks(silent.clone())))),
        );
    }
    if let Some(cycle) = needs::cycle(&needs) {
        add_cycle(&mut causes, &cycle);
    }
    if causes.0.is_empty() {
        let finalizing = job.reports.values().find(|report| report.state == State::Finalizing);
        causes.add(LATE, late_ranks(job, &needs, finalizing));
    }
    if causes.0.is_empty() {
        causes.0.push(
            "No cause was found: no rank is known to wait for a certain other. These are their waits.".to_owned(),
        );
    }
    causes.0
}

/// What the ranks have found by themselves.
fn findings<'a>(job: &'a Job, kind: &'a str) -> impl Iterator<Item = (Rank, String)> + 'a {
    let found = job
        .reports
        .values()
        .filter_map(move |report| Some((report.rank, report.findings.iter().find(|it| it.kind == kind)?)));
    found.map(|(rank, finding)| {
        let text = finding.text.trim_start_matches("stall: ").trim_start_matches("collectives overlap: ");
        (rank, format!("on rank {rank}, {}", Vec::from_iter(text.lines().map(str::trim)).join("; ")))
    })
}

/// Says which of the `culprits` are needed, and by whom.
fn awaited(job: &Job, needs: &[Need<'_>], culprits: &BTreeSet<Rank>, verdict: &str) -> Option<(Rank, String)> {
    let (mut needed, mut waiters) = (BTreeSet::new(), Vec::<Waiter<'_>>::new());
    for need in needs.iter().filter(|need| need.ranks.iter().any(|rank| culprits.contains(rank))) {
        needed.extend(need.ranks.iter().filter(|rank| culprits.contains(rank)));
        waiters.extend(&need.waiters);
    }
    // `MPI_Finalize` may wait for every rank.
    let finalizing = job.reports.values().find(|report| report.state == State::Finalizing);
    let (rank, waiter) = match (waiters.first(), finalizing) {
        (Some((report, wait)), _) => (report.rank, words::waiter(report, wait)),
        (None, Some(report)) if job.reports.get(culprits.first()?).is_some_and(|it| it.state == State::Exited) => {
            needed.clone_from(culprits);
            (report.rank, format!("rank {} waits in MPI_Finalize", report.rank))
        }
        _ => return None,
    };
    let more = likewise(rank, waiters.iter().map(|(report, _)| report.rank));
    Some((rank, format!("{} {verdict}, and {waiter}{more}", words::ranks(needed))))
}

fn near_misses<'a>(job: &'a Job, difference: &'a str) -> impl Iterator<Item = (Rank, String)> + 'a {
    job.reports.values().filter_map(move |report| {
        let NearMiss { wait, message, receives, .. } =
            report.near_misses.iter().find(|miss| miss.differs_in == difference)?;
        let (waiter, Message { comm, peer, tag }) = (words::waiter(report, wait), message);
        let place = if *comm == wait.comm { String::new() } else { format!(" on {}", report.name_of(comm)) };
        let doubt = if *receives > 1 { format!(" (the nearest of {receives} receives)") } else { String::new() };
        Some((report.rank, format!("{waiter}; a message with tag {tag} from rank {peer} is unmatched{place}{doubt}")))
    })
}

/// Where messages have gone, in words, by communicator and sender. Each has a tag and a destination.
type Sent<'a> = HashMap<(&'a str, Rank), Vec<(u32, Rank, &'static str)>>;

fn messages_under_way(job: &Job) -> Sent<'_> {
    let mut sent = Sent::new();
    for report in job.reports.values() {
        for Message { comm, peer, tag } in report.unmatched.iter().flatten() {
            sent.entry((comm, *peer)).or_default().push((*tag, report.rank, "an unmatched message"));
        }
        for wait in report.waits.iter().filter(|wait| wait.kind == Kind::Send) {
            let send = wait.tags.as_ref().and_then(|tags| tags.iter().next()).zip(wait.peer);
            sent.entry((&wait.comm, report.rank))
                .or_default()
                .extend(send.map(|(tag, peer)| (tag, peer, "an unfinished send")));
        }
    }
    sent
}

/// Those whose destinations could not probe for them, and so may have received them.
fn last_sends(job: &Job) -> Sent<'_> {
    let sends = job.reports.values().filter_map(|report| Some((report.rank, report.last_send.as_ref()?)));
    let unseen = sends.filter(|(_, send)| job.reports.get(&send.peer).is_none_or(|peer| peer.unmatched.is_none()));
    unseen.map(|(rank, send)| ((&*send.comm, rank), vec![(send.tag, send.peer, "the last send")])).collect()
}

/// The receives whose messages have gone to another rank.
fn wrong_destinations<'a>(job: &'a Job, sent: Sent<'a>) -> impl Iterator<Item = (Rank, String)> + 'a {
    job.reports.values().filter_map(move |report| {
        let went_astray = |wait: &'a Wait| {
            let (source, tags) = (wait.peer.filter(|_| wait.kind == Kind::Receive)?, wait.tags.as_ref()?);
            let is_it = |(tag, destination, _): &&(u32, Rank, _)| tags.contains(*tag) && *destination != report.rank;
            let (tag, destination, what) = sent.get(&(&*wait.comm, source))?.iter().find(is_it)?;
            let waiter = words::waiter(report, wait);
            Some((
                report.rank,
                format!("{waiter}; {what} from rank {source}, with tag {tag}, went to rank {destination}"),
            ))
        };
        report.waits.iter().find_map(went_astray)
    })
}

fn add_cycle(causes: &mut Causes, cycle: &[Waiter<'_>]) {
    let mut ring = Vec::from_iter(cycle.iter().chain(&cycle[..1]).map(|(report, _)| report.rank.to_string()));
    if cycle.len() > 2 * MAX_STEPS {
        ring.splice(MAX_STEPS..cycle.len() - 1, ["...".to_owned()]);
    }
    let (ring, plural) = (ring.join(" -> "), if cycle.len() == 1 { "" } else { "s" });
    let title = format!("a cycle of waits across {} rank{plural}", cycle.len());
    match cycle.iter().all(|(_, wait)| wait.kind == Kind::Collective) {
        true => causes.add(DIFFERENT_ORDERS, [(0, format!("{title}: {ring}"))]),
        false => causes.add(&title, [(0, ring)]),
    }
    for ((report, wait), (next, _)) in cycle.iter().zip(cycle.iter().cycle().skip(1)).take(MAX_STEPS) {
        let absent = (wait.kind == Kind::Collective).then(|| format!(", which rank {} has not reached", next.rank));
        causes.0.push(format!("    {}{}", words::waiter(report, wait), absent.unwrap_or_default()));
    }
}

/// The ranks at which the chains of waits end. The one that most waits need comes first.
///
/// The rank `finalizing` is taken to wait for all the others.
fn late_ranks(job: &Job, needs: &[Need<'_>], finalizing: Option<&Report>) -> Vec<(Rank, String)> {
    let waiting = BTreeSet::from_iter(needs.iter().flat_map(|need| &need.waiters).map(|(report, _)| report.rank));
    let mut needed = BTreeMap::new();
    for Need { waiters, ranks } in needs {
        for &rank in ranks.iter().filter(|rank| !waiting.contains(rank)) {
            needed.entry(rank).or_insert_with(|| (0, words::waiter(waiters[0].0, waiters[0].1))).0 += waiters.len();
        }
    }
    if let Some(report) = finalizing {
        for late in job.reports.values().filter(|late| late.state < State::Finalizing && !waiting.contains(&late.rank))
        {
            needed.entry(late.rank).or_insert_with(|| (0, format!("rank {} waits in MPI_Finalize", report.rank)));
        }
    }
    let mut needed = Vec::from_iter(needed);
    needed.sort_by_key(|(_, (waits, _))| std::cmp::Reverse(*waits));
    let describe = |(rank, (_, waiter)): (Rank, (usize, String))| {
        let report = job.reports.get(&rank)?;
        let doing = match report.waits.iter().find(|wait| wait.kind != Kind::Join && !report.is_busy()) {
            Some(wait) => words::waiter(report, wait),
            None => format!("rank {rank} is computing, polling, or blocked outside MPI and Roving"),
        };
        Some((rank, format!("{doing}, and {waiter}")))
    };
    needed.into_iter().filter_map(describe).collect()
}
