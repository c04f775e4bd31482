//! Runs a rank from start to end, and ends the whole job when the rank fails.
#![allow(unsafe_code)]

use std::any::Any;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use roving::testing::message_of;
use roving::{Runtime, RuntimeBuilder, diagnosis};
use roving_ult::inspect::panics;

use crate::error::FINALISED;
use crate::{Mpi, engine, gate, raw};

/// The statuses that Rust gives a `main` which returns an error, and one which panics.
const FAILED: i32 = 1;
const PANICKED: i32 = 101;
/// How long the launcher is given to read a rank's last words.
const LAST_WORDS: Duration = Duration::from_secs(1);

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
        let panics = panics::latest().join("\n");
        abort(PANICKED, format_args!("a panic has dropped `Mpi`. The latest panics were:\n{panics}"));
    }
}

fn abort_for(who: &str, panic: &(dyn Any + Send)) -> ! {
    let message = message_of(panic);
    let with_place = panics::latest().into_iter().rfind(|text| text.ends_with(message));
    let cause = with_place.unwrap_or_else(|| format!("panicked: {message}"));
    end_job(PANICKED, &format!("{who} {cause}"))
}

fn caller() -> String {
    who(if roving::is_ult() { "ULT" } else { "thread" }, roving::current_name())
}

fn who(kind: &str, name: Option<String>) -> String {
    name.map_or_else(|| format!("an unnamed {kind}"), |name| format!("{kind} {name:?}"))
}

fn end_job(status: i32, cause: &str) -> ! {
    let status = if status % 256 == 0 { FAILED } else { status };
    let _ban = roving::no_suspend();
    diagnosis::print(&format!("{cause}\nending the job with status {status}"));
    wait_until_read();
    // SAFETY: MPI is initialised and admits this thread, and `_exit` may be called at any time.
    unsafe {
        gate::if_free_now(|| raw::MPI_Abort(raw::comm_world(), status));
        // A launcher also ends the job when a rank fails without finalising.
        libc::_exit(status)
    }
}

/// A launcher that hears of an abort stops reading the ranks' pipes.
fn wait_until_read() {
    let has_unread = |descriptor| {
        let mut unread = 0_i32;
        // SAFETY: `stat` holds only integers, and each call writes only the local that it is given.
        unsafe {
            let mut file: libc::stat = std::mem::zeroed();
            let is_pipe = libc::fstat(descriptor, &mut file) == 0 && file.st_mode & libc::S_IFMT == libc::S_IFIFO;
            is_pipe && libc::ioctl(descriptor, libc::FIONREAD, &mut unread) == 0 && unread > 0
        }
    };
    let end = Instant::now() + LAST_WORDS;
    while [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().any(has_unread) && Instant::now() < end {
        std::thread::sleep(Duration::from_millis(1));
    }
}
