//! How a poller backs off while nothing happens.

use std::time::{Duration, Instant};

use roving_pthread::{Backoff, shim};

use crate::wait::Reason;
use crate::wait::host::{Span, yield_waiting};

/// Rounds between looks at the clock, while the poller spins.
const ROUNDS_PER_LOOK: u32 = 32;
/// After this long a poller with nothing else to run offers its core to other threads, one of which may be the peer.
const SPIN: Duration = Duration::from_micros(20);
/// After this long it naps between rounds.
const STAY_AWAKE: Duration = Duration::from_millis(2);
/// A nap is this fraction of the time since the last event, which bounds what it adds to a wait.
const NAP_DIVISOR: u32 = 32;
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// How long a poller has gone without an event.
#[derive(Debug, Default)]
pub struct Idle {
    rounds: u32,
    since: Option<Instant>,
    /// Stands in for all of this under loom, which has no time to pass.
    model: Backoff,
    /// From the first pause on, the poller counts as waiting.
    span: Option<Span>,
}

impl Idle {
    /// Pauses after a round that saw `events`. If the poller should nap as well, returns until when.
    #[inline]
    pub fn pause(&mut self, events: usize, reason: &Reason) -> Option<Instant> {
        self.span.get_or_insert_with(|| Span::begin(reason));
        let others_ran = yield_waiting(reason);
        if shim::MODEL {
            self.model.snooze();
            return None;
        }
        if events > 0 {
            (self.rounds, self.since) = (0, None);
        }
        self.rounds += 1;
        if self.rounds < ROUNDS_PER_LOOK { None } else { self.back_off(others_ran) }
    }

    /// Puts off the nap that [`pause`](Self::pause) has asked for.
    pub(super) fn stay_awake(&mut self) {
        self.since = Instant::now().checked_sub(SPIN);
    }

    fn back_off(&mut self, others_ran: bool) -> Option<Instant> {
        let now = Instant::now();
        let idle = now - *self.since.get_or_insert(now);
        self.rounds = if idle < SPIN { 0 } else { ROUNDS_PER_LOOK };
        if idle >= STAY_AWAKE {
            return Some(now + (idle / NAP_DIVISOR).min(LONGEST_NAP));
        }
        if idle >= SPIN && !others_ran {
            shim::thread::yield_now();
        }
        None
    }
}
