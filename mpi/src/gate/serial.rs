//! The lock that lets one thread at a time into MPI, at `MPI_THREAD_SERIALIZED`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use roving_pthread::Backoff;
use roving_sync::wait::host::{caller_id, yield_waiting};

use crate::reason;

/// By `caller_id`, or zero.
static HOLDER: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Turn(());

pub(super) fn is_held_by_caller() -> bool {
    HOLDER.load(Relaxed) == caller_id()
}

/// Gives `None` to a caller that has the turn already. Turns are brief, and an async poll may not sleep, so this
/// never does.
pub(super) fn take_turn() -> Option<Turn> {
    let (me, mut backoff) = (caller_id(), Backoff::default());
    loop {
        match HOLDER.load(Relaxed) {
            // Acquire: pairs with the release in `drop`.
            0 if HOLDER.compare_exchange(0, me, Acquire, Relaxed).is_ok() => return Some(Turn(())),
            holder if holder == me => return None,
            _ => backoff.snooze(),
        }
        yield_waiting(&reason!("MPI_THREAD_SERIALIZED"));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Release: pairs with the acquire in `take_turn`.
        HOLDER.store(0, Release);
    }
}
