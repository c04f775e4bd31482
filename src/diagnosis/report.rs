//! The text of a dump.
//!
//! ULTs with one state, kind of wait and backtrace form a group. A group that is too large to list is folded by name
//! and reason, then by name alone, and the rarest come first, since the odd one out is the likeliest culprit.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::hash::Hash;
use std::time::Duration;

use roving_sync::wait::WaitClass;

use super::census::{Census, Entry, Waiting};
use super::job::Envelope;
use super::stacks::{Backtrace, Caller, Stacks};

/// The most lines that list one group's members.
const MAX_LINES: usize = 16;

struct Member<'a> {
    entry: &'a Entry,
    family: Option<String>,
    reason: String,
    backtrace: &'a Backtrace,
}

/// One for each entry.
pub(super) fn backtraces(census: &Census, caller: Option<Caller>) -> Vec<Backtrace> {
    let mut stacks = Stacks::new(caller);
    census.entries.iter().map(|entry| stacks.of(&entry.ult, entry.running_on.as_ref())).collect()
}

pub(super) fn dump(census: &Census, backtraces: &[Backtrace]) -> String {
    let mut out =
        format!("dump of {} on {}\n", count(census.entries.len(), "ULT"), count(census.workers.len(), "worker"));
    let members = census.entries.iter().zip(backtraces).enumerate().map(|(place, (entry, backtrace))| {
        let key = (state(census, entry), entry.wait.map(|wait| wait.reason.kind.name), backtrace.number);
        let reason = census.wait_of(place).map(|wait| awaited(census, &wait)).unwrap_or_default();
        (key, Member { entry, family: entry.ult.name().as_deref().map(family), reason, backtrace })
    });
    for ((state, ..), group) in classify(members) {
        for line in list(&group, state) {
            let _ = writeln!(out, "{line}");
        }
        for frame in group[0].backtrace.text.lines() {
            let _ = writeln!(out, "    {frame}");
        }
    }
    let foreign = census.waits().filter(|wait| wait.place.is_none());
    for (_, group) in classify(foreign.map(|wait| (wait.reason.kind.name, wait))) {
        for wait in group.iter().take(MAX_LINES) {
            let _ = writeln!(out, "{}: waiting {} for {}", wait.who, seconds(wait.age), awaited(census, wait));
        }
        if let Some(next) = group.get(MAX_LINES) {
            let _ = writeln!(
                out,
                "{} more threads or tasks: waiting for {}",
                group.len() - MAX_LINES,
                next.reason.kind.name
            );
        }
    }
    out
}

/// A name with every number taken out.
pub(super) fn family(name: &str) -> String {
    name.replace(|c: char| c.is_ascii_digit(), "")
}

/// What the wait is for, with all its requests. Those that differ only in their tags share an entry.
fn awaited(census: &Census, wait: &Waiting<'_>) -> String {
    let Some(several) = wait.several.filter(|several| several.requests.len() > 1) else {
        return census.explain(&wait.reason);
    };
    let alike = several.requests.iter().map(|request| {
        let Envelope { comm, peer, tag } = Envelope::of(request.details);
        let has_tag = matches!(request.kind.class, WaitClass::Send | WaitClass::Receive) && tag >= 0;
        ((request.kind.name, comm, peer, (!has_tag).then_some(tag)), (request, has_tag.then_some(tag as usize)))
    });
    let entries = classify(alike).into_iter().map(|(_, class)| {
        let tags = BTreeSet::from_iter(class[1..].iter().filter_map(|(_, tag)| *tag));
        match (class[0].0, class.len() - 1) {
            (only, 0) => only.to_string(),
            (first, more) if tags.is_empty() => format!("{first} (and {more} more)"),
            (first, more) => format!("{first} (and {more} more, tagged {})", ranges(tags)),
        }
    });
    let (size, entries) = (several.requests.len(), Vec::from_iter(entries).join("; "));
    match several.is_for_any {
        true => format!("any of {size} requests: {entries}"),
        false => format!("{}, among {size} requests: {entries}", wait.reason),
    }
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
pub(super) fn classify<K: Hash + Eq + Clone, T>(items: impl Iterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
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
    let workers = BTreeSet::from_iter(members.iter().filter_map(|member| member.entry.worker()));
    let _ = match workers.len() {
        0 => write!(line, ": {state}"),
        1 => write!(line, " on worker {}: {state}", ranges(workers)),
        _ => write!(line, " on workers {}: {state}", ranges(workers)),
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
fn ranges(numbers: BTreeSet<usize>) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(numbers).chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(", ")
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}
