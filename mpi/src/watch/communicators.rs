//! The live communicators, each with a name that is the same on all its members.
//!
//! Every member makes the children of one communicator in the same order, so a count tells them apart with no message.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex};

use mpi::ffi::{MPI_Comm, MPI_Group};
use roving::diagnosis::{self, Communicator};
use roving_pthread::lock;
use rustc_hash::FxBuildHasher;

use super::collectives::History;
use crate::reason::number;
use crate::{gate, raw};

/// The most characters of its parent's name that a child repeats.
const LONGEST_PARENT: usize = 100;

/// By handle. Nothing calls MPI, or shows a reason, under this lock.
static RECORDS: Mutex<BTreeMap<usize, Record>> = Mutex::new(BTreeMap::new());
/// How many communicators with no parent each set of ranks has made in each way, by a hash of both.
static MADE_BY_GROUP: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub(super) struct Record {
    name: String,
    /// A hash of how it was made. The communicators that one call makes share it.
    lineage: u64,
    children: u64,
    members: Members,
    /// Whether it may yet be in the making, unless a receive is waiting on it.
    is_unfinished: bool,
    /// While it is, it is not freed.
    is_being_probed: bool,
    pub history: History,
}

/// Empty unless reports are written, since Open MPI takes quadratic time to say.
#[derive(Clone, Default)]
struct Members {
    all: Arc<[u32]>,
    peers: Arc<[Option<u32>]>,
    is_inter: bool,
}

impl Record {
    pub fn is_inter(&self) -> bool {
        self.members.is_inter
    }
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

pub(super) fn with_record<R>(handle: usize, act: impl FnOnce(&mut Record) -> R) -> Option<R> {
    lock(&RECORDS).get_mut(&handle).map(act)
}

pub(super) fn add_predefined(rank: u32, ranks: u32, parent: MPI_Comm) {
    let predefined = [
        (raw::comm_world(), "MPI_COMM_WORLD", 0..ranks),
        (raw::comm_self(), "MPI_COMM_SELF", rank..rank + 1),
        (parent, "the communicator from MPI_Comm_get_parent", 0..0),
    ];
    for (comm, name, ranks) in predefined.into_iter().filter(|(comm, ..)| *comm != raw::comm_null()) {
        let members =
            Members { all: ranks.clone().collect(), peers: ranks.map(Some).collect(), is_inter: comm == parent };
        lock(&RECORDS)
            .insert(number(comm), Record { name: name.into(), lineage: hash(name), members, ..Record::default() });
    }
}

/// How a communicator is being made.
pub struct Origin {
    record: Record,
    has_parent: bool,
    has_members: bool,
}

impl Origin {
    /// By a call that is collective on `parent`. Every member must take one, in the order of those calls.
    pub fn child_of(parent: MPI_Comm, call: &str) -> Self {
        let as_child = |parent: &mut Record| {
            parent.children += 1;
            let mut parents_name = String::from_iter(parent.name.chars().take(LONGEST_PARENT));
            parents_name.extend((parents_name.len() < parent.name.len()).then_some("..."));
            let name = format!("{call} #{} of {parents_name}", parent.children);
            let (lineage, members) = (hash((parent.lineage, parent.children)), parent.members.clone());
            let record = Record { name, lineage, members, ..Record::default() };
            Self { record, has_parent: true, has_members: call.contains("dup") }
        };
        with_record(number(parent), as_child).unwrap_or_else(|| Self::of_group(call))
    }

    /// By a call that only its members make.
    pub fn of_group(call: &str) -> Self {
        let record = Record { name: format!("a communicator from {call}"), ..Record::default() };
        Self { record, has_parent: false, has_members: false }
    }

    /// By such a call that has a tag. Those with different tags may end in any order.
    pub fn tagged(call: &str, tag: impl Debug) -> Self {
        Self::of_group(&format!("{call} with tag {tag:?}"))
    }

    /// Gives the name to the handle that the call has written, which may be null.
    ///
    /// # Safety
    ///
    /// The handle must be valid or null, and the caller allowed to call MPI.
    pub unsafe fn assign(self, comm: MPI_Comm) {
        let Self { mut record, has_parent, has_members } = self;
        if comm == raw::comm_null() {
            return;
        }
        let has_world = with_record(number(raw::comm_world()), |_| ()).is_some();
        if !has_members {
            // SAFETY: the caller's promise.
            let ask = || gate::exclusive(|| unsafe { Members::of(comm) });
            record.members = (diagnosis::writes_reports() && has_world).then(ask).unwrap_or_default();
        }
        if !has_parent && let Some(first) = record.members.all.first() {
            let group = hash((&record.name, &record.members.all));
            let ordinal = *lock(&MADE_BY_GROUP).entry(group).and_modify(|made| *made += 1).or_insert(1);
            record.name += &format!(" (#{ordinal} of {} ranks from rank {first} on)", record.members.all.len());
            record.lineage = hash((group, ordinal));
        }
        lock(&RECORDS).insert(number(comm), record);
    }

    /// Like [`assign`](Self::assign), for a duplicate that may not be used yet.
    pub fn assign_unfinished(self, comm: MPI_Comm) {
        lock(&RECORDS).insert(number(comm), Record { is_unfinished: true, ..self.record });
    }
}

impl Members {
    /// The communicator must be valid, and the caller inside [`gate::exclusive`].
    unsafe fn of(comm: MPI_Comm) -> Self {
        let (mut world, mut is_inter) = (raw::group_null(), 0);
        // SAFETY: the caller's promise. The arrays have the group's size, and the groups are ours to free.
        unsafe {
            raw::MPI_Comm_group(raw::comm_world(), &mut world);
            raw::MPI_Comm_test_inter(comm, &mut is_inter);
            let in_world = |group_of: unsafe extern "C" fn(MPI_Comm, *mut MPI_Group) -> i32| {
                let (mut group, mut size) = (raw::group_null(), 0);
                group_of(comm, &mut group);
                raw::MPI_Group_size(group, &mut size);
                let (own, mut translated) = (Vec::from_iter(0..size), vec![0; size as usize]);
                raw::MPI_Group_translate_ranks(group, size, own.as_ptr(), world, translated.as_mut_ptr());
                raw::MPI_Group_free(&mut group);
                Vec::from_iter(translated.into_iter().map(|rank| u32::try_from(rank).ok()))
            };
            let (local, remote) =
                (in_world(raw::MPI_Comm_group), (is_inter != 0).then(|| in_world(raw::MPI_Comm_remote_group)));
            raw::MPI_Group_free(&mut world);
            let mut all = Vec::from_iter(local.iter().chain(remote.iter().flatten()).flatten().copied());
            all.sort_unstable();
            Self { all: all.into(), is_inter: remote.is_some(), peers: remote.unwrap_or(local).into() }
        }
    }
}

/// Shows the communicator by this name from now on.
pub fn set_name(comm: MPI_Comm, name: &str) {
    if !name.is_empty() {
        with_record(number(comm), |record| record.name = format!("communicator {name:?}"));
    }
}

pub(crate) fn name_of(handle: usize) -> Option<String> {
    with_record(handle, |record| record.name.clone())
}

/// Call this before a communicator is freed.
pub fn forget(comm: MPI_Comm) {
    // MPI refuses to free those.
    while comm != raw::comm_world() && comm != raw::comm_self() {
        let mut records = lock(&RECORDS);
        if records.get(&number(comm)).is_none_or(|record| !record.is_being_probed) {
            return drop(records.remove(&number(comm)));
        }
        drop(records);
        std::thread::yield_now();
    }
}

/// Has `probe` use each communicator that is fit for it, and keeps that one from being freed meanwhile.
pub(super) fn probe_each(is_in_use: impl Fn(usize) -> bool, mut probe: impl FnMut(MPI_Comm)) {
    let mut handles = Vec::from_iter(lock(&RECORDS).keys().copied());
    handles.sort_by_key(|&handle| !is_in_use(handle));
    for handle in handles {
        let claim = |record: &mut Record| {
            record.is_unfinished &= !is_in_use(handle);
            record.is_being_probed = !record.is_unfinished;
            record.is_being_probed
        };
        if with_record(handle, claim) == Some(true) {
            probe(MPI_Comm(handle as _));
            with_record(handle, |record| record.is_being_probed = false);
        }
    }
}

pub(super) fn describe_all() -> BTreeMap<usize, Communicator> {
    let describe = |record: &Record| {
        let (Members { all, peers, .. }, (collectives, latest)) = (record.members.clone(), record.history.describe());
        Communicator {
            id: hash((record.lineage, &all)),
            name: record.name.clone(),
            members: all,
            peers,
            collectives,
            latest,
        }
    };
    lock(&RECORDS).iter().map(|(&handle, record)| (handle, describe(record))).collect()
}
