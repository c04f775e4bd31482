//! Who may call MPI, and when: the thread level, and the span between initialising and finalising.
//!
//! A safe call holds a pass from start to end, and makes each raw call inside [`exclusive`].

pub mod callbacks;
mod passes;
mod roundings;
mod serial;

use std::cell::Cell;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use passes::Passes;
use roving::ThreadLevel;
use roving_pthread::CachePadded;
use roving_pthread::shim::atomic::{AtomicBool, AtomicUsize};
use roving_sync::wait::host::{caller_id, can_suspend, worker_number};
use roving_sync::wait::is_inside_poll;

use crate::error::FINALISED;
use crate::reason::Reason;
use crate::{Error, ErrorKind, Result, raw};

/// Keeps MPI from being finalised.
pub(crate) type Pass = passes::Pass<'static>;

static PASSES: Passes<512> =
    Passes { is_open: AtomicBool::new(false), counts: [const { CachePadded::new(AtomicUsize::new(0)) }; _] };
/// An index into [`ThreadLevel::ALL`].
static LEVEL: AtomicU8 = AtomicU8::new(0);

thread_local! {
    static INITIALISED_HERE: Cell<bool> = const { Cell::new(false) };
}

/// Call this on the OS thread that initialised MPI.
#[inline(never)]
pub fn note_main_thread() {
    INITIALISED_HERE.set(true);
}

/// Lets calls in, at the level that MPI granted.
pub fn open(level: ThreadLevel) {
    LEVEL.store(level as u8, Relaxed);
    PASSES.open();
}

/// Refuses new calls. Those under way go on until [`is_vacant`].
pub(crate) fn close() {
    PASSES.close();
}

/// Whether no [`Pass`] is held.
pub(crate) fn is_vacant() -> bool {
    PASSES.is_vacant()
}

/// Whether new calls are let in.
#[inline]
pub fn is_open() -> bool {
    PASSES.is_open()
}

/// The level that MPI granted.
#[inline]
pub fn level() -> ThreadLevel {
    ThreadLevel::ALL[usize::from(LEVEL.load(Relaxed) & 3)]
}

/// Whether the caller runs on the OS thread that initialised MPI.
// Not inlined, so that a migrating ULT cannot keep the address of another thread's flag.
#[inline(never)]
pub fn is_thread_main() -> bool {
    INITIALISED_HERE.get()
}

/// Whether the level lets this OS thread call MPI.
#[inline]
pub fn admits_caller() -> bool {
    level() >= ThreadLevel::Serialized || is_thread_main()
}

/// A pass for any thread, whatever the level, unless MPI has been finalised.
#[inline(always)]
pub(crate) fn hold() -> Option<Pass> {
    PASSES.hold(place_of_caller())
}

/// A number that tells the caller's OS thread from others. Workers count up from zero and the rest down, so that few
/// share a remainder.
#[inline(always)]
pub(crate) fn place_of_caller() -> usize {
    worker_number().unwrap_or_else(|| !(caller_id() / 2))
}

/// Lets `call` begin, or says why it may not.
#[inline(always)]
pub(crate) fn enter(call: &Reason) -> Result<Pass> {
    let is_admitted = || match level() {
        ThreadLevel::Multiple => true,
        ThreadLevel::Serialized => !serial::is_held_by_caller(),
        _ => is_thread_main(),
    };
    hold().filter(|_| is_admitted()).ok_or_else(|| refusal(call))
}

/// Like [`enter`], for a call that may have to wait.
#[inline]
pub(crate) fn enter_to_wait(call: &Reason) -> Result<Pass> {
    check_may_wait(call).and_then(|()| enter(call))
}

/// Refuses to wait inside an async poll. It must come before the call starts, since MPI then holds the buffers.
#[inline]
pub(crate) fn check_may_wait(call: &Reason) -> Result<()> {
    if can_suspend() || !is_inside_poll() || std::thread::panicking() {
        return Ok(());
    }
    let cause = "blocking inside an async poll could deadlock, so this call is refused: `.await` its request or its \
                 async form, or move the blocking code to a ULT (`roving::spawn`) and await that";
    Err(Error::new(ErrorKind::InsidePoll, call, cause))
}

/// Why this thread may not make `call`.
#[cold]
fn refusal(call: &Reason) -> Error {
    if !is_open() {
        return Error::new(ErrorKind::Lifecycle, call, FINALISED);
    }
    let rule = match level() {
        ThreadLevel::Serialized => "one call cannot be made inside another; make it outside `with_rsmpi`",
        _ => {
            "only the OS thread that initialised it may call it; \
             make the call from that thread's ULTs (ROVING_WORKERS=1, or `spawn_local`)"
        }
    };
    let cause = format!("MPI granted the thread level `{}`, so {rule}, or raise ROVING_THREAD_LEVEL", level());
    Error::new(ErrorKind::ThreadLevel, call, cause)
}

/// Runs raw calls that do not block, apart from all others if the level demands it. It may wait first, and it nests.
#[inline(always)]
pub fn exclusive<R>(calls: impl FnOnce() -> R) -> R {
    let _turn = (level() == ThreadLevel::Serialized).then(serial::take_turn);
    if cfg!(feature = "pmpi") { callbacks::enclosed(calls) } else { calls() }
}

/// Makes a last call, unless MPI is not initialised, or the level would refuse this thread or make it wait.
pub(crate) fn if_free_now<R>(call: impl FnOnce() -> R) -> Option<R> {
    let _pass = hold().filter(|_| admits_caller())?;
    let _turn = if level() == ThreadLevel::Serialized { Some(serial::try_turn()?) } else { None };
    Some(call())
}

/// This MPI's constant for `level`.
pub fn level_to_raw(level: ThreadLevel) -> i32 {
    match level {
        ThreadLevel::Single => raw::thread_single(),
        ThreadLevel::Funneled => raw::thread_funneled(),
        ThreadLevel::Serialized => raw::thread_serialized(),
        ThreadLevel::Multiple => raw::thread_multiple(),
    }
}

/// The highest level that one of this MPI's constants includes.
pub fn level_from_raw(constant: i32) -> ThreadLevel {
    ThreadLevel::ALL.into_iter().rfind(|&level| level_to_raw(level) <= constant).unwrap_or(ThreadLevel::Single)
}
