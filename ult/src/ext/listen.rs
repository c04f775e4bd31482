//! How a scheduler sleeps until one of its queues has a ULT.

use std::task::Poll;
use std::time::Instant;

use roving_sync::wait::{Caller, Reason, block_on};

use super::Queue;

/// Sleeps on `queues` until `attempt` gives a result or the deadline passes. Each comes with a test of whether there is
/// anything to take from it. While `until_drained` holds, the return of a queue's last blocked ULT ends the sleep too.
pub fn wait_for_queues<'q, T, F: FnOnce() -> bool>(
    queues: impl Iterator<Item = (&'q Queue, F)> + Clone,
    until_drained: impl Fn() -> bool,
    (reason, deadline): (&Reason, Option<Instant>),
    mut attempt: impl FnMut() -> Option<T>,
) -> Option<T> {
    let mut listener = None;
    let poll = |caller: Caller<'_>| {
        let found = attempt().or_else(|| {
            listener = Some(caller.waker.data());
            queues.clone().for_each(|(queue, _)| queue.listen(caller.waker, until_drained()));
            attempt()
        });
        found.map_or(Poll::Pending, Poll::Ready)
    };
    // A scheduler that wakes has made no progress of its own.
    let result = super::as_waiting(reason, || block_on(reason, deadline, poll));
    if let Some(listener) = listener {
        queues.for_each(|(queue, has_more)| queue.stop_listening(listener, has_more));
    }
    result
}
