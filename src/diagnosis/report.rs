//! The text of a dump.
//!
//! ULTs with one state, kind of wait and backtrace form a group. A group that is too large to list is folded by name
//! and reason, then by name alone, and the rarest come first, since the odd one out is the likeliest culprit.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::Hash;
use std::time::Duration;

use super::census::{Census, Entry};
use super::stacks::{Caller, Stacks};

/// The most lines that list one group's members.
const MAX_LINES: usize = 16;

struct Member<'a> {
    entry: &'a Entry,
    /// Its name with every number taken out.
    family: Option<String>,
    reason: String,
}

pub(super) fn dump(census: &Census, caller: Option<Caller>) -> String {
    let mut out =
        format!("dump of {} on {}\n", count(census.entries.len(), "ULT"), count(census.workers.len(), "worker"));
    let mut stacks = Stacks::new(caller);
    let members = census.entries.iter().map(|entry| {
        let backtrace = stacks.of(&entry.ult, entry.running_on.as_ref());
        let key = (state(census, entry), entry.wait.map(|wait| wait.reason.kind.name), backtrace.number);
        let family = entry.ult.name().map(|name| name.replace(|c: char| c.is_ascii_digit(), ""));
        (key, Member { entry, family, reason: entry.wait.map(|wait| census.explain(&wait)).unwrap_or_default() })
    });
    for ((state, _, backtrace), group) in classify(members) {
        for line in list(&group, state) {
            let _ = writeln!(out, "{line}");
        }
        for frame in stacks.text(backtrace).lines() {
            let _ = writeln!(out, "    {frame}");
        }
    }
    out
}

fn state(census: &Census, entry: &Entry) -> &'static str {
    match entry {
        Entry { wait: Some(_), .. } => "waiting",
        Entry { running_on: Some(_), .. } => "running",
        _ if census.workers.is_empty() => "on an OS thread of its own",
        _ if entry.worker().is_none() => "not started",
        _ if census.workers.iter().any(|worker| worker.runner == entry.ult.id()) => "running another ULT",
        _ => "ready",
    }
}

/// Sorts items into classes by key. The smallest class comes first, and otherwise the order is kept.
fn classify<K: Hash + Eq + Clone, T>(items: impl Iterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let (mut places, mut classes) = (HashMap::new(), Vec::new());
    for (key, item) in items {
        let place = *places.entry(key).or_insert_with_key(|key| {
            classes.push((key.clone(), Vec::new()));
            classes.len() - 1
        });
        classes[place].1.push(item);
    }
    classes.sort_by_key(|class| class.1.len());
    classes
}

fn list(group: &[Member<'_>], state: &str) -> Vec<String> {
    if group.len() <= MAX_LINES {
        return group.iter().map(|member| line(&[member], state)).collect();
    }
    let mut folds = classify(group.iter().map(|member| ((&member.family, Some(&member.reason)), member)));
    if folds.len() > MAX_LINES {
        folds = classify(group.iter().map(|member| ((&member.family, None), member)));
    }
    let rest: Vec<_> = folds.iter().skip(MAX_LINES).flat_map(|fold| fold.1.iter().copied()).collect();
    let listed = folds.iter().take(MAX_LINES).map(|fold| &fold.1).chain([&rest]);
    listed.filter(|members| !members.is_empty()).map(|members| line(members, state)).collect()
}

fn line(members: &[&Member<'_>], state: &str) -> String {
    let age = |member: &Member<'_>| member.entry.wait.map(|wait| wait.age);
    let eldest = members.iter().rev().max_by_key(|member| age(member)).expect("a fold has a member");
    let mut line = match members.len() {
        1 => eldest.entry.to_string(),
        many => format!("{many} like {}", eldest.entry),
    };
    let mut workers: Vec<_> = members.iter().filter_map(|member| member.entry.worker()).collect();
    workers.sort_unstable();
    workers.dedup();
    let _ = match workers[..] {
        [] => write!(line, ": {state}"),
        [only] => write!(line, " on worker {only}: {state}"),
        _ => write!(line, " on workers {}: {state}", ranges(&workers)),
    };
    if let (Some(least), Some(most)) = (members.iter().filter_map(|member| age(member)).min(), age(eldest)) {
        let (least, most) = (seconds(least), seconds(most));
        let time = if least == most { most } else { format!("{least} to {most}") };
        let _ = write!(line, " {time} for {}", eldest.reason);
        let others = members.iter().filter(|member| member.reason != eldest.reason).count();
        if others > 0 {
            let _ = write!(line, " ({others} of them for others of that kind)");
        }
    }
    line
}

/// Such as "0-3, 7".
fn ranges(sorted: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    sorted.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(", ")
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}
