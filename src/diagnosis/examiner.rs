//! What the watchdog's thread does at each tick: examines the rank when there is cause, reports, and ends the job.
#![allow(unsafe_code)]

use std::mem::replace;
use std::time::Duration;

use super::census::Census;
use super::near_miss::Messages;
use super::output::{print, print_last_words};
use super::record::Examination;
use super::watchdog::{Finding, Watchdog, lasting_findings};
use super::{folder, job, report, trace};
use crate::settings::StallAction;

/// That of a rank which ends its job for a stall. It is `EX_SOFTWARE`.
const STATUS: i32 = 70;
/// How long the other ranks are given to write, beyond the timeout after which they stall too.
const TIME_TO_WRITE: Duration = Duration::from_secs(5);
/// With no timeout: how long a wait has to be to count as stuck, and how often the other ranks are listened for.
const LONG_WAIT: Duration = Duration::from_millis(100);
const LISTENING_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Examiner {
    timeout: Option<Duration>,
    action: StallAction,
    watchdog: Option<Watchdog>,
    since_listening: Duration,
    /// Whether the last examination found a stall.
    was_stalled: bool,
}

impl Examiner {
    pub fn new(timeout: Option<Duration>, action: StallAction) -> Self {
        let watchdog = timeout.map(Watchdog::new);
        Self { timeout, action, watchdog, since_listening: Duration::ZERO, was_stalled: false }
    }

    /// `elapsed` has passed since the last tick.
    pub fn tick(&mut self, elapsed: Duration, is_signalled: bool) {
        let is_due = self.watchdog.as_mut().is_some_and(|watchdog| watchdog.tick(elapsed));
        let is_called = self.listen(elapsed);
        if !(is_due || is_called || is_signalled) {
            return;
        }
        let census = Census::take();
        let stalls = self.watchdog.as_mut().map(|watchdog| watchdog.examine(&census)).unwrap_or_default();
        let speaks = is_signalled || stalls.iter().any(|stall| stall.is_new);
        let has_changed = replace(&mut self.was_stalled, !stalls.is_empty()) != self.was_stalled;
        if speaks || (folder::is_open() && (is_called || has_changed)) {
            let signal = is_signalled.then(|| Finding::new("signal", "a dump was asked for by a signal".to_owned()));
            let findings = Vec::from_iter(stalls.iter().cloned().chain(signal).chain(lasting_findings()));
            self.report(&census, &findings, speaks, speaks || has_changed);
        }
        if self.action == StallAction::Abort && stalls.iter().any(|stall| stall.kind != Finding::SUSPICION) {
            self.end_job();
        }
    }

    /// Not at every tick, since thousands of ranks may share the folder's server.
    fn listen(&mut self, elapsed: Duration) -> bool {
        self.since_listening += elapsed;
        if self.since_listening < self.timeout.map_or(LISTENING_PAUSE, |timeout| timeout / 4) {
            return false;
        }
        self.since_listening = Duration::ZERO;
        folder::is_called()
    }

    fn report(&self, census: &Census, findings: &[Finding], speaks: bool, calls_others: bool) {
        let long = self.timeout.map_or(LONG_WAIT, |timeout| timeout / 2);
        let (backtraces, messages) = (report::backtraces(census, None), Messages::probe(census, long));
        let mut details = String::new();
        messages.describe(&mut details);
        details += &report::dump(census, &backtraces);
        let text = |only_new: bool| {
            let shown = findings.iter().filter(|finding| finding.is_new || !only_new);
            String::from_iter(shown.flat_map(|finding| [&finding.text, "\n"])) + &details
        };
        let state = match job::finalizing_since() {
            Some(_) => "finalizing",
            None if self.was_stalled => "stalled",
            None => "running",
        };
        if speaks {
            // A job that hangs is likely to be killed next.
            trace::write();
            print(&text(true));
        }
        // Last, since another rank may end the job as soon as it sees this.
        let examination =
            Examination { census, backtraces: &backtraces, messages: &messages, long, timeout: self.timeout };
        folder::write(|| examination.record(state, findings, text(false)), calls_others);
    }

    /// It makes no MPI call, which might never return. A launcher ends the job when a rank fails.
    fn end_job(&self) -> ! {
        let folder = folder::await_others(self.timeout.unwrap_or_default() + TIME_TO_WRITE);
        let advice = folder.map(|folder| format!("; for the cause, run `roving explain {}`", folder.display()));
        let advice = advice.unwrap_or_default();
        print_last_words(&format!("ending the job with status {STATUS}, since ROVING_STALL_ACTION=abort{advice}"));
        // SAFETY: it may be called at any time. Exit handlers could wait for what is stuck.
        unsafe { libc::_exit(STATUS) }
    }
}
