//! Calls that have no nonblocking twin, and so block whichever OS thread makes them.
#![allow(unsafe_code)]

use std::io;

use roving::ThreadLevel;
use roving_sync::wait::host::can_suspend;
use roving_ult::raw::{current, has_worker_to_itself};

use crate::reason::Reason;
use crate::{Error, ErrorKind, Result, gate};

/// Makes `call` on a service thread, while the calling ULT yields. It fails, without the call, if there is no thread.
///
/// The call is made in place if the caller cannot yield, if no other ULT would gain by it, or if the level allows
/// no second thread in MPI. Either way it is inside [`gate::exclusive`].
///
/// # Safety
///
/// `call` may run on another OS thread, as though it were `Send`.
#[inline]
pub unsafe fn run(reason: &Reason, call: impl FnOnce() -> i32) -> io::Result<i32> {
    struct Unchecked<F>(F);
    // SAFETY: the caller vouches for it.
    unsafe impl<F> Send for Unchecked<F> {}

    let _traced = roving::diagnosis::RequestSpan::begin(reason);
    if gate::level() < ThreadLevel::Multiple || !can_suspend() || has_worker_to_itself(reason) {
        return Ok(in_place(reason, || gate::exclusive(call)));
    }
    let call = Unchecked(call);
    roving::blocking_for(reason, move || { call }.0())
}

/// Makes a call that holds up the caller's worker, so that a dump can say which.
#[inline]
pub fn in_place(reason: &Reason, call: impl FnOnce() -> i32) -> i32 {
    let Some(ult) = current() else { return call() };
    let mut code = 0;
    ult.wait_during(reason, || code = call());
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
