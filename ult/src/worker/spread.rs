//! When a worker leaves new ULTs to the others.
//!
//! A ULT stays where it starts, and a worker can start hundreds while another is waking up or held up for a moment. So
//! one that has more ULTs than another holds back, briefly, and long-lived ULTs end up spread at no cost to a spawn.

use std::cell::Cell;
use std::time::{Duration, Instant};

use roving_pthread::shim::MODEL;

use super::queues::deque::Deque;
use super::remote::Remote;
use super::shared::Shared;

/// How long new ULTs are left to a worker that is looking for work.
const FOR_SEEKER: Duration = Duration::from_micros(500);
/// How long the second half of a burst is left to a busy one. It covers the loss of a CPU for a time slice.
const FOR_NEIGHBOUR: Duration = Duration::from_millis(5);
/// How long one that did not come is ignored, which bounds what a neighbour that computes can cost.
const DISTRUST: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Spread {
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

impl Spread {
    /// The deque is empty.
    #[inline]
    pub fn end_burst(&self) {
        self.seeker.renew();
        self.neighbour.renew();
        self.residents_before.set(None);
    }

    /// Whether the worker leaves what is in its deque to others, for now.
    #[inline]
    pub fn holds_back(&self, shared: &Shared, own: &Remote, deque: &Deque) -> bool {
        !MODEL
            && shared.members.len() > 1
            && (self.waits_for_seeker(shared, own) || self.waits_for_neighbour(shared, own, deque))
    }

    fn waits_for_seeker(&self, shared: &Shared, own: &Remote) -> bool {
        let Some(seeker) = shared.idle.seeker().filter(|&seeker| outweighs(own, &shared.members[seeker])) else {
            self.seeker.renew();
            return false;
        };
        let waits = self.seeker.lasts(Instant::now(), FOR_SEEKER);
        if !waits {
            shared.idle.forget_seeker(seeker);
        }
        waits
    }

    /// Only ULTs that stay count towards a half, so short ones are never held back.
    fn waits_for_neighbour(&self, shared: &Shared, own: &Remote, deque: &Deque) -> bool {
        let residents = own.tally.residents.count();
        let before = self.residents_before.get().unwrap_or(residents);
        self.residents_before.set(Some(before));
        let has_taken_half = residents - before >= deque.len().max(2) as isize;
        if !has_taken_half || !outweighs(own, &shared.members[(own.number + 1) % shared.members.len()]) {
            self.neighbour.renew();
            return false;
        }
        let now = Instant::now();
        if self.distrusted_at.get().is_some_and(|at| now - at < DISTRUST) {
            return false;
        }
        let waits = self.neighbour.lasts(now, FOR_NEIGHBOUR);
        self.distrusted_at.set((!waits).then_some(now));
        waits
    }
}

fn outweighs(own: &Remote, other: &Remote) -> bool {
    other.tally.residents.count() + 1 < own.tally.residents.count()
}
