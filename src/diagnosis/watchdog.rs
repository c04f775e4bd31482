//! Decides when the program has stalled, and says so once.
//!
//! It looks at the workers' counts on every tick, and takes a census only when one of them has stood still, or once a
//! timeout to find cycles.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::time::Duration;

use roving_sync::wait::WaitClass;
use roving_ult::inspect::{self, WorkerView};

use super::census::{Census, Entry};
use super::report::{self, count, seconds};

/// The most members of one cycle, and the most cycles, that are spelt out.
const MAX_LISTED: usize = 16;

/// For how long a value has stayed the same.
struct Standstill<T> {
    value: T,
    time: Duration,
    is_reported: bool,
}

impl<T: PartialEq> Standstill<T> {
    fn new(value: T) -> Self {
        Self { value, time: Duration::ZERO, is_reported: false }
    }

    fn observe(&mut self, value: T, elapsed: Duration) {
        if self.value == value { self.time += elapsed } else { *self = Self::new(value) }
    }

    fn is_due(&self, timeout: Duration) -> bool {
        self.time >= timeout && !self.is_reported
    }
}

pub(super) struct Watchdog {
    timeout: Duration,
    /// By the worker's number.
    pulses: HashMap<usize, Standstill<[usize; 3]>>,
    ended_waits: Standstill<usize>,
    since_census: Duration,
    /// The waits, by ULT and stamp, that are known to be deadlocked.
    deadlocked: HashSet<(usize, u32)>,
}

impl Watchdog {
    pub fn new(timeout: Duration) -> Self {
        let (pulses, since_census, deadlocked) = Default::default();
        Self { timeout, pulses, ended_waits: Standstill::new(0), since_census, deadlocked }
    }

    /// Looks at the program, `elapsed` after the last look. Returns a report if there is a new stall.
    pub fn tick(&mut self, elapsed: Duration) -> Option<String> {
        let workers = inspect::workers();
        self.pulses.retain(|number, _| workers.binary_search_by_key(number, |worker| worker.number).is_ok());
        for worker in &workers {
            let pulse = self.pulses.entry(worker.number).or_insert_with(|| Standstill::new(Default::default()));
            // An idle worker stands still too.
            pulse.observe(worker.pulse, if worker.running == worker.scheduler { Duration::ZERO } else { elapsed });
        }
        self.ended_waits.observe(inspect::totals().ended_waits, elapsed);
        self.since_census += elapsed;

        let is_suspect =
            self.ended_waits.is_due(self.timeout) || self.pulses.values().any(|pulse| pulse.is_due(self.timeout));
        if self.since_census < self.timeout / if is_suspect { 4 } else { 1 } {
            return None;
        }
        self.since_census = Duration::ZERO;
        let census = Census::take();
        let mut out = String::new();
        self.find_hogs(&census, &mut out);
        self.find_deadlocks(&census, &mut out);
        self.find_standstill(&census, &mut out);
        (!out.is_empty()).then(|| out + &report::dump(&census, None))
    }

    fn find_hogs(&mut self, census: &Census, out: &mut String) {
        for worker in &census.workers {
            let pulse = self.pulses.get_mut(&worker.number);
            let Some(pulse) = pulse.filter(|pulse| pulse.is_due(self.timeout) && pulse.value == worker.pulse) else {
                continue;
            };
            let Some(hog) = census.find(worker.running).filter(|hog| holds_anybody_up(census, hog, worker)) else {
                continue;
            };
            pulse.is_reported = true;
            let (time, number) = (seconds(pulse.time), worker.number);
            let _ = match (hog.wait, super::stacks::system_call_of(worker)) {
                (Some(wait), _) => {
                    writeln!(out, "stall: {hog} has blocked worker {number} for {time}, in {}", census.explain(&wait))
                }
                (_, Some(call)) => {
                    writeln!(out, "stall: {hog} has blocked worker {number} for {time}, in system call {call}")
                }
                _ => writeln!(out, "stall: {hog} has hogged worker {number} for {time}, without yielding"),
            };
        }
    }

    fn find_deadlocks(&mut self, census: &Census, out: &mut String) {
        let key = |entry: &&Entry| entry.wait.map(|wait| (entry.ult.id(), wait.stamp));
        let cycles = census.cycles(self.timeout);
        let known = std::mem::replace(&mut self.deadlocked, cycles.iter().flatten().filter_map(key).collect());
        let mut new = cycles.iter().filter(|cycle| cycle.iter().filter_map(key).any(|wait| !known.contains(&wait)));
        for cycle in new.by_ref().take(MAX_LISTED) {
            // The same stall is not to be reported again when everything else has stopped for long enough too.
            self.ended_waits.is_reported = true;
            let _ = writeln!(out, "stall: deadlock in a cycle of {}", count(cycle.len(), "ULT"));
            for (entry, wait) in cycle.iter().filter_map(|entry| Some((entry, entry.wait?))).take(MAX_LISTED) {
                let _ = writeln!(out, "    {entry} waits for {}", census.explain_step(&wait));
            }
        }
        if let more @ 1.. = new.count() {
            let _ = writeln!(out, "stall: deadlock in {}", count(more, "more cycle"));
        }
    }

    fn find_standstill(&mut self, census: &Census, out: &mut String) {
        // A join stands or falls with its targets, which are in the census too.
        let waits = census.entries.iter().filter_map(|entry| entry.wait);
        let stuck = waits
            .filter(|wait| !matches!(wait.reason.kind.class, WaitClass::Idle | WaitClass::Join | WaitClass::JoinAll));
        if self.ended_waits.is_due(self.timeout) && stuck.clone().any(|wait| wait.age >= self.timeout) {
            self.ended_waits.is_reported = true;
            let time = seconds(self.ended_waits.time);
            let _ = writeln!(out, "stall: no wait has ended for {time}, with {} waiting", count(stuck.count(), "ULT"));
        }
    }
}

/// The primary ULT may compute or block as any `main` does, until another ULT needs its worker.
fn holds_anybody_up(census: &Census, hog: &Entry, worker: &WorkerView) -> bool {
    let needs_worker = |other: &Entry| {
        let is_runnable = other.wait.is_none() && other.running_on.is_none() && !other.ult.is_scheduler();
        is_runnable && other.worker().is_none_or(|number| number == worker.number)
    };
    let waits_for_peer = hog.wait.is_some_and(|wait| wait.reason.kind.class != WaitClass::Idle);
    hog.ult.id() != worker.os_stack || waits_for_peer || worker.is_late || census.entries.iter().any(needs_worker)
}
