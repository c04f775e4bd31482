//! When a worker leaves new ULTs to the others.
//!
//! A ULT stays where it starts, and a worker can start hundreds while another is waking up or held up for a moment. So
//! one that has more ULTs than another holds back, briefly, and long-lived ULTs end up spread at no cost to a spawn.

use std::cell::Cell;
use std::time::{Duration, Instant};

use roving_pthread::shim::MODEL;

use super::life::Worker;

/// How long new ULTs are left to a worker that is looking for work.
const FOR_SEEKER: Duration = Duration::from_micros(500);
/// How long the second half of a burst is left to a busy one. It covers the loss of a CPU for a time slice.
const FOR_NEIGHBOUR: Duration = Duration::from_millis(5);
/// How long one that did not come is ignored, which bounds what a neighbour that computes can cost.
const DISTRUST: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Courtesy {
    seeker: Patience,
    neighbour: Patience,
    /// How many ULTs were resident when the deque last began to fill.
    residents_before: Cell<Option<isize>>,
    distrusted_at: Cell<Option<Instant>>,
}

/// Since when the worker has been holding back for somebody.
#[derive(Default)]
struct Patience(Cell<Option<Instant>>);

impl Patience {
    fn lasts(&self, now: Instant, limit: Duration) -> bool {
        let since = self.0.get().unwrap_or(now);
        self.0.set(Some(since).filter(|_| now - since < limit));
        self.0.get().is_some()
    }

    #[inline]
    fn renew(&self) {
        self.0.set(None);
    }
}

impl Courtesy {
    /// The deque is empty.
    #[inline]
    pub fn end_burst(&self) {
        self.seeker.renew();
        self.neighbour.renew();
        self.residents_before.set(None);
    }
}

impl Worker {
    #[inline]
    pub(super) fn leaves_offers_to_others(&self) -> bool {
        !MODEL && self.shared.members.len() > 1 && (self.waits_for_seeker() || self.waits_for_neighbour())
    }

    fn outweighs(&self, member: usize) -> bool {
        self.shared.members[member].tally.residents.count() + 1 < self.remote.tally.residents.count()
    }

    fn waits_for_seeker(&self) -> bool {
        let Some(seeker) = self.shared.idle.seeker().filter(|&seeker| self.outweighs(seeker)) else {
            self.courtesy.seeker.renew();
            return false;
        };
        let waits = self.courtesy.seeker.lasts(Instant::now(), FOR_SEEKER);
        if !waits {
            self.shared.idle.forget_seeker(seeker);
        }
        waits
    }

    /// Only ULTs that stay count towards a half, so short ones are never held back.
    fn waits_for_neighbour(&self) -> bool {
        let (courtesy, residents) = (&self.courtesy, self.remote.tally.residents.count());
        let before = courtesy.residents_before.get().unwrap_or(residents);
        courtesy.residents_before.set(Some(before));
        let has_taken_half = residents - before >= self.deque.len().max(2) as isize;
        if !has_taken_half || !self.outweighs((self.remote.number + 1) % self.shared.members.len()) {
            courtesy.neighbour.renew();
            return false;
        }
        let now = Instant::now();
        if courtesy.distrusted_at.get().is_some_and(|at| now - at < DISTRUST) {
            return false;
        }
        let waits = courtesy.neighbour.lasts(now, FOR_NEIGHBOUR);
        courtesy.distrusted_at.set((!waits).then_some(now));
        waits
    }
}
