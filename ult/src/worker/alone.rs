//! Whether the running ULT could block its worker without holding anybody up.
//!
//! It could if the worker's residents are no more than the caller, its runner and the chain of its joiners. A joiner
//! that the chain misses only makes the answer no.

use std::ptr;

use roving_sync::wait::host::yield_waiting;
use roving_sync::wait::{Reason, WaitClass};

use super::life::Worker;
use crate::task::Ult;

/// With more joiners than this, the answer is no.
const MAX_JOINERS: usize = 32;

/// Whether every other ULT of the caller's worker is joining the caller, directly or through one another, with no
/// deadline. It may yield first, for `reason`. Work can still be sent to the worker afterwards.
#[inline]
pub fn has_worker_to_itself(reason: &Reason) -> bool {
    // One turn goes to a joiner that was running the caller itself, or to a scheduler's chores.
    if yield_waiting(reason) && yield_waiting(reason) {
        return false;
    }
    Worker::suspendable().is_some_and(Worker::others_are_joining)
}

impl Worker {
    /// Only for a worker that has just found nothing else to run.
    #[inline]
    fn others_are_joining(&self) -> bool {
        // Counted first, so that a joiner which is just being taken away is never in the chain and not in the count.
        let (residents, runner) = (self.remote.tally.residents.count(), self.runner());
        // SAFETY: the chain starts at the caller, and each link is suspended until the one before it has ended.
        let chain = std::iter::successors(Some(self.running()), |ult| unsafe { self.waiting_joiner(ult) });
        let harmless = chain.take(1 + MAX_JOINERS).filter(|ult| !ptr::eq(*ult, runner)).count()
            + usize::from(!ptr::eq(runner, self.dispatch.scheduler.get()));
        residents == harmless as isize && !self.collect()
    }

    /// The resident that waits for the end of `ult`, or of its group.
    ///
    /// # Safety
    ///
    /// As for [`Ult::awaiter`].
    #[inline]
    unsafe fn waiting_joiner<'u>(&self, ult: &'u Ult) -> Option<&'u Ult> {
        // SAFETY: the caller's promise.
        let (joiner, awaited) = unsafe { ult.awaiter() }?;
        let wait = joiner.reason().filter(|_| self.is_resident(joiner))?;
        (matches!(wait.kind.class, WaitClass::Join | WaitClass::JoinAll) && wait.details[0] == awaited)
            .then_some(joiner)
    }
}
