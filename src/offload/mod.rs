//! Runs calls that would hold up a worker on service threads instead.
#![allow(unsafe_code)]

pub(crate) mod compute;
pub(crate) mod pool;

use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::{fmt, io, mem, thread};

use pool::Job;
use roving_pthread::{SignalMask, lock};
use roving_sync::wait::{self, Reason, WaitClass, WaitKind, host};

use crate::future::idle;
use crate::latch::Latch;

static OFFLOADED: WaitKind = WaitKind::plain("offloaded call", WaitClass::Idle);

/// Runs `call`, which may block its OS thread, without holding up other ULTs.
///
/// A ULT hands it to the offload pool and yields until it returns, so it may borrow. An OS thread just makes the call.
/// The pool has no bound, so offloaded calls may wait for each other. `call` runs with its caller's signal mask.
///
/// ```
/// let mut manifest = String::new();
/// roving::blocking(|| std::fs::read_to_string("Cargo.toml").map(|text| manifest = text))?;
/// assert!(manifest.contains("[package]"));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Panics
///
/// If `call` does, or if [`try_blocking`] would fail.
#[doc(alias = "offload", alias = "block_in_place")]
pub fn blocking<T: Send>(call: impl FnOnce() -> T + Send) -> T {
    try_blocking(call).unwrap_or_else(|error| panic!("{error}"))
}

/// Like [`blocking`], but if no thread is to be had it drops `call` and returns the cause.
pub fn try_blocking<T: Send>(call: impl FnOnce() -> T + Send) -> io::Result<T> {
    let reason = OFFLOADED.with([0; 3]);
    if stays_here(&reason) { Ok(call()) } else { hand_over(pool::submit, &reason, with_callers_signals(call)) }
}

/// Like [`try_blocking`], for Roving's own calls: a dump gives `reason` for the wait, and the pool's signals stay blocked.
#[doc(hidden)]
pub fn blocking_for<T: Send>(reason: &Reason, call: impl FnOnce() -> T + Send) -> io::Result<T> {
    if stays_here(reason) { Ok(call()) } else { hand_over(pool::submit, reason, call) }
}

/// Whether the caller cannot suspend, and so makes its call itself. Panics if that would hold up an executor.
fn stays_here(reason: &Reason) -> bool {
    let stays = !host::can_suspend();
    if stays {
        wait::refuse_inside_poll(reason);
    }
    stays
}

/// The program's code may start a process, which would inherit a service thread's mask and ignore `SIGTERM`.
fn with_callers_signals<T>(call: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
    let mask = SignalMask::current();
    move || mask.during(call)
}

/// Has a pool make the call while the calling ULT waits.
fn hand_over<T: Send>(
    submit: fn(Job) -> io::Result<()>,
    reason: &Reason,
    call: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    assert!(host::can_suspend(), "only a ULT that can suspend lends a call to a pool");
    let mut result = None;
    let body: Box<dyn FnOnce() + Send + '_> = Box::new(|| result = Some(panic::catch_unwind(AssertUnwindSafe(call))));
    // SAFETY: only the lifetime changes, and the body is gone before this function is left: either `submit` fails and
    // drops it, or the latch opens. A ULT that can suspend is not refused its wait, and is never dropped once started.
    let body = unsafe { mem::transmute::<Box<dyn FnOnce() + Send + '_>, Box<dyn FnOnce() + Send>>(body) };
    let done = Arc::new(Latch::default());
    submit(Job { body, done: done.clone() })?;
    done.wait(reason);
    Ok(unpack(result))
}

/// At least how many of the runtime's threads can run none of the program's code unless another thread asks them to.
#[doc(hidden)]
pub fn quiet_threads() -> usize {
    pool::idle_at_least() + usize::from(crate::diagnosis::is_watched()) + roving_ult::inspect::timekeepers()
}

/// Starts `call` on the offload pool at once, and returns a future for its result.
///
/// Dropping the future does not stop the call, and the runtime still waits for it at shutdown. The future gives an
/// error if no thread was to be had, and panics if `call` did.
///
/// ```
/// let answer = roving::blocking_async(|| 6 * 7);
/// assert_eq!(roving::block_on(answer)?, 42);
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias = "spawn_blocking")]
pub fn blocking_async<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Offloaded<T> {
    let (result, done) = (Arc::new(Mutex::new(None)), Arc::new(Latch::default()));
    let (slot, call) = (result.clone(), with_callers_signals(call));
    let body = Box::new(move || {
        let outcome = panic::catch_unwind(AssertUnwindSafe(call));
        *lock(&slot) = Some(outcome);
    });
    let refusal = pool::submit(Job { body, done: done.clone() }).err();
    Offloaded { result, done, refusal }
}

/// The future that [`blocking_async`] returns.
pub struct Offloaded<T> {
    result: Arc<Mutex<Option<thread::Result<T>>>>,
    done: Arc<Latch>,
    refusal: Option<io::Error>,
}

impl<T> Future for Offloaded<T> {
    type Output = io::Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        if let Some(error) = self.refusal.take() {
            self.done.open();
            return Poll::Ready(Err(error));
        }
        if self.done.poll(context.waker()).is_pending() {
            idle::note(OFFLOADED.with([0; 3]));
            return Poll::Pending;
        }
        let result = lock(&self.result).take();
        Poll::Ready(Ok(unpack(result)))
    }
}

impl<T> fmt::Debug for Offloaded<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Offloaded").field("done", &self.done.is_open()).finish_non_exhaustive()
    }
}

fn unpack<T>(result: Option<thread::Result<T>>) -> T {
    result.expect("the offloaded call's result was already taken").unwrap_or_else(|panic| panic::resume_unwind(panic))
}
