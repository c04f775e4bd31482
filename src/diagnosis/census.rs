//! Every ULT at about one moment, and who waits for whom.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use roving_sync::wait::WaitClass;
use roving_ult::ext::UltRef;
use roving_ult::inspect::{self, Wait, WorkerView};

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

pub(super) struct Census {
    pub workers: Vec<WorkerView>,
    /// In the order of their identities.
    pub entries: Vec<Entry>,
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
        Self { workers, entries }
    }

    fn place_of(&self, id: usize) -> Option<usize> {
        self.entries.binary_search_by_key(&id, |entry| entry.ult.id()).ok()
    }

    pub fn find(&self, id: usize) -> Option<&Entry> {
        self.place_of(id).map(|place| &self.entries[place])
    }

    /// The one ULT on which the wait depends: a lock's holder, or a join's target.
    fn awaited(&self, wait: &Wait) -> Option<usize> {
        match wait.reason.kind.class {
            WaitClass::Join => self.place_of(wait.reason.details[0]),
            _ => self.place_of(inspect::lock_holder(&wait.reason)?),
        }
    }

    /// What the wait is for. A join goes on to its target's reason.
    pub fn explain(&self, wait: &Wait) -> String {
        match self.awaited(wait).map(|place| &self.entries[place]) {
            Some(Entry { wait: Some(next), .. }) if wait.reason.kind.class == WaitClass::Join => {
                format!("{}, which waits for {}", self.explain_step(wait), self.explain_step(next))
            }
            _ => self.explain_step(wait),
        }
    }

    pub fn explain_step(&self, wait: &Wait) -> String {
        match self.awaited(wait).map(|place| &self.entries[place]) {
            Some(target) if wait.reason.kind.class == WaitClass::Join => format!("the end of {target}"),
            Some(holder) => format!("{}, held by {holder}", wait.reason),
            None => wait.reason.to_string(),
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
                next = self.entries[place].wait.filter(|wait| wait.age >= age).and_then(|wait| self.awaited(&wait));
            }
            if let Some(first) = path.iter().position(|&place| Some(place) == next) {
                cycles.push(path[first..].iter().map(|&place| &self.entries[place]).collect());
            }
        }
        cycles
    }
}
