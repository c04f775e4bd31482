//! Every ULT, and every thread or task that waits in MPI, at about one moment, and who waits for whom.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use roving_sync::wait::{Reason, WaitClass};
use roving_ult::ext::UltRef;
use roving_ult::inspect::{self, Wait, WorkerView};

use super::notes::{self, ForeignWait, Note, Several};

/// One of the program's ULTs.
pub(super) struct Entry {
    pub ult: UltRef,
    /// Its wait, unless that is over.
    pub wait: Option<Wait>,
    /// The worker whose CPU it has.
    pub running_on: Option<WorkerView>,
}

impl Entry {
    pub fn worker(&self) -> Option<usize> {
        self.running_on.map(|worker| worker.number).or(self.ult.worker_number())
    }
}

/// Its name, with quotes and control characters escaped, or else its address.
impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ult.name() {
            Some(name) => write!(out, "ULT {name:?}"),
            None => write!(out, "ULT {:#x}", self.ult.id()),
        }
    }
}

impl fmt::Display for ForeignWait {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.thread {
            Some((_, number)) => write!(out, "thread {number}"),
            None => out.write_str("an async task"),
        }
    }
}

/// A wait of any kind of waiter.
#[derive(Clone, Copy)]
pub(super) struct Waiting<'a> {
    pub who: &'a dyn fmt::Display,
    /// Its place among the entries, if it is a ULT.
    pub place: Option<usize>,
    pub reason: Reason,
    pub age: Duration,
    /// If it is a wait for several requests.
    pub several: Option<&'a Several>,
}

impl Waiting<'_> {
    /// Each thing that is known not to have happened: every request of a wait for any, and otherwise its one reason.
    pub fn split(self) -> impl Iterator<Item = Self> {
        let requests = self.several.filter(|several| several.is_for_any).map_or(&[][..], |several| &several.requests);
        let parts = requests.iter().map(move |&reason| Self { reason, ..self });
        parts.chain(requests.is_empty().then_some(self))
    }
}

pub(super) fn is_mpi(class: WaitClass) -> bool {
    matches!(class, WaitClass::Send | WaitClass::Receive | WaitClass::Collective)
}

pub(super) struct Census {
    pub workers: Vec<WorkerView>,
    /// In the order of their identities.
    pub entries: Vec<Entry>,
    /// Oldest first, each with its age.
    foreign: Vec<(ForeignWait, Duration)>,
    /// By their waiter's id.
    requests: HashMap<usize, Several>,
}

impl Census {
    pub fn take() -> Self {
        inspect::advance_clock();
        let workers = inspect::workers();
        let running: HashMap<_, _> = workers.iter().map(|worker| (worker.running, *worker)).collect();
        let mut schedulers: Vec<_> = workers.iter().map(|worker| worker.scheduler).collect();
        schedulers.sort_unstable();
        let entry = |ult: UltRef| Entry {
            wait: ult.current_wait().filter(|wait| !wait.is_over),
            running_on: running.get(&ult.id()).copied(),
            ult,
        };
        let of_program = inspect::all_ults().into_iter().filter(|ult| schedulers.binary_search(&ult.id()).is_err());
        let mut entries: Vec<_> = of_program.map(entry).collect();
        entries.sort_unstable_by_key(|entry| entry.ult.id());
        let (mut foreign, mut requests) = (Vec::new(), HashMap::new());
        for note in notes::all() {
            match note {
                Note::Wait(wait) => foreign.push((wait, wait.start.elapsed())),
                Note::Requests(waiter, several) => _ = requests.insert(waiter, several),
            }
        }
        foreign.sort_by_key(|(wait, _)| wait.start);
        Self { workers, entries, foreign, requests }
    }

    pub fn wait_of(&self, place: usize) -> Option<Waiting<'_>> {
        let entry = &self.entries[place];
        let (Wait { reason, age, .. }, several) = (entry.wait?, self.requests.get(&entry.ult.id()));
        Some(Waiting { who: entry, place: Some(place), reason, age, several })
    }

    /// The waits of ULTs, and then those of threads and tasks.
    pub fn waits(&self) -> impl Iterator<Item = Waiting<'_>> + Clone {
        let foreign = self.foreign.iter().map(|(wait, age)| {
            let several = wait.thread.and_then(|(id, _)| self.requests.get(&id));
            Waiting { who: wait, place: None, reason: wait.reason, age: *age, several }
        });
        (0..self.entries.len()).filter_map(|place| self.wait_of(place)).chain(foreign)
    }

    fn place_of(&self, id: usize) -> Option<usize> {
        self.entries.binary_search_by_key(&id, |entry| entry.ult.id()).ok()
    }

    pub fn find(&self, id: usize) -> Option<&Entry> {
        self.place_of(id).map(|place| &self.entries[place])
    }

    /// The one ULT on which the wait depends: a lock's holder, or a join's target.
    fn awaited(&self, reason: &Reason) -> Option<usize> {
        match reason.kind.class {
            WaitClass::Join => self.place_of(reason.details[0]),
            _ => self.place_of(inspect::lock_holder(reason)?),
        }
    }

    /// What a wait is for. A join goes on to its target's reason.
    pub fn explain(&self, reason: &Reason) -> String {
        match self.awaited(reason).map(|place| &self.entries[place]) {
            Some(Entry { wait: Some(next), .. }) if reason.kind.class == WaitClass::Join => {
                format!("{}, which waits for {}", self.explain_step(reason), self.explain_step(&next.reason))
            }
            _ => self.explain_step(reason),
        }
    }

    pub fn explain_step(&self, reason: &Reason) -> String {
        match self.awaited(reason).map(|place| &self.entries[place]) {
            Some(target) if reason.kind.class == WaitClass::Join => format!("the end of {target}"),
            Some(holder) => format!("{reason}, held by {holder}"),
            None => reason.to_string(),
        }
    }

    /// The rings of ULTs that have each waited at least `age` for the next.
    pub fn cycles(&self, age: Duration) -> Vec<Vec<&Entry>> {
        let mut cycles = Vec::new();
        // For each entry, the start of the walk that reached it.
        let mut reached = vec![None; self.entries.len()];
        for start in 0..self.entries.len() {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(place) = next.filter(|&place| reached[place].is_none()) {
                reached[place] = Some(start);
                path.push(place);
                let wait = self.entries[place].wait.filter(|wait| wait.age >= age);
                next = wait.and_then(|wait| self.awaited(&wait.reason));
            }
            if let Some(first) = path.iter().position(|&place| Some(place) == next) {
                cycles.push(path[first..].iter().map(|&place| &self.entries[place]).collect());
            }
        }
        cycles
    }
}
