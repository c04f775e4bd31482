//! A rank's report as JSON, for `roving explain`. docs/debugging.md describes the format, which users keep.

use std::time::{Duration, SystemTime};

use roving_sync::wait::WaitClass;
use serde_json::{Value, json};

use super::census::{Census, Entry, Waiting};
use super::job::{Envelope, Traffic};
use super::near_miss::{Difference, Messages};
use super::output::{rank, ranks};
use super::report::{classify, family};
use super::stacks::Backtrace;
use super::watchdog::Finding;

/// The report of a rank that has no waits to show.
pub(super) fn brief(state: &str, findings: &[Finding], traffic: &Traffic) -> Value {
    let communicators = traffic.communicators.values().map(|comm| {
        let (id, members) = (format!("{:016x}", comm.id), runs(comm.members.iter().map(|&rank| rank.into())));
        json!({"id": id, "name": comm.name, "members": members, "collectives": comm.collectives, "latest": comm.latest})
    });
    let findings = findings.iter().map(|finding| json!({"kind": finding.kind, "text": finding.text}));
    json!({
        "format": "roving-report",
        "version": 1,
        "rank": rank().unwrap_or(0),
        "ranks": ranks(),
        "time": SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        "state": state,
        "findings": Value::from_iter(findings),
        "communicators": Value::from_iter(communicators),
        "last_send": traffic.last_send.and_then(|send| message(traffic, send)),
    })
}

/// What a report is made of, when the rank has been examined.
pub(super) struct Examination<'a> {
    pub census: &'a Census,
    pub backtraces: &'a [Backtrace],
    pub messages: &'a Messages<'a>,
    /// Shorter waits are left out.
    pub long: Duration,
    pub timeout: Option<Duration>,
}

impl Examination<'_> {
    pub fn record(&self, state: &str, findings: &[Finding], text: &str) -> Value {
        let Messages { traffic, unmatched, near_misses, .. } = self.messages;
        let near_misses = near_misses.iter().filter_map(|miss| {
            let difference = match miss.difference {
                Difference::Tag => "tag",
                Difference::Peer => "peer",
                Difference::Communicator => "communicator",
            };
            Some(json!({"differs_in": difference, "receives": miss.receives, "wait": self.wait(&[miss.wait]), "message": message(traffic, miss.message)?}))
        });
        let mut record = brief(state, findings, traffic);
        let is_runnable = |entry: &&Entry| entry.wait.is_none() && !entry.ult.is_scheduler();
        record["timeout"] = self.timeout.map(|timeout| timeout.as_secs_f64()).into();
        record["runnable"] = self.census.entries.iter().filter(is_runnable).count().into();
        record["waits"] = self.waits();
        record["unmatched"] =
            json!(unmatched.as_ref().map(|all| Value::from_iter(all.iter().filter_map(|&one| message(traffic, one)))));
        record["near_misses"] = near_misses.collect();
        record["text"] = text.into();
        record
    }

    /// Those of like waiters that differ only in their tags, or in the objects that they wait on, share an entry.
    fn waits(&self) -> Value {
        let long =
            self.census.waits().filter(|wait| wait.age >= self.long && wait.reason.kind.class != WaitClass::Idle);
        let alike = long.flat_map(Waiting::split).map(|wait| {
            let Envelope { comm, peer, tag } = Envelope::of(wait.reason.details);
            let target = is_mpi(wait.reason.kind.class).then_some((comm, peer, tag < 0));
            let ult = wait.place.map(|place| {
                (self.census.entries[place].ult.name().as_deref().map(family), self.backtraces[place].number)
            });
            ((ult, wait.reason.kind.name, target), wait)
        });
        classify(alike).iter().map(|(_, waits)| self.wait(waits)).collect()
    }

    fn wait(&self, alike: &[Waiting<'_>]) -> Value {
        let (Waiting { who, place, reason, age, .. }, traffic) = (alike[0], &self.messages.traffic);
        let mut record = json!({
            "who": who.to_string(),
            "count": alike.len(),
            "seconds": age.as_secs_f64(),
            "call": reason.kind.name,
            "for": self.census.explain_step(&reason),
            "at": place.and_then(|place| self.backtraces[place].caller.as_deref()),
            "kind": "other",
        });
        let envelope = Envelope::of(reason.details);
        let Some(comm) = traffic.communicators.get(&envelope.comm).filter(|_| is_mpi(reason.kind.class)) else {
            if matches!(reason.kind.class, WaitClass::Join | WaitClass::JoinAll) {
                record["kind"] = "join".into();
            }
            return record;
        };
        record["comm"] = format!("{:016x}", comm.id).into();
        let peer = traffic.world_rank(envelope);
        if reason.kind.class == WaitClass::Collective {
            record["kind"] = "collective".into();
        } else if peer.is_some() || envelope.peer < 0 {
            let mut tags = Vec::from_iter(alike.iter().map(|wait| Envelope::of(wait.reason.details).tag.into()));
            tags.sort_unstable();
            tags.dedup();
            record["kind"] = if reason.kind.class == WaitClass::Send { "send" } else { "receive" }.into();
            record["peer"] = peer.into();
            record["tags"] = json!((envelope.tag >= 0).then(|| runs(tags)));
        }
        record
    }
}

pub(super) fn is_mpi(class: WaitClass) -> bool {
    matches!(class, WaitClass::Send | WaitClass::Receive | WaitClass::Collective)
}

/// `None` if its communicator has been freed, or its peer is in another job.
fn message(traffic: &Traffic, envelope: Envelope) -> Option<Value> {
    let comm = format!("{:016x}", traffic.communicators.get(&envelope.comm)?.id);
    Some(json!({"comm": comm, "peer": traffic.world_rank(envelope)?, "tag": envelope.tag}))
}

/// Ascending numbers, as runs of a first, a last and a step.
fn runs(numbers: impl IntoIterator<Item = i64>) -> Vec<[i64; 3]> {
    let mut runs = Vec::<[i64; 3]>::new();
    for number in numbers {
        match runs.last_mut() {
            Some([first, last, step]) if first == last || number - *last == *step => {
                (*step, *last) = (number - *last, number);
            }
            _ => runs.push([number, number, 1]),
        }
    }
    runs
}
