//! Explains a hang: dumps of every ULT, a watchdog, traces and counters.
//!
//! The settings `ROVING_DUMP_SIGNAL`, `ROVING_STALL_TIMEOUT`, `ROVING_REPORT_DIR` and `ROVING_TRACE` turn these on with
//! no change to the program. What they print is for people, and its wording may change.

mod census;
mod examiner;
mod folder;
mod job;
mod near_miss;
mod notes;
mod output;
mod record;
mod report;
mod service;
mod signal;
mod stacks;
mod trace;
mod watchdog;

use std::thread;

use roving_ult::ext::Ult;
use roving_ult::inspect::{self, Registers};

pub(crate) use service::{Diagnosis, go_on_after_fork};
#[doc(hidden)]
pub use {
    folder::is_open as writes_reports,
    job::{Communicator, Envelope, Job, Traffic},
    notes::{Noted, RequestList, note_progress},
    output::{harmless, print},
    service::{Watch, has_thread as is_watched},
    trace::RequestSpan,
};

use crate::fork;
use census::Census;
use output::with_prefix;
use stacks::{Caller, Stacks};

/// Describes every ULT: its name, worker and state, what it waits for and for how long, and its backtrace.
///
/// Any thread may call it. It holds up the caller's worker meanwhile, but no other.
///
/// ```standalone_crate
/// let _runtime = roving::Runtime::new()?;
/// let ready = std::sync::Arc::new(roving::sync::Event::new());
/// let awaited = ready.clone();
/// roving::Builder::new().name("reader").spawn_local(move || awaited.wait())?;
/// roving::yield_now();
///
/// let dump = roving::diagnosis::dump();
/// ready.set();
/// assert!(dump.lines().any(|line| line.contains("\"reader\"") && line.contains("for event")));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline(never)]
#[must_use = "this returns the dump, and does not print it"]
pub fn dump() -> String {
    if let Err(error) = fork::check() {
        return with_prefix(&error.to_string());
    }
    let caller = Caller::at(Registers::here());
    let dump = || {
        let census = Census::take();
        report::dump(&census, &report::backtraces(&census, caller))
    };
    with_prefix(&on_large_stack(&dump).unwrap_or_else(|cause| cause))
}

/// Prints a dump on standard error.
#[doc(hidden)]
pub fn print_dump() {
    output::write(&dump());
}

/// The backtrace of each ULT, in any state, one frame to a line. An error says why there are none.
#[doc(hidden)]
#[inline(never)]
pub fn backtraces_of(ults: &[&Ult]) -> Result<Vec<String>, String> {
    let caller = Caller::at(Registers::here());
    on_large_stack(&|| {
        let (workers, mut stacks) = (inspect::workers(), Stacks::new(caller));
        let worker_of = |ult: &Ult| workers.iter().find(|worker| worker.running == ult.id());
        ults.iter().map(|ult| stacks.of(ult, worker_of(ult)).text.to_string()).collect()
    })
}

/// Reading debug information takes more stack than a ULT may have.
fn on_large_stack<T: Send>(work: &(dyn Fn() -> T + Sync)) -> Result<T, String> {
    if !roving_ult::is_ult() {
        return Ok(work());
    }
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("roving-dump".into()).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("no thread could be started for the dump: {error}"))?;
        thread.join().map_err(|_| "the dump failed".to_owned())
    })
}

/// What the process's runtimes have done. Subtract two readings to measure a phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Switches from one stack to another, a scheduler's included.
    pub switches: u64,
    /// Times that a worker took unstarted or migrating ULTs from another.
    pub steals: u64,
    /// Times that a ULT left its worker until it was woken.
    pub parks: u64,
    /// The address space that is mapped for stacks now, with their guards and the spare ones.
    pub stack_bytes: u64,
}

/// Reads the counters, which are always kept. Any thread may call it.
///
/// ```standalone_crate
/// let _runtime = roving::Runtime::new()?;
/// let before = roving::diagnosis::counters();
/// roving::spawn_local(|| ()).join().unwrap();
/// assert!(roving::diagnosis::counters().switches >= before.switches + 2);
/// # Ok::<(), roving::Error>(())
/// ```
pub fn counters() -> Counters {
    let totals = inspect::totals();
    let [switches, steals, parks, stack_bytes] =
        [totals.switches, totals.steals, totals.parks, totals.stack_bytes].map(|count| count as u64);
    Counters { switches, steals, parks, stack_bytes }
}
