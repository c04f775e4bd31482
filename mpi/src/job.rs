//! Runs a rank from start to end, and ends the whole job when the rank fails.
#![allow(unsafe_code)]

use std::any::Any;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

use roving::diagnosis::Job;
use roving::testing::message_of;
use roving::{Runtime, RuntimeBuilder};
use roving_ult::inspect::panics::{self, caller, who};

use crate::error::FINALISED;
use crate::{Mpi, engine, gate, raw};

/// The statuses that Rust gives a `main` which returns an error, and one which panics.
const FAILED: i32 = 1;
const PANICKED: i32 = 101;

/// Starts the runtime and MPI, calls `body`, finalises, and returns what `body` gave.
///
/// The other ranks would wait for ever for one that has failed. So this prints the rank, the ULT and the cause, and
/// [aborts](abort) the job, if `body` returns an error or panics, if either start fails, or as soon as a ULT or a
/// service thread whose handle has been dropped panics.
///
/// Once `body` has returned, a ULT that still waits in a receive or a probe gets [`Lifecycle`](crate::ErrorKind::Lifecycle), as does every
/// new call. `run` then waits for all ULTs to end.
///
/// ```standalone_crate
/// let ranks = roving_mpi::run(|mpi| -> roving_mpi::Result<i32> {
///     let mut count = 1;
///     mpi.world().all_reduce_in_place(&mut count, roving_mpi::SystemOperation::sum())?;
///     Ok(count)
/// });
/// assert!(ranks >= 1);
/// ```
pub fn run<T, E: Display>(body: impl FnOnce(&Mpi) -> Result<T, E>) -> T {
    run_with(Runtime::builder(), body)
}

/// Like [`run`], with some settings fixed by the program.
pub fn run_with<T, E: Display>(settings: RuntimeBuilder, body: impl FnOnce(&Mpi) -> Result<T, E>) -> T {
    let _runtime = settings.start().unwrap_or_else(|error| abort(FAILED, format_args!("cannot start: {error}")));
    let mpi = Mpi::init().unwrap_or_else(|error| abort(FAILED, format_args!("cannot start: {error}")));
    roving_ult::ext::on_unjoinable_panic(|kind, name, panic| {
        // A ULT that unwraps the error with which it was told to end has not made the job fail.
        if !(engine::are_receives_ended() && message_of(panic).contains(FINALISED)) {
            abort_for(&who(kind, name), panic);
        }
    });
    match panic::catch_unwind(AssertUnwindSafe(|| body(&mpi))) {
        Ok(Ok(value)) => {
            engine::end_receives();
            value
        }
        Ok(Err(error)) => abort(FAILED, format_args!("{error:#}")),
        Err(panic) => abort_for(&caller(), &*panic),
    }
}

/// Prints the rank, the calling ULT and `cause`, and ends every rank of the job. Any thread may call it, at any time.
///
/// The launcher exits with `status`, or with 1 if a shell would read `status` as success. No destructor runs.
pub fn abort(status: i32, cause: impl Display) -> ! {
    end_job(status, &format!("{}: {cause}", caller()))
}

/// Ends the job if the caller is unwinding.
pub(crate) fn abort_if_unwinding() {
    // The scheduler misses a ULT that began to unwind while a neighbour already was.
    let is_second = std::thread::panicking() && roving::is_primary() && panics::has_primary_panicked();
    if is_second || roving_ult::ext::is_unwinding() {
        let panics = Vec::from_iter(panics::latest().into_iter().map(|panic| panic.text)).join("\n");
        abort(PANICKED, format_args!("a panic has dropped `Mpi`. The latest panics were:\n{panics}"));
    }
}

fn abort_for(who: &str, panic: &(dyn Any + Send)) -> ! {
    let message = message_of(panic);
    let with_place = panics::latest().into_iter().map(|panic| panic.text).rfind(|text| text.ends_with(message));
    let cause = with_place.unwrap_or_else(|| format!("panicked: {message}"));
    end_job(PANICKED, &format!("{who} {cause}"))
}

fn end_job(status: i32, cause: &str) -> ! {
    let status = if status % 256 == 0 { FAILED } else { status };
    let _ban = roving::no_suspend();
    Job::report_failure(cause, status);
    // SAFETY: MPI is initialised and admits this thread, and `_exit` may be called at any time.
    unsafe {
        gate::if_free_now(|| raw::MPI_Abort(raw::comm_world(), status));
        // A launcher also ends the job when a rank fails without finalising.
        libc::_exit(status)
    }
}
