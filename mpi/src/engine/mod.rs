//! The completion engine: waits for MPI at a cost that does not grow with the waiters.
//!
//! | Wait for | With | Which is found by |
//! |---|---|---|
//! | A message | [`receive`], or a [`Receiver`](matching::Receiver) | Its envelope, in [`matching`] |
//! | A request | [`wait_for_request`], [`send`] | `MPI_Testsome`, in a `line` |
//! | Anything else | [`wait_until`], [`poll`] | Calling its condition, in the same line |
//! | The same, from an async task or with nobody waiting | `submit` | The `service` thread |
//!
//! A waiter sleeps on a `WaitSync`, and one of the waiters in its worker's `lane` polls for all.
#![allow(unsafe_code)]

mod bell;
mod lane;
mod line;
mod lock;
pub mod matching;
mod nudge;
mod service;
mod streak;
mod throttle;
mod transfer;
mod trial;
mod wait;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use roving::settings::ProgressDriver;
use roving::{Settings, ThreadLevel};
use roving_sync::PollBackoff;
use roving_sync::wait::block_on;
use roving_sync::wait::host::{can_suspend, yield_waiting};

pub(crate) use lane::Lane;
use lane::lanes;
pub use line::Completion;
pub(crate) use lock::Lock;
pub use service::without_service_thread;
pub(crate) use service::{Submitted, await_sync, is_quiet, submit};
pub use transfer::{Incoming, Outgoing, receive, send};
pub use trial::Trial;
pub use wait::{Ended, poll, wait_for_request, wait_until};
pub(crate) use wait::{wait, wait_until_by};

use crate::reason::Reason;
use crate::{gate, reason, watch};

static NAP: OnceLock<Option<Duration>> = OnceLock::new();
static ARE_RECEIVES_ENDED: AtomicBool = AtomicBool::new(false);

/// The longest that a waiter may sleep between polls. Nothing tells it that a peer needs it, so by default it may not.
#[inline]
fn nap() -> Option<Duration> {
    NAP.get().copied().flatten()
}

/// Takes the settings that concern waiting. The first call counts.
pub fn configure(settings: &Settings) {
    NAP.get_or_init(|| settings.nap.value);
    if settings.post_receives.value {
        matching::post_always();
    }
}

/// Starts the engine, and diagnosis. It fails, with the engine running, if that cannot be had as the settings ask.
///
/// # Safety
///
/// The world must have just been initialised, on this thread, at this level.
pub unsafe fn start(level: ThreadLevel, settings: &Settings) -> Result<(), roving::Error> {
    roving::rearm_overflow_report();
    configure(settings);
    gate::note_main_thread();
    gate::open(level);
    if settings.progress.value == ProgressDriver::Thread && !service::drive_progress_always() {
        eprintln!(
            "roving: ROVING_PROGRESS=thread is ignored: no thread could be started for it at the level `{level}`"
        );
    }
    // SAFETY: the caller's promise.
    unsafe { watch::start(settings) }
}

/// Makes every receive and probe that has no message give up. Their pollers see to that, since there always are some.
pub(crate) fn end_receives() {
    ARE_RECEIVES_ENDED.store(true, Relaxed);
}

#[inline]
pub(crate) fn are_receives_ended() -> bool {
    ARE_RECEIVES_ENDED.load(Relaxed)
}

/// Refuses new calls, lets those under way finish, and ends the service thread. Call it just before finalising.
pub fn stop() {
    gate::close();
    poll_alone(&reason!("MPI_Finalize"), PollBackoff::NAP, &mut || gate::is_vacant());
    service::stop();
    // SAFETY: MPI is still initialised, this is its main thread, and no other caller drives progress any longer.
    gate::exclusive(|| lanes().for_each(|lane| unsafe { lane.nudge.release() }));
}

/// Advances what is in no waiter's line: the receivers, and operations that were dropped. Returns how many ended.
///
/// # Safety
///
/// As for [`yield_after_miss`].
#[inline]
pub(crate) unsafe fn deliver() -> usize {
    // SAFETY: the caller's promise.
    service::stand_in() + unsafe { matching::poll() }
}

/// Lets the worker's other ULTs run after a test that failed, since its caller may be spinning on it.
///
/// # Safety
///
/// MPI must be initialised, and the level must admit this thread.
#[inline]
pub unsafe fn yield_after_miss(reason: &Reason) {
    service::stand_in();
    // SAFETY: the caller's promise.
    unsafe { matching::poll_one_stripe() };
    yield_waiting(reason);
}

/// Now and then lets the worker's other ULTs run, since a caller may be spinning on a probe that always succeeds. It
/// comes first, or one of them could take the message that the probe has shown.
///
/// # Safety
///
/// As for [`yield_after_miss`].
#[inline]
pub unsafe fn before_probe(reason: &Reason) {
    // SAFETY: the caller's promise.
    unsafe { Lane::current().share_worker(reason) };
}

/// Call this before a call that holds its thread inside MPI, so that the other calls advance meanwhile. It may yield.
///
/// # Safety
///
/// As for [`yield_after_miss`].
#[inline]
pub unsafe fn before_holding(reason: &Reason) {
    if Lane::current().throttle.let_all_start() {
        yield_waiting(reason);
    }
    if matching::has_receivers() && !service::watch_receivers() {
        // SAFETY: the caller's promise.
        unsafe { matching::post_all() };
    }
}

/// Drives MPI's progress once, for a condition that makes no MPI call of its own.
///
/// # Safety
///
/// MPI must be initialised, and the level must admit this thread.
pub unsafe fn drive_progress() {
    // SAFETY: the caller's promise.
    unsafe { Lane::current().nudge.drive() };
}

/// Waits without a lane, and so with nobody's help.
pub(crate) fn poll_alone(reason: &Reason, longest_nap: Option<Duration>, condition: &mut dyn FnMut() -> bool) {
    let mut idle = PollBackoff::new(longest_nap);
    while !condition() {
        match idle.pause(0, reason) {
            Some(nap_end) if can_suspend() => drop(block_on(reason, Some(nap_end), |_| Poll::<()>::Pending)),
            Some(nap_end) => roving_pthread::sleep_until(nap_end),
            None => {}
        }
    }
}

/// Stops a panic from freeing a stack that the engine, and MPI, still point into.
#[inline(always)]
fn abort_on_unwind<R>(body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        eprintln!("roving: a panic interrupted an MPI wait whose buffer MPI still holds; aborting");
        std::process::abort()
    })
}
