//! Holds a crowd's small sends back while their peer's queue is full.
//!
//! A thread in `MPI_Send` would just wait there. ULTs go on to start thousands more, which MPI has to keep aside, and
//! Open MPI then delivers them out of sequence and sorts them at a quadratic cost. So only a few small sends to one peer
//! are under way at a time, and the rest wait their turn, in order, before they start.
//!
//! That changes nothing that a program can see, provided that small sends need no matching receive. Should they need
//! one, the turns stop coming: the first send to run out of patience then lets everybody through.
//!
//! A send that finds the queue full first keeps its worker for a moment, as that thread would. A peer that is receiving
//! soon makes room, and then no ULT has overtaken it, and none has been resumed only to wait for a turn.

use std::collections::VecDeque;
use std::task::{Poll, Waker};
use std::time::Duration;

use roving_pthread::shim::{self, MODEL, Mutex, MutexGuard};
use roving_sync::wait::{Reason, block_on};

/// More than a poller wakes in a round, so that the senders keep up with it.
const TURNS: usize = if MODEL { 1 } else { 32 };
/// How long a send that finds the queue full may keep its worker.
pub(super) const INSISTENCE: Duration = Duration::from_micros(500);
/// How long a send may keep others from their turns.
pub(super) const PATIENCE: Duration = Duration::from_millis(200);

/// The turns for one peer, or for a few together.
#[derive(Default)]
pub(super) struct Pace(Mutex<State>);

#[derive(Default)]
struct State {
    taken: usize,
    /// Set from when patience runs out until every turn has been given back.
    is_lifted: bool,
    /// Set from when a send begins to insist until one is done, so that a peer that is away costs only one such wait.
    has_insisted: bool,
    /// Not a `WaitQueue`, whose links lie in the waiters' stacks: in a crowd, each of those is a cache miss.
    queue: VecDeque<Waker>,
    /// How many have left the queue, each with a turn.
    served: u64,
}

impl Pace {
    #[inline]
    fn lock(&self) -> MutexGuard<'_, State> {
        shim::lock(&self.0)
    }

    /// Waits for a turn. The caller must be a ULT that may suspend.
    #[inline]
    pub fn take_turn(&self, reason: &Reason) -> Turn<'_> {
        let mut ticket = None;
        block_on(reason, None, |caller| {
            let mut state = self.lock();
            match ticket {
                Some(ticket) if state.served > ticket => Poll::Ready(()),
                Some(_) => Poll::Pending,
                // While anybody is queued every turn is taken, so this overtakes nobody.
                None if state.taken < TURNS || state.is_lifted => {
                    state.taken += 1;
                    Poll::Ready(())
                }
                None => {
                    ticket = Some(state.served + state.queue.len() as u64);
                    state.queue.push_back(caller.waker.clone());
                    Poll::Pending
                }
            }
        });
        Turn(self)
    }
}

/// Leave to have one small send under way. Dropping it passes it on.
pub struct Turn<'p>(&'p Pace);

impl Turn<'_> {
    /// Returns whether this send may keep its worker while it waits for room.
    pub(super) fn begin_insisting(&self) -> bool {
        !std::mem::replace(&mut self.0.lock().has_insisted, true)
    }

    /// Lets everybody through, until no send is under way.
    pub(super) fn lift(&self) {
        let mut state = self.0.lock();
        let queue = std::mem::take(&mut state.queue);
        state.is_lifted = true;
        state.taken += queue.len();
        state.served += queue.len() as u64;
        drop(state);
        queue.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.has_insisted = false;
        let Some(next) = state.queue.pop_front() else {
            state.taken -= 1;
            state.is_lifted &= state.taken > 0;
            return;
        };
        state.served += 1;
        drop(state);
        next.wake();
    }
}
