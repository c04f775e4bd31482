//! Refuses to block inside an async poll, which would hold up, and could deadlock with, the executor's other futures.

use std::time::{Duration, Instant};

use roving_pthread::{OnDrop, fork, shim};

use super::host::Host;
use super::{Reason, WaitClass};

/// Async code commonly takes a mutex for a moment, so that wait is refused only once it has lasted this long.
const MUTEX_GRACE: Duration = Duration::from_secs(2);

shim::thread_local! {
    static POLLS: std::cell::Cell<u32> = std::cell::Cell::new(0);
}

/// Runs `poll`, which polls a future. Meanwhile the ULT keeps its thread, and a wait that would block panics.
#[inline]
pub fn polling<R>(poll: impl FnOnce() -> R) -> R {
    count_polls(1);
    let _leave = OnDrop(|| count_polls(-1));
    poll()
}

// Not inlined, so that a migrating ULT cannot keep the address of another thread's count.
#[inline(never)]
fn count_polls(change: i32) {
    POLLS.with(|polls| polls.set(polls.get().wrapping_add_signed(change)));
    Host::with(|host| host.map(|host| host.suspension_bans.update(|bans| bans.saturating_add_signed(change))));
}

/// Whether the caller is inside [`polling`] or, with the `tokio` feature, inside a poll by tokio.
#[inline(never)]
pub fn is_inside_poll() -> bool {
    POLLS.try_with(|polls| polls.get() > 0).unwrap_or(false) || is_inside_tokio_poll()
}

/// Whether tokio is polling a task, or the future of a `block_on`, on this thread.
///
/// Its handle is also set where blocking is allowed, as in `spawn_blocking`. What marks a poll is a budget that runs out.
#[cfg(feature = "tokio")]
pub fn is_inside_tokio_poll() -> bool {
    use std::task::{Context, Poll, Waker};

    use tokio::task::coop::{has_budget_remaining, poll_proceed};

    let spend = || poll_proceed(&mut Context::from_waker(Waker::noop()));
    tokio::runtime::Handle::try_current().is_ok() && {
        let _restores_the_budget = has_budget_remaining().then(spend);
        // A budget is one byte.
        (0..=u8::MAX).any(|_| !has_budget_remaining() || spend().map(|spent| spent.made_progress()) == Poll::Pending)
    }
}

#[cfg(not(feature = "tokio"))]
fn is_inside_tokio_poll() -> bool {
    false
}

/// Panics with the cure if the caller, who is about to block its OS thread, is inside a poll.
///
/// A caller that is already unwinding may block, so a wait that must not be left early can finish in a destructor.
pub fn refuse_inside_poll(reason: &Reason) {
    assert!(
        !is_inside_poll() || std::thread::panicking(),
        "blocking inside an async poll could deadlock, so this wait ({reason}) is refused: `.await` its async form, or \
         move the blocking code to a ULT (`roving::spawn`) or the offload pool (`roving::blocking_async`) and await that"
    );
}

/// The time until which an OS thread may sleep, in a wait that ends at `deadline`. Panics if it may not sleep at all.
#[inline(never)]
pub(super) fn limit_sleep(reason: &Reason, deadline: Option<Instant>, grace: &mut Option<Instant>) -> Option<Instant> {
    if fork::is_stranded() {
        refuse_in_forked_child(reason, deadline);
    }
    if reason.kind.class == WaitClass::Mutex && is_inside_poll() {
        // The grace would end in some execution of every model, and loom reports a wait that never ends.
        if shim::USER_MODEL {
            return deadline;
        }
        let end = *grace.get_or_insert_with(|| shim::now() + MUTEX_GRACE);
        if shim::now() < end {
            return Some(deadline.map_or(end, |deadline| deadline.min(end)));
        }
    }
    refuse_inside_poll(reason);
    deadline
}

/// No other ULT runs in such a child, so a join would never end, and nor would a ULT's wait for one of them.
#[cold]
fn refuse_in_forked_child(reason: &Reason, deadline: Option<Instant>) {
    let is_hopeless = match reason.kind.class {
        WaitClass::Join | WaitClass::JoinAll => true,
        WaitClass::Idle => false,
        _ => deadline.is_none() && !Host::installed().is_null() && !std::thread::panicking(),
    };
    assert!(!is_hopeless, "cannot wait for {reason}: {}", fork::REFUSAL);
}
