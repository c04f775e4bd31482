//! What the MPI layer tells diagnosis about this rank and its job.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use roving_pthread::lock;

use super::watchdog::Finding;

/// With the process that is the rank.
static JOB: OnceLock<(Job, u32)> = OnceLock::new();
static FINALIZING_SINCE: Mutex<Option<Instant>> = Mutex::new(None);
static FAULTS: Mutex<Vec<Finding>> = Mutex::new(Vec::new());

/// This rank's place in its job.
#[derive(Debug)]
pub struct Job {
    /// Its rank in `MPI_COMM_WORLD`.
    pub rank: u32,
    /// The size of that.
    pub ranks: u32,
    /// Whether another job has spawned this one.
    pub is_spawned: bool,
    /// Says what is known without an MPI call.
    pub traffic: fn() -> Traffic,
    /// Looks for unmatched messages, near these receives first. `None` if no thread could make the calls in time.
    pub probe: fn(Vec<Envelope>) -> Option<Vec<Envelope>>,
}

/// A message, or what a receive accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Envelope {
    /// The communicator's handle.
    pub comm: usize,
    /// The other side's rank in it. A negative one is a receive's wildcard.
    pub peer: i32,
    /// Likewise.
    pub tag: i32,
}

impl Envelope {
    /// That in the details of a send or a receive.
    pub fn of([peer, tag, comm]: [usize; 3]) -> Self {
        Self { comm, peer: peer as i32, tag: tag as i32 }
    }
}

/// What this rank has done on its communicators.
#[derive(Debug, Default)]
pub struct Traffic {
    /// By handle.
    pub communicators: BTreeMap<usize, Communicator>,
    /// The latest send that it has started.
    pub last_send: Option<Envelope>,
}

/// One communicator. Ranks are those of the world, and are known only if reports are written to files.
#[derive(Debug)]
pub struct Communicator {
    /// The same on all its members, and on no other communicator.
    pub id: u64,
    /// As reports show it.
    pub name: String,
    /// Of both groups, in ascending order.
    pub members: Arc<[u32]>,
    /// For each rank that a send or a receive can name, unless it is in another job.
    pub peers: Arc<[Option<u32>]>,
    /// How many collectives this rank has started on it.
    pub collectives: u64,
    /// The last few of those, oldest first.
    pub latest: Vec<String>,
}

impl Traffic {
    /// The world's rank for the peer of an envelope.
    pub(super) fn world_rank(&self, envelope: Envelope) -> Option<u32> {
        *self.communicators.get(&envelope.comm)?.peers.get(usize::try_from(envelope.peer).ok()?)?
    }
}

impl Job {
    /// Call this once MPI has been initialised.
    pub fn announce(self) {
        let _ = JOB.set((self, std::process::id()));
    }

    /// Call this as `MPI_Finalize` begins.
    pub fn begin_finalizing() {
        *lock(&FINALIZING_SINCE) = Some(Instant::now());
    }

    /// Call this when it has returned.
    pub fn end_finalizing() {
        super::folder::write_last("finalized", None);
        *lock(&FINALIZING_SINCE) = None;
    }

    /// Prints that two callers are in collectives on one communicator, and keeps that for the rank's report.
    pub fn report_overlap(text: String) {
        super::print(&text);
        lock(&FAULTS).push(Finding::new("overlap", text));
    }

    /// Prints why this rank ends the job, and makes that its last report.
    pub fn report_failure(cause: &str, status: i32) {
        super::folder::write_last("failed", Some(Finding::new("failure", cause.to_owned())));
        super::output::print_last_words(&format!("{cause}\nending the job with status {status}"));
    }
}

pub(super) fn get() -> Option<&'static Job> {
    JOB.get().map(|(job, _)| job)
}

/// A forked child must not probe, which would take its parent's messages from the network.
pub(super) fn probe(stuck: Vec<Envelope>) -> Option<Vec<Envelope>> {
    JOB.get().filter(|(_, process)| *process == std::process::id()).and_then(|(job, _)| (job.probe)(stuck))
}

pub(super) fn traffic() -> Traffic {
    get().map(|job| (job.traffic)()).unwrap_or_default()
}

pub(super) fn finalizing_since() -> Option<Instant> {
    *lock(&FINALIZING_SINCE)
}

/// What `ROVING_CHECK` has found.
pub(super) fn faults() -> Vec<Finding> {
    lock(&FAULTS).clone()
}
