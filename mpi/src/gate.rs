//! Who may call MPI, and when: the thread level, and the span between initialising and finalising.
//!
//! A safe call holds a [`Pass`] from start to end, and makes each raw call inside [`exclusive`].

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use roving::ThreadLevel;
use roving_pthread::Backoff;
use roving_sync::wait::host::yield_waiting;
use roving_sync::{Mutex, MutexGuard};

use crate::engine::{Lane, lanes};
use crate::reason::Reason;
use crate::{Error, ErrorKind, Result, raw, reason};

static OPEN: AtomicBool = AtomicBool::new(false);
/// An index into [`ThreadLevel::ALL`].
static LEVEL: AtomicU8 = AtomicU8::new(0);
/// Held round each call at `MPI_THREAD_SERIALIZED`.
static SERIAL: Mutex<()> = Mutex::new(());

thread_local! {
    static INITIALISED_HERE: Cell<bool> = const { Cell::new(false) };
}

/// Lets calls in, at the level that MPI granted. Call it on the OS thread that initialised MPI.
#[inline(never)]
pub fn open(level: ThreadLevel) {
    INITIALISED_HERE.set(true);
    LEVEL.store(level as u8, Relaxed);
    // Release: pairs with the load in `hold`.
    OPEN.store(true, Release);
}

/// Refuses new calls. Those under way go on until [`is_vacant`].
pub(crate) fn close() {
    // SeqCst: with the load in `is_vacant`, against the increment and the load in `hold`, so that one sees the other.
    OPEN.store(false, SeqCst);
}

/// Whether no [`Pass`] is held.
pub(crate) fn is_vacant() -> bool {
    lanes().all(|lane| lane.passes.load(SeqCst) == 0)
}

/// Whether new calls are let in.
#[inline]
pub fn is_open() -> bool {
    // Acquire: pairs with the release in `open`.
    OPEN.load(Acquire)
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

/// Keeps MPI from being finalised.
#[derive(Debug)]
pub struct Pass(&'static AtomicUsize);

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        // Release: pairs with the load in `is_vacant`.
        self.0.fetch_sub(1, Release);
    }
}

/// A pass for any thread, whatever the level, unless MPI has been finalised.
#[inline]
pub(crate) fn hold() -> Option<Pass> {
    let passes = &Lane::current().passes;
    // SeqCst, twice: see `close`.
    passes.fetch_add(1, SeqCst);
    Some(Pass(passes)).filter(|_| OPEN.load(SeqCst))
}

/// Lets `call` begin, or says why it may not.
#[inline]
pub fn enter(call: &Reason) -> Result<Pass> {
    hold().filter(|_| admits_caller()).ok_or_else(|| refusal(call))
}

/// Why this thread may not make `call`.
#[cold]
fn refusal(call: &Reason) -> Error {
    if !is_open() {
        return Error::new(ErrorKind::Lifecycle, call, "MPI has been finalised");
    }
    let cause = format!(
        "MPI granted the thread level `{}`, so only the OS thread that initialised it may call it; \
         make the call from that thread's ULTs (ROVING_WORKERS=1, or `spawn_local`), or raise ROVING_THREAD_LEVEL",
        level()
    );
    Error::new(ErrorKind::ThreadLevel, call, cause)
}

/// Runs raw calls that do not block, apart from all others if the level demands it. It does not nest.
#[inline(always)]
pub fn exclusive<R>(calls: impl FnOnce() -> R) -> R {
    let _serial = (level() == ThreadLevel::Serialized).then(take_turn);
    calls()
}

/// Turns are brief, and an async poll may not sleep, so this never does.
fn take_turn() -> MutexGuard<'static, ()> {
    let mut backoff = Backoff::default();
    loop {
        if let Some(turn) = SERIAL.try_lock() {
            return turn;
        }
        backoff.snooze();
        yield_waiting(&reason!("MPI_THREAD_SERIALIZED"));
    }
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
