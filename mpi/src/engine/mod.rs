//! The completion engine: waits for anything that can be polled, at a cost that does not grow with the waiters.
//!
//! | Wait for | With |
//! |---|---|
//! | A raw request | `wait` |
//! | An MPI call that sets a flag, such as `MPI_Iprobe` | [`poll`] |
//! | Any condition | [`wait_until`] |
//! | Any condition, from an async task or with nobody waiting | `submit` |
//!
//! A waiter leaves its condition with its worker's `lane`, and sleeps on a `WaitSync`. One of the lane's waiters tests
//! the conditions for all, in the order that `table` explains. Async tasks are served by a service thread.
#![allow(unsafe_code)]

mod background;
mod bell;
mod blocked;
mod board;
mod habit;
mod lane;
mod nudge;
mod pace;
mod stir;
mod table;

use std::task::Poll;
use std::time::Instant;

use mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Request};
use roving::diagnosis::{self, RequestSpan};
use roving::settings::ProgressDriver;
use roving::{Settings, ThreadLevel};
use roving_sync::Idle;
use roving_sync::wait::block_on;
use roving_sync::wait::host::{can_suspend, yield_waiting};

pub(crate) use background::submit;
pub(crate) use blocked::Wakeful;
pub(crate) use lane::Lane;
use lane::lanes;
pub use pace::Turn;

use crate::reason::Reason;
use crate::{gate, raw, reason};

/// Starts the engine. Call it right after initialising MPI, on that OS thread, with the level that was granted.
pub fn start(level: ThreadLevel, settings: &Settings) {
    roving::rearm_overflow_report();
    announce_rank();
    gate::open(level);
    if settings.progress.value == ProgressDriver::Thread && !background::drive_progress_always() {
        eprintln!(
            "roving: ROVING_PROGRESS=thread is ignored: no thread could be started for it at the level `{level}`"
        );
    }
}

/// Tells dumps and traces the rank, if there are others to tell it from. A session has no world to ask.
fn announce_rank() {
    let (mut has_world, mut rank, mut size) = (0, 0, 0);
    // SAFETY: the first call may be made at any time, and the others only if it says so.
    unsafe {
        if raw::MPI_Initialized(&mut has_world) == 0 && has_world != 0 {
            raw::MPI_Comm_rank(raw::comm_world(), &mut rank);
            raw::MPI_Comm_size(raw::comm_world(), &mut size);
        }
    }
    if size > 1 {
        diagnosis::set_rank(rank.unsigned_abs());
    }
}

/// Refuses new calls, lets those under way finish, and ends the service thread. Call it just before finalising.
pub fn stop() {
    gate::close();
    poll_alone(&reason!("MPI_Finalize"), &mut || gate::is_vacant());
    background::stop();
    // SAFETY: MPI is still initialised, this is its main thread, and no other caller drives progress any longer.
    gate::exclusive(|| lanes().for_each(|lane| unsafe { lane.nudge.release() }));
}

/// Waits until `test` gives a value. Only the caller waits, and `test` is not called again after that.
///
/// `test` should be brief, and should make an MPI call, inside [`gate::exclusive`], since nothing else drives MPI's
/// progress. It may be the first of thousands to become true and still go untested for a few milliseconds, so it
/// should stay true. A panic in it may abort the process.
///
/// # Safety
///
/// `test` may be called by another ULT, or on another OS thread that the level admits, as though it and its result
/// were `Send`. MPI must stay initialised until this returns, as a pass from the gate ensures.
#[inline(always)]
pub unsafe fn wait_until<T>(reason: &Reason, test: impl FnMut() -> Option<T>) -> T {
    let _traced = RequestSpan::begin(reason);
    // SAFETY: the caller vouches for it.
    unsafe { Lane::current().wait(reason, test) }
}

/// Repeats an MPI call until it sets its flag or fails, and returns its code. A send gives its `turn`, if it has one.
///
/// # Safety
///
/// As for [`wait_until`], but the call is made inside [`gate::exclusive`] here.
#[inline(always)]
pub unsafe fn poll(reason: &Reason, turn: Option<Turn<'_>>, mut call: impl FnMut(&mut i32) -> i32) -> i32 {
    // SAFETY: the caller vouches for it.
    unsafe {
        let Some(turn) = turn else {
            return wait_until(
                reason,
                #[inline(always)]
                || test_flag(&mut call),
            );
        };
        let mut test = || test_flag(&mut call);
        let _traced = RequestSpan::begin(reason);
        let code = test().unwrap_or_else(|| Lane::current().wait_for_room(reason, &turn, &mut test));
        drop(turn);
        Lane::current().share_worker(reason);
        code
    }
}

#[inline(always)]
fn test_flag(call: &mut impl FnMut(&mut i32) -> i32) -> Option<i32> {
    let mut flag = 0;
    let code = gate::exclusive(|| call(&mut flag));
    (flag != 0 || code != 0).then_some(code)
}

/// `MPI_Wait`, with no status.
///
/// # Safety
///
/// The request must be active and the caller's alone, who must hold a pass.
#[inline(always)]
pub(crate) unsafe fn wait(reason: &Reason, request: *mut MPI_Request) -> i32 {
    // SAFETY: a request means the same on any thread.
    unsafe { poll(reason, None, |done| raw::MPI_Test(request, done, raw::status_ignore())) }
}

/// Call this just before starting a standard send that is then waited for, and give the result to [`poll`].
///
/// In a crowd, a small send may first have to wait for its turn: `pace` says why.
///
/// # Safety
///
/// MPI must be initialised, and the level must admit this thread. Invalid arguments raise MPI's errors.
#[inline(always)]
pub unsafe fn pace_send(
    reason: &Reason,
    count: i32,
    datatype: MPI_Datatype,
    peer: i32,
    comm: MPI_Comm,
) -> Option<Turn<'static>> {
    /// Well below the size at which an MPI starts to wait for the matching receive.
    const SMALL_BYTES: i64 = 512;

    Lane::current().pace(reason, peer as usize, || {
        let (mut size, mut rank) = (0, peer);
        // SAFETY: the caller's promise.
        gate::exclusive(|| unsafe {
            raw::MPI_Type_size(datatype, &mut size);
            raw::MPI_Comm_rank(comm, &mut rank);
        });
        // MPICH's send to the same rank does wait for the receive.
        rank != peer && (0..=SMALL_BYTES).contains(&(i64::from(size) * i64::from(count)))
    })
}

/// Lets the worker's other ULTs run after a test that failed, since its caller may be spinning on it.
#[inline]
pub fn yield_after_miss(reason: &Reason) {
    yield_waiting(reason);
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
pub(crate) fn poll_alone(reason: &Reason, condition: &mut dyn FnMut() -> bool) {
    let mut idle = Idle::default();
    while !condition() {
        match idle.pause(0, reason) {
            Some(nap_end) if can_suspend() => drop(block_on(reason, Some(nap_end), |_| Poll::<()>::Pending)),
            Some(nap_end) => std::thread::sleep(nap_end.saturating_duration_since(Instant::now())),
            None => {}
        }
    }
}
