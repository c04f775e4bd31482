//! What each rank is doing. Ranks that wait at the same places are shown once, and the rarest come first.

use std::collections::{BTreeMap, BTreeSet};

use super::reports::{Job, Kind, Report, Wait};
use super::words;

/// The most groups of ranks that are shown, and the most waits of each.
const MAX_GROUPS: usize = 5;
const MAX_WAITS: usize = 3;

/// Joins say nothing that the waits of their targets do not.
fn telling_waits(report: &Report) -> impl Iterator<Item = &Wait> {
    report.waits.iter().filter(|wait| wait.kind != Kind::Join)
}

pub fn describe(job: &Job) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for report in job.reports.values() {
        let places = telling_waits(report).map(|wait| (wait.kind, &wait.call, &wait.at, report.name_of(&wait.comm)));
        groups.entry((report.state, BTreeSet::from_iter(places))).or_default().push(report);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| (group.len(), group[0].rank));

    let mut lines = Vec::new();
    if job.silent_ranks().next().is_some() {
        let causes = "killed or stopped, started without Roving or ROVING_REPORT_DIR, or writing to another disk";
        lines.push(format!("{}: wrote nothing ({causes})", words::ranks(job.silent_ranks())));
    }
    for group in groups.iter().take(MAX_GROUPS) {
        let (first, waits) = (group[0], Vec::from_iter(telling_waits(group[0])));
        let example = (group.len() > 1 && !waits.is_empty()).then(|| format!("; on rank {}:", first.rank));
        let ranks = words::ranks(group.iter().map(|report| report.rank));
        lines.push(format!("{ranks}: {}{}", words::state(first), example.unwrap_or_default()));
        for wait in waits.iter().take(MAX_WAITS) {
            let others = if wait.count > 1 { format!(" (one of {} such waits)", wait.count) } else { String::new() };
            lines.push(format!("    {} {}, for {:.1} s{others}", wait.who, words::waits(first, wait), wait.seconds));
            lines.extend(wait.at.iter().map(|at| format!("        in {at}")));
        }
        if let Some(more @ 1..) = waits.len().checked_sub(MAX_WAITS) {
            lines.push(format!("    and {more} more"));
        }
    }
    if let Some(rest @ [_, ..]) = groups.get(MAX_GROUPS..) {
        let ranks = words::ranks(rest.iter().flatten().map(|report| report.rank));
        lines.push(format!("{ranks}: {} more kinds of wait", rest.len()));
    }
    lines
}
