//! How a poller backs off while nothing happens.

use std::time::{Duration, Instant};

use roving_pthread::{Backoff, shim};

use super::TimeShare;
use crate::wait::Reason;
use crate::wait::host::{Span, yield_waiting};

/// So many rounds after an event read no clock.
const EAGER_ROUNDS: u32 = 32;
/// A poller with nothing else to run offers its core this often to other threads, one of which may be the peer.
const SPIN: Duration = Duration::from_micros(10);
/// After this long it naps between rounds, if it may.
const STAY_AWAKE: Duration = Duration::from_millis(2);
/// A nap is this fraction of the time since the last event, which bounds what it adds to a wait.
const NAP_DIVISOR: u32 = 32;

/// How long a poller has gone without an event.
#[derive(Debug, Default)]
pub struct PollBackoff {
    longest_nap: Option<Duration>,
    rounds: u32,
    has_company: bool,
    /// When it was first seen to be idle, and when it last offered its core.
    since: Option<(Instant, Instant)>,
    /// For the fruitless rounds that keep other ULTs from running, and when the last of those began.
    time_share: TimeShare,
    round_start: Option<Instant>,
    /// Stands in for all of this under loom, which has no time to pass.
    model: Backoff,
    /// From the first pause on, the poller counts as waiting.
    span: Option<Span>,
}

impl PollBackoff {
    /// The longest nap of a poller that no peer is known to wait for.
    pub const NAP: Option<Duration> = Some(Duration::from_millis(1));

    /// For a poller that takes naps up to that long, or none.
    #[inline]
    pub fn new(longest_nap: Option<Duration>) -> Self {
        Self { longest_nap, ..Self::default() }
    }

    /// Changes what [`new`](Self::new) was given.
    #[inline]
    pub fn set_longest_nap(&mut self, longest_nap: Option<Duration>) {
        self.longest_nap = longest_nap;
    }

    /// Whether many rounds have passed with no event.
    #[inline]
    pub fn is_long(&self) -> bool {
        self.rounds >= EAGER_ROUNDS
    }

    /// Whether other ULTs ran in the last pause.
    #[inline]
    pub fn has_company(&self) -> bool {
        self.has_company
    }

    /// Pauses after a round that saw `events`. If the poller should nap as well, returns until when.
    #[inline]
    pub fn pause(&mut self, events: usize, reason: &Reason) -> Option<Instant> {
        self.span.get_or_insert_with(|| Span::begin(reason));
        if let Some(start) = self.round_start.take()
            && events == 0
        {
            self.time_share.charge(start);
        }
        self.has_company = yield_waiting(reason);
        if shim::USER_MODEL {
            return self.pause_in_user_model(events);
        }
        if shim::MODEL {
            self.model.snooze();
            return None;
        }
        if events > 0 {
            (self.rounds, self.since) = (0, None);
            return None;
        }
        let is_busy = self.has_company && self.yield_until_due(reason);
        self.rounds = self.rounds.saturating_add(1);
        if self.is_long() { self.back_off(is_busy) } else { None }
    }

    /// There a nap ends at once, and a deadline passes only if it cuts a nap short.
    fn pause_in_user_model(&mut self, events: usize) -> Option<Instant> {
        if events > 0 {
            (self.rounds, self.model) = Default::default();
            return None;
        }
        // Not at first, since making the completer take a step could rule a timeout out.
        if self.rounds > 0 {
            self.model.snooze();
        }
        self.rounds += 1;
        Some(shim::now() + Duration::from_secs(u32::MAX.into()))
    }

    /// Returns whether the worker still has other ULTs to run.
    fn yield_until_due(&mut self, reason: &Reason) -> bool {
        loop {
            let now = Instant::now();
            if self.time_share.is_due(now) {
                self.round_start = Some(now);
                return true;
            } else if !yield_waiting(reason) {
                return false;
            }
        }
    }

    fn back_off(&mut self, is_busy: bool) -> Option<Instant> {
        let now = self.round_start.unwrap_or_else(Instant::now);
        let (since, offered) = self.since.get_or_insert((now, now));
        if let Some(longest) = self.longest_nap.filter(|_| now - *since >= STAY_AWAKE) {
            self.round_start = None;
            return Some(now + ((now - *since) / NAP_DIVISOR).min(longest));
        }
        if !is_busy && now - *offered >= SPIN {
            *offered = now;
            shim::thread::yield_now();
        }
        None
    }
}
