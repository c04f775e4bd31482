//! Calls that have no nonblocking twin, and so block whichever OS thread makes them.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use roving::ThreadLevel;
use roving::diagnosis::{Noted, RequestSpan, note_progress};
use roving_sync::wait::host::can_suspend;
use roving_ult::ext::{has_worker_to_itself, with_current};

use crate::reason::Reason;
use crate::{Error, ErrorKind, Result, engine, gate};

/// How many threads MPI started while it was initialised, if that is known.
static THREADS_OF_MPI: AtomicUsize = AtomicUsize::new(0);

/// How many threads the process has besides the caller, less those of ours that cannot make work for it.
fn other_threads() -> Option<usize> {
    // Its link count is two more than the number of threads.
    static TASKS: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/task").ok());

    let quiet = || roving::quiet_threads() + usize::from(engine::is_quiet());
    // Both before and after, since one may start or end meanwhile.
    let (before, links) = (quiet(), TASKS.as_ref()?.metadata().ok()?.nlink());
    (links as usize).checked_sub(3 + before.min(quiet()))
}

/// Runs `init`, which initialises MPI, and notes how many threads it starts.
pub fn counting_threads<R>(init: impl FnOnce() -> R) -> R {
    let (before, result) = (other_threads(), init());
    // Another thread could have started some too.
    if before == Some(0) {
        THREADS_OF_MPI.store(other_threads().unwrap_or(0), Relaxed);
    }
    result
}

/// How many threads besides the caller can run the program's code, or more.
pub fn other_threads_of_program() -> usize {
    other_threads().and_then(|others| others.checked_sub(THREADS_OF_MPI.load(Relaxed))).unwrap_or(usize::MAX)
}

/// Whether the calling ULT can hold its worker without holding up any work, now or later.
fn is_alone(reason: &Reason) -> bool {
    // Any other thread of the program could send work here, on which the call may depend.
    has_worker_to_itself(reason) && other_threads_of_program() == 0 && has_worker_to_itself(reason)
}

/// A call that may be made on another thread, as though it were `Send`.
pub(crate) struct Unchecked<F>(pub F);

// SAFETY: whoever makes one vouches for that.
unsafe impl<F> Send for Unchecked<F> {}

/// Makes `call` on a service thread, while the calling ULT yields. It fails, without the call, if there is no thread.
///
/// The call is made in place if the caller cannot yield, if no other ULT has or can get work to do, or if the level allows
/// no second thread in MPI. Either way it is inside [`gate::exclusive`].
///
/// # Safety
///
/// The caller must be allowed to call MPI. `call` may run on another OS thread, as though it were `Send`.
#[inline]
pub unsafe fn run(reason: &Reason, call: impl FnOnce() -> i32) -> io::Result<i32> {
    let _traced = RequestSpan::begin(reason);
    if gate::level() < ThreadLevel::Multiple || !can_suspend() || is_alone(reason) {
        // SAFETY: the caller may call MPI.
        return Ok(unsafe { in_place(reason, || gate::exclusive(call)) });
    }
    let call = Unchecked(call);
    roving::blocking_for(reason, move || { call }.0())
}

/// Like [`run`], but with no thread to be had it makes `call` in place, since peers may be waiting for it.
///
/// # Safety
///
/// As for [`run`].
pub(crate) unsafe fn run_anyhow(reason: &Reason, call: impl FnOnce() -> i32) -> i32 {
    let mut call = Some(call);
    let mut make = || call.take().map_or(0, |call| call());
    // SAFETY: the caller's promise.
    unsafe { run(reason, &mut make).unwrap_or_else(|_| in_place(reason, || gate::exclusive(make))) }
}

/// Makes a call that holds up the caller's worker, so that a dump can say which.
///
/// # Safety
///
/// The caller must be allowed to call MPI.
#[inline]
pub unsafe fn in_place(reason: &Reason, call: impl FnOnce() -> i32) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { engine::before_holding(reason) };
    let (mut call, mut code) = (Some(call), 0);
    let mut make = || code = call.take().map_or(0, |call| call());
    if with_current(|ult| ult.wait_during(reason, &mut make)).is_none() {
        let _noted = Noted::thread(reason);
        make();
        note_progress();
    }
    code
}

/// Makes `call` on a service thread, for an async caller. Dropping the future drops its result.
pub(crate) async fn run_async<T: Send + 'static>(
    reason: Reason,
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if gate::level() < ThreadLevel::Multiple {
        let cause = format!(
            "awaiting it needs the thread level `multiple`, but MPI granted `{}`; use its blocking form",
            gate::level()
        );
        return Err(Error::new(ErrorKind::ThreadLevel, reason, cause));
    }
    roving::blocking_async(call).await.map_err(|error| no_thread(&reason, error))?
}

/// The error for a call that [`run`] could not make.
pub(crate) fn no_thread(reason: &Reason, cause: io::Error) -> Error {
    Error::new(ErrorKind::NoThread, reason, cause)
}
