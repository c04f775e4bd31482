//! A rank's report as JSON, for `roving explain`. docs/debugging.md describes the format, which users keep.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use miniserde::Serialize;
use roving_sync::wait::WaitClass;

use super::census::{Census, Entry, Waiting, is_mpi};
use super::job::{Envelope, Traffic};
use super::near_miss::{Difference, Messages};
use super::output::{rank, ranks};
use super::report::{classify, family};
use super::stacks::Backtrace;
use super::watchdog::Finding;

#[derive(Default, Serialize)]
pub(super) struct Record {
    format: &'static str,
    version: u32,
    rank: u32,
    ranks: Option<u32>,
    time: f64,
    state: &'static str,
    timeout: Option<f64>,
    runnable: usize,
    findings: Vec<Found>,
    communicators: Vec<Communicator>,
    waits: Vec<Wait>,
    unmatched: Option<Vec<Message>>,
    last_send: Option<Message>,
    near_misses: Vec<NearMiss>,
    text: String,
}

#[derive(Serialize)]
struct Found {
    kind: &'static str,
    text: String,
}

#[derive(Serialize)]
struct Communicator {
    id: String,
    name: String,
    members: Vec<[i64; 3]>,
    collectives: u64,
    latest: Vec<String>,
}

#[derive(Default, Serialize)]
struct Wait {
    who: String,
    count: usize,
    seconds: f64,
    call: &'static str,
    #[serde(rename = "for")]
    reason: String,
    at: Option<String>,
    kind: &'static str,
    comm: String,
    peer: Option<u32>,
    tags: Option<Vec<[i64; 3]>>,
}

#[derive(Serialize)]
struct Message {
    comm: String,
    peer: u32,
    tag: i32,
}

#[derive(Serialize)]
struct NearMiss {
    message: Message,
    differs_in: &'static str,
    wait: Wait,
    receives: usize,
}

/// The report of a rank that has no waits to show.
pub(super) fn brief(state: &'static str, findings: &[Finding], traffic: &Traffic) -> Record {
    let communicators = traffic.communicators.values().map(|comm| Communicator {
        id: format!("{:016x}", comm.id),
        name: comm.name.clone(),
        members: runs(comm.members.iter().map(|&rank| rank.into())),
        collectives: comm.collectives,
        latest: comm.latest.clone(),
    });
    Record {
        format: "roving-report",
        version: 1,
        rank: rank().unwrap_or(0),
        ranks: ranks(),
        time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        state,
        findings: findings.iter().map(|finding| Found { kind: finding.kind, text: finding.text.clone() }).collect(),
        communicators: communicators.collect(),
        last_send: traffic.last_send.and_then(|send| message(traffic, send)),
        ..Record::default()
    }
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
    pub fn record(&self, state: &'static str, findings: &[Finding], text: String) -> Record {
        let Messages { traffic, unmatched, near_misses, .. } = self.messages;
        let near_misses = near_misses.iter().filter_map(|miss| {
            let differs_in = match miss.difference {
                Difference::Tag => "tag",
                Difference::Peer => "peer",
                Difference::Communicator => "communicator",
            };
            let (message, wait) = (message(traffic, miss.message)?, self.wait(&[miss.wait]));
            Some(NearMiss { message, differs_in, wait, receives: miss.receives })
        });
        let is_runnable = |entry: &&Entry| entry.wait.is_none() && !entry.ult.is_scheduler();
        Record {
            timeout: self.timeout.map(|timeout| timeout.as_secs_f64()),
            runnable: self.census.entries.iter().filter(is_runnable).count(),
            waits: self.waits(),
            unmatched: unmatched.as_ref().map(|all| all.iter().filter_map(|&one| message(traffic, one)).collect()),
            near_misses: near_misses.collect(),
            text,
            ..brief(state, findings, traffic)
        }
    }

    /// Those of like waiters that differ only in their tags, or in the objects that they wait on, share an entry.
    fn waits(&self) -> Vec<Wait> {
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

    fn wait(&self, alike: &[Waiting<'_>]) -> Wait {
        let (Waiting { who, place, reason, age, .. }, traffic) = (alike[0], &self.messages.traffic);
        let mut record = Wait {
            who: who.to_string(),
            count: alike.len(),
            seconds: age.as_secs_f64(),
            call: reason.kind.name,
            reason: self.census.explain_step(&reason),
            at: place.and_then(|place| self.backtraces[place].caller.as_deref()).map(String::from),
            kind: "other",
            ..Wait::default()
        };
        let envelope = Envelope::of(reason.details);
        let Some(comm) = traffic.communicators.get(&envelope.comm).filter(|_| is_mpi(reason.kind.class)) else {
            if matches!(reason.kind.class, WaitClass::Join | WaitClass::JoinAll) {
                record.kind = "join";
            }
            return record;
        };
        record.comm = format!("{:016x}", comm.id);
        let peer = traffic.world_rank(envelope);
        if reason.kind.class == WaitClass::Collective {
            record.kind = "collective";
        } else if peer.is_some() || envelope.peer < 0 {
            let tags = BTreeSet::from_iter(alike.iter().map(|wait| Envelope::of(wait.reason.details).tag.into()));
            record.kind = if reason.kind.class == WaitClass::Send { "send" } else { "receive" };
            record.peer = peer;
            record.tags = (envelope.tag >= 0).then(|| runs(tags));
        }
        record
    }
}

/// `None` if its communicator has been freed, or its peer is in another job.
fn message(traffic: &Traffic, envelope: Envelope) -> Option<Message> {
    let comm = format!("{:016x}", traffic.communicators.get(&envelope.comm)?.id);
    Some(Message { comm, peer: traffic.world_rank(envelope)?, tag: envelope.tag })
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
