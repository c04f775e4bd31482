//! Waiting for the end of other ULTs, and whether that is all that a worker's ULTs do.

use std::pin::pin;
use std::time::Instant;

use roving_sync::wait::host::yield_waiting;
use roving_sync::wait::{Reason, WaitClass, WaitKind, block_on};

use super::Worker;
use crate::task::Ult;

static JOINING: WaitKind = WaitKind::on_object("join", WaitClass::Join);

impl Ult {
    /// Waits until it is done, and returns `false` if the deadline comes first. Any number of callers may wait.
    #[inline(never)]
    pub fn wait_until_done(&self, deadline: Option<Instant>) -> bool {
        let joiner = pin!(self.joiner());
        let _joining = deadline.is_none().then(Joining::begin);
        block_on(&JOINING.on(self), deadline, |caller| self.poll_done(joiner.as_ref(), caller)).is_some()
    }
}

/// Counts the calling ULT, until the drop, as one that waits only for the end of other ULTs.
pub struct Joining(Option<*const Ult>);

impl Joining {
    /// On an OS thread it does nothing.
    #[inline]
    pub fn begin() -> Self {
        let Some(worker) = Worker::suspendable().filter(|worker| !worker.running().is_joining.replace(true)) else {
            return Self(None);
        };
        worker.remote().tally.joiners.add(1);
        Self(Some(worker.running()))
    }
}

impl Drop for Joining {
    #[inline]
    fn drop(&mut self) {
        if let Some(worker) = Worker::current().filter(|worker| self.0 == Some(worker.running())) {
            worker.running().is_joining.set(false);
            worker.remote().tally.joiners.add(-1);
        }
    }
}

/// Whether every other ULT of the caller's worker is [`Joining`]. It may yield first, for `reason`.
///
/// In a process with no other thread, none of them can then run before the caller has ended.
#[inline]
pub fn has_worker_to_itself(reason: &Reason) -> bool {
    // One turn goes to a joiner that was running the caller itself, or to a scheduler's own chores.
    if yield_waiting(reason) && yield_waiting(reason) {
        return false;
    }
    let Some(worker) = Worker::suspendable() else { return false };
    let (tally, has_own_runner) = (&worker.remote().tally, worker.switch.runner.get() != worker.switch.scheduler.get());
    // In this order, a joiner that another worker is just taking away can only make the answer no.
    let others = tally.residents.count() - 1 - isize::from(has_own_runner);
    others == tally.joiners.count() && !worker.collect()
}
