//! Reads a directory of reports. Users keep them, so every later release has to read each version that was written.
//!
//! A field that is not known here is ignored, and so is a kind of wait or of finding. Adding one needs no new version.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::{fs, io};

use serde::Deserialize;

const FORMAT: &str = "roving-report";
const VERSION: u64 = 1;
/// More than any job has. It keeps a damaged number from using up the memory.
const MOST_RANKS: Rank = 1 << 26;

/// For the time that writing takes, and for clocks that differ.
const SLACK_SECONDS: f64 = 30.0;

/// Always one of `MPI_COMM_WORLD`.
pub type Rank = u32;

pub struct Job {
    pub size: Rank,
    pub reports: BTreeMap<Rank, Report>,
}

#[derive(Deserialize)]
pub struct Report {
    pub rank: Rank,
    ranks: Option<Rank>,
    time: f64,
    pub state: State,
    timeout: Option<f64>,
    #[serde(default)]
    runnable: u64,
    pub findings: Vec<Finding>,
    pub communicators: Vec<Communicator>,
    /// Its peer is the destination.
    pub last_send: Option<Message>,
    #[serde(default)]
    pub waits: Vec<Wait>,
    /// `None` if the rank could not probe.
    pub unmatched: Option<Vec<Message>>,
    #[serde(default)]
    pub near_misses: Vec<NearMiss>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Stalled,
    Finalizing,
    Finalized,
    Exited,
    Failed,
}

#[derive(Deserialize)]
pub struct Finding {
    pub kind: String,
    pub text: String,
}

#[derive(Deserialize)]
pub struct Communicator {
    pub id: String,
    pub name: String,
    pub members: Runs,
    pub collectives: u64,
    pub latest: Vec<String>,
}

#[derive(Deserialize)]
pub struct Message {
    pub comm: String,
    pub peer: Rank,
    pub tag: u32,
}

#[derive(Deserialize)]
pub struct Wait {
    pub who: String,
    pub count: u64,
    pub seconds: f64,
    pub call: String,
    #[serde(rename = "for")]
    pub reason: String,
    pub at: Option<String>,
    pub kind: Kind,
    #[serde(default)]
    pub comm: String,
    /// For these two, `None` is the wildcard.
    pub peer: Option<Rank>,
    pub tags: Option<Runs>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Receive,
    Send,
    Collective,
    Join,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct NearMiss {
    pub differs_in: String,
    pub receives: u64,
    pub wait: Wait,
    pub message: Message,
}

/// Numbers, as runs of a first, a last and a step.
#[derive(Deserialize)]
pub struct Runs(pub Vec<[u32; 3]>);

impl Runs {
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&[first, last, step]| (first..=last).step_by(step.max(1) as usize))
    }

    pub fn contains(&self, number: u32) -> bool {
        self.0
            .iter()
            .any(|&[first, last, step]| (first..=last).contains(&number) && (number - first).is_multiple_of(step))
    }
}

impl Report {
    fn read(path: &Path) -> Result<Self, String> {
        // Reading a named pipe would never end.
        if !path.is_file() {
            return Err("it is not a file".to_owned());
        }
        let file = io::BufReader::new(fs::File::open(path).map_err(|error| error.to_string())?);
        let value: serde_json::Value =
            serde_json::from_reader(file).map_err(|error| format!("it is not whole JSON: {error}"))?;
        match (value["format"] == FORMAT, value["version"].as_u64()) {
            (false, _) => return Err("it is not a report of Roving's".to_owned()),
            (_, Some(VERSION)) => {}
            (_, Some(later @ VERSION..)) => {
                return Err(format!("its format is version {later}, which needs a later Roving"));
            }
            _ => return Err("it is damaged: it has no known version".to_owned()),
        }
        let report = Self::deserialize(value).map_err(|error| format!("it is damaged: {error}"))?;
        let size = report.ranks.unwrap_or(MOST_RANKS);
        let members = report.communicators.iter().flat_map(|comm| &comm.members.0).map(|run| run[1]);
        let peers = report.waits.iter().filter_map(|wait| wait.peer);
        match members.chain(peers).chain([report.rank]).find(|&rank| rank >= size.min(MOST_RANKS)) {
            Some(rank) => Err(format!("it is damaged: it names rank {rank}, which its job does not have")),
            None if size > MOST_RANKS => Err(format!("it is damaged: no job has {size} ranks")),
            None => Ok(report),
        }
    }

    pub fn communicator(&self, id: &str) -> Option<&Communicator> {
        self.communicators.iter().find(|comm| comm.id == id)
    }

    pub fn name_of(&self, id: &str) -> &str {
        self.communicator(id).map_or("a freed communicator", |comm| &comm.name)
    }

    /// Whether some of its ULTs or threads go on.
    pub fn is_busy(&self) -> bool {
        self.runnable > 0 || self.state == State::Running
    }

    /// Whether it will make no further call that another rank could be waiting for.
    pub fn has_ended(&self) -> bool {
        self.state >= State::Finalizing && !self.waits.iter().any(|wait| wait.kind <= Kind::Collective)
    }
}

impl Job {
    /// Also says of each file that is skipped why it is.
    pub fn read(folder: &Path) -> io::Result<(Self, Vec<String>)> {
        let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        // The ranks signal to one another with those, and write their drafts so.
        paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
        paths.sort();
        let (mut found, mut skipped) = (Vec::new(), Vec::new());
        let mut skip = |path: &Path, cause: &str| skipped.push(format!("{}: {cause}", path.display()));
        for path in paths {
            match Report::read(&path) {
                Ok(report) => found.push((path, report)),
                Err(_) if path.ends_with("spawned") => {
                    skip(&path, "it holds a spawned job's reports: explain it by itself")
                }
                Err(cause) => skip(&path, &cause),
            }
        }
        // Each rank removes its own earlier report as it starts, so only those of a larger job are left behind.
        found.sort_by(|(_, one), (_, other)| other.time.total_cmp(&one.time));
        let (size, mut reports) = (found.first().and_then(|(_, newest)| newest.ranks), BTreeMap::new());
        // A rank that is alive writes again soon after any other has stalled.
        let is_stalled = |report: &&Report| matches!(report.state, State::Stalled | State::Finalizing);
        let last_stall = found.iter().map(|(_, report)| report).find(is_stalled);
        let fresh_from =
            last_stall.map_or(0.0, |stall| stall.time - 2.0 * stall.timeout.unwrap_or(0.0) - SLACK_SECONDS);
        for (path, report) in found {
            if report.ranks != size {
                skip(&path, "it is from an earlier job, of another size");
            } else if report.state <= State::Finalizing && report.time < fresh_from {
                skip(&path, &format!("rank {} wrote it long before the latest stall, and nothing since", report.rank));
            } else if let Entry::Vacant(place) = reports.entry(report.rank) {
                place.insert(report);
            } else {
                skip(&path, &format!("there is a later report from rank {}", report.rank));
            }
        }
        let size = size.or(reports.keys().next_back().map(|last| last + 1)).unwrap_or(0);
        Ok((Self { size, reports }, skipped))
    }

    pub fn silent_ranks(&self) -> impl Iterator<Item = Rank> {
        (0..self.size).filter(|rank| !self.reports.contains_key(rank))
    }
}
