//! Whether the running ULT could block its worker without holding anybody up.
//!
//! Nothing is counted for this, so that spawns, joins and switches pay nothing. The answer comes from a walk over the
//! descriptors, and a yes stands until the worker's next switch.

use std::ptr;
use std::time::Instant;

use roving_sync::wait::host::yield_waiting;
use roving_sync::wait::{Reason, WaitClass};

use super::worker::Worker;
use crate::api::scope;
use crate::memory::descriptors::holds_for_all;
use crate::unit::Ult;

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
    Worker::suspendable().is_some_and(|worker| worker.is_undisturbed() || worker.others_are_joining())
}

impl Worker {
    /// Only for a worker that has just found nothing else to run.
    #[inline(never)]
    fn others_are_joining(&self) -> bool {
        if self.fire_timers(Instant::now).is_some() {
            return false;
        }
        let running = self.running();
        let own = [ptr::from_ref(running), self.dispatch.runner.get().as_ptr(), self.dispatch.scheduler.get()];
        let mut joiners = Vec::new();
        let all_join = holds_for_all(|ult| {
            if !ptr::eq(ult.resident_on.get(), self.port()) {
                return true;
            }
            let awaited = ult.reason().filter(|wait| wait.kind.class == WaitClass::Join || scope::is_ending(wait));
            joiners.extend(awaited.map(|wait| (wait.details[0], ptr::from_ref(ult))));
            own.contains(&ptr::from_ref(ult)) || (awaited.is_some() && joiners.len() <= MAX_JOINERS)
        });
        let mut reached = names(running).to_vec();
        while let Some(next) = joiners.iter().position(|(awaited, _)| reached.contains(awaited)) {
            // SAFETY: it waits for a ULT that cannot end before the caller has, so it is alive, and lies still.
            reached.extend(names(unsafe { &*joiners.swap_remove(next).1 }));
        }
        // A timer that fired just now has made its ULT ready.
        let is_alone = all_join && joiners.is_empty() && !self.collect();
        if is_alone {
            self.mark_undisturbed();
        }
        is_alone
    }
}

/// What a ULT is waited for by: its own address, and its scope's.
fn names(ult: &Ult) -> [usize; 2] {
    [ult.id(), ult.group.get()]
}
