//! Decides when the program has stalled, and says so once.
//!
//! It looks at the workers' counts on every tick, and wants a census only when one of them has stood still, or once a
//! timeout to find cycles.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::mem::replace;
use std::time::{Duration, Instant};

use roving_sync::wait::WaitClass;
use roving_ult::inspect::{self, WorkerView, panics};

use super::census::{Census, Entry, Waiting, is_mpi};
use super::output::harmless;
use super::report::{count, seconds};
use super::{job, notes};

/// The most members of one cycle, and the most cycles, that are spelt out.
const MAX_LISTED: usize = 16;
/// While no more waits end and MPI calls begin than this for each timeout, they may all be a heartbeat's.
const WAITS_PER_BEAT: usize = 32;

/// One thing that is wrong with this rank.
#[derive(Clone)]
pub(super) struct Finding {
    /// As a report's file names it.
    pub kind: &'static str,
    pub text: String,
    /// Whether it has yet to be printed.
    pub is_new: bool,
}

impl Finding {
    /// The kind of a stall beside which something goes on. It ends no job.
    pub const SUSPICION: &str = "suspicion";

    pub fn new(kind: &'static str, text: String) -> Self {
        Self { kind, text, is_new: true }
    }
}

/// What has gone wrong earlier, and may be the cause of any later stall.
pub(super) fn lasting_findings() -> impl Iterator<Item = Finding> {
    let panics = panics::latest().into_iter().map(|panic| {
        let text = harmless(&panic.text.replace('\n', " "));
        Finding::new("panic", format!("{} ago, {} {text}", seconds(panic.time.elapsed()), panic.who))
    });
    panics.chain(job::faults())
}

/// For how long a value has stayed the same.
#[derive(Default)]
struct Standstill<T> {
    value: T,
    time: Duration,
    is_reported: bool,
}

impl<T: PartialEq> Standstill<T> {
    fn observe(&mut self, value: T, elapsed: Duration) {
        if self.value == value {
            self.time += elapsed;
        } else {
            *self = Self { value, time: Duration::ZERO, is_reported: false };
        }
    }

    fn is_due(&self, timeout: Duration) -> bool {
        self.time >= timeout && !self.is_reported
    }

    fn finding(&mut self, kind: &'static str, text: String) -> Finding {
        Finding { kind, text, is_new: !replace(&mut self.is_reported, true) }
    }
}

#[derive(Default)]
pub(super) struct Watchdog {
    timeout: Duration,
    /// By the worker's number.
    pulses: HashMap<usize, Standstill<[usize; 3]>>,
    /// The progress of ULTs, and that of OS threads too. A busy thread does not hide stuck ULTs.
    of_ults: Standstill<usize>,
    of_all: Standstill<usize>,
    finalizing: Standstill<Option<Instant>>,
    since_census: Duration,
    /// The ended waits and the timeouts when the current period of one timeout began, and how long that has lasted.
    period: ([usize; 2], Duration),
    /// Whether in the last period little else happened than timeouts.
    has_only_heartbeats: bool,
    /// The waits, by ULT and stamp, that are known to be deadlocked, and those that were last called suspect.
    deadlocked: HashSet<(usize, u32)>,
    suspects: HashSet<(usize, u32)>,
}

impl Watchdog {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, ..Self::default() }
    }

    /// Looks at the program, `elapsed` after the last look. Returns whether it is time to [`examine`](Self::examine).
    pub fn tick(&mut self, elapsed: Duration) -> bool {
        let (workers, totals) = (inspect::workers(), inspect::totals());
        self.pulses.retain(|number, _| workers.binary_search_by_key(number, |worker| worker.number).is_ok());
        for worker in &workers {
            // An idle worker stands still too.
            let elapsed = if worker.running == worker.scheduler { Duration::ZERO } else { elapsed };
            self.pulses.entry(worker.number).or_default().observe(worker.pulse, elapsed);
        }
        self.of_ults.observe(totals.ended_waits, elapsed);
        self.of_all.observe(totals.ended_waits + notes::threads_progress(), elapsed);
        let since = job::finalizing_since();
        self.finalizing.observe(since, if since.is_some() { elapsed } else { Duration::ZERO });
        self.period.1 += elapsed;
        if self.period.1 >= self.timeout {
            let ([ended, timeouts], _) =
                replace(&mut self.period, ([totals.ended_waits, totals.timeouts], Duration::ZERO));
            let (ended, timeouts) = (totals.ended_waits.wrapping_sub(ended), totals.timeouts.wrapping_sub(timeouts));
            self.has_only_heartbeats = (1..=timeouts.saturating_mul(WAITS_PER_BEAT)).contains(&ended);
        }
        self.since_census += elapsed;

        let is_suspect = self.of_ults.is_due(self.timeout)
            || self.of_all.is_due(self.timeout)
            || self.finalizing.is_due(self.timeout)
            || self.pulses.values().any(|pulse| pulse.is_due(self.timeout));
        self.since_census >= self.timeout / if is_suspect { 4 } else { 1 }
    }

    /// Every stall that the census shows.
    pub fn examine(&mut self, census: &Census) -> Vec<Finding> {
        self.since_census = Duration::ZERO;
        let mut found = Vec::new();
        self.find_hogs(census, &mut found);
        self.find_deadlocks(census, &mut found);
        found.extend(self.find_standstill(census));
        if self.finalizing.time >= self.timeout {
            let text = format!("stall: this rank has been in MPI_Finalize for {}", seconds(self.finalizing.time));
            found.push(self.finalizing.finding("standstill", text));
        }
        if found.is_empty() {
            found.extend(self.find_suspects(census));
        }
        found
    }

    fn find_hogs(&mut self, census: &Census, found: &mut Vec<Finding>) {
        for worker in &census.workers {
            let pulse = self.pulses.get_mut(&worker.number);
            let Some(pulse) = pulse.filter(|pulse| pulse.time >= self.timeout && pulse.value == worker.pulse) else {
                continue;
            };
            let Some(hog) = census.find(worker.running) else { continue };
            let holds_others_up = worker.is_late || census.entries.iter().any(|other| needs_worker(other, worker));
            let (time, number) = (seconds(pulse.time), worker.number);
            let (kind, what) = match (hog.wait.map(|wait| wait.reason), super::stacks::system_call_of(worker)) {
                // Unless others need the worker, what is wrong is not that it is blocked.
                (Some(reason), _) => (
                    if holds_others_up { "hog" } else { "standstill" },
                    format!("blocked worker {number} for {time}, in {}", census.explain(&reason)),
                ),
                (_, Some(call)) => ("hog", format!("blocked worker {number} for {time}, in system call {call}")),
                _ => ("hog", format!("hogged worker {number} for {time}, without yielding")),
            };
            // The primary ULT may compute or block as any `main` does, until another ULT needs its worker.
            let waits_for_peer = hog.wait.is_some_and(|wait| wait.reason.kind.class != WaitClass::Idle);
            if hog.ult.id() != worker.os_stack || waits_for_peer || holds_others_up {
                found.push(pulse.finding(kind, format!("stall: {hog} has {what}")));
            }
        }
    }

    fn find_deadlocks(&mut self, census: &Census, found: &mut Vec<Finding>) {
        let mut cycles = census.cycles(self.timeout);
        let known = replace(&mut self.deadlocked, cycles.iter().flatten().copied().filter_map(key).collect());
        let is_new = |cycle: &[&Entry]| cycle.iter().copied().filter_map(key).any(|wait| !known.contains(&wait));
        cycles.sort_by_key(|cycle| !is_new(cycle));
        for cycle in cycles.iter().take(MAX_LISTED) {
            // The same stall is not to be reported again when everything else has stopped for long enough too.
            self.of_ults.is_reported |= is_new(cycle);
            let mut text = format!("stall: deadlock in a cycle of {}", count(cycle.len(), "ULT"));
            for (entry, wait) in cycle.iter().filter_map(|entry| Some((entry, entry.wait?))).take(MAX_LISTED) {
                let _ = write!(text, "\n    {entry} waits for {}", census.explain_step(&wait.reason));
            }
            found.push(Finding { kind: "deadlock", text, is_new: is_new(cycle) });
        }
        if let Some(next) = cycles.get(MAX_LISTED) {
            let text = format!("stall: deadlock in {}", count(cycles.len() - MAX_LISTED, "more cycle"));
            found.push(Finding { kind: "deadlock", text, is_new: is_new(next) });
        }
    }

    fn find_standstill(&mut self, census: &Census) -> Option<Finding> {
        // A join stands or falls with its targets, which are in the census too.
        let is_stuck = |wait: &Waiting<'_>| {
            !matches!(wait.reason.kind.class, WaitClass::Idle | WaitClass::Join | WaitClass::JoinAll)
        };
        let (ults, others): (Vec<_>, Vec<_>) = census.waits().filter(is_stuck).partition(|wait| wait.place.is_some());
        let has_stalled = |waits: &[Waiting<'_>], standstill: &Standstill<_>| {
            standstill.time >= self.timeout && waits.iter().any(|wait| wait.age >= self.timeout)
        };
        let kind = if self.of_all.time >= self.timeout { "standstill" } else { Finding::SUSPICION };
        let (standstill, waiters) = if has_stalled(&ults, &self.of_ults) {
            (&mut self.of_ults, count(ults.len(), "ULT"))
        } else if has_stalled(&others, &self.of_all) {
            (&mut self.of_all, format!("{} outside ULTs", count(others.len(), "MPI call")))
        } else {
            return None;
        };
        let text = format!("stall: no wait has ended for {}, with {waiters} waiting", seconds(standstill.time));
        Some(standstill.finding(kind, text))
    }

    /// A heartbeat that exchanges messages looks like a healthy program that is slow, so this is no certain stall.
    fn find_suspects(&mut self, census: &Census) -> Option<Finding> {
        let is_stuck =
            |entry: &&Entry| entry.wait.is_some_and(|wait| is_mpi(wait.reason.kind.class) && wait.age >= self.timeout);
        let stuck = Vec::from_iter(census.entries.iter().filter(is_stuck).filter(|_| self.has_only_heartbeats));
        let (newest, wait) =
            stuck.iter().filter_map(|entry| Some((entry, entry.wait?))).min_by_key(|(_, wait)| wait.age)?;
        let known = replace(&mut self.suspects, stuck.iter().copied().filter_map(key).collect());
        let (time, reason) = (seconds(wait.age), wait.reason);
        let text =
            format!("possible stall: {newest} has waited {time} for {reason}, while little but a heartbeat goes on");
        Some(Finding { kind: Finding::SUSPICION, text, is_new: !self.suspects.is_subset(&known) })
    }
}

/// What tells a ULT's wait from all others.
fn key(entry: &Entry) -> Option<(usize, u32)> {
    entry.wait.map(|wait| (entry.ult.id(), wait.stamp))
}

fn needs_worker(ult: &Entry, worker: &WorkerView) -> bool {
    let is_runnable = ult.wait.is_none() && ult.running_on.is_none() && !ult.ult.is_scheduler();
    is_runnable && ult.worker().is_none_or(|number| number == worker.number)
}
