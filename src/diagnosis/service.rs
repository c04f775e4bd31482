//! Starts and stops what the settings ask for. One service thread is both the watchdog and the signal's listener.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use roving_pthread::{Parker, fork, lock, spawn_service};
use roving_ult::inspect;

use super::census::Census;
use super::output::{print, rank};
use super::report;
use super::signal::Handler;
use super::trace::{self, Trace};
use super::watchdog::Watchdog;
use crate::{Error, ErrorKind, Settings};

const SHORTEST_TICK: Duration = Duration::from_millis(1);
/// It also bounds the error in how long a dump says that a ULT has waited.
const LONGEST_TICK: Duration = Duration::from_millis(100);

// The parker's release and acquire carry both flags to the thread.
static BELL: Parker = Parker::new();
static DUMP_WANTED: AtomicBool = AtomicBool::new(false);
static STOPPING: AtomicBool = AtomicBool::new(false);
static HAS_THREAD: AtomicBool = AtomicBool::new(false);
/// The thread, and its stall timeout.
static THREAD: Mutex<Option<(JoinHandle<()>, Option<Duration>)>> = Mutex::new(None);

/// Whether the thread exists. It may say no a little early.
pub(crate) fn has_thread() -> bool {
    HAS_THREAD.load(Relaxed)
}

/// A runtime's diagnosis. Dropping it ends the thread, restores the signal and writes the trace.
pub(crate) struct Diagnosis {
    _handler: Option<Handler>,
    _trace: Option<Trace>,
}

impl Diagnosis {
    pub fn start(settings: &Settings) -> Result<Self, Error> {
        // The environment is read now, and not when the program may be changing it.
        rank();
        let trace = settings.trace.value.as_deref().map(Trace::start).transpose()?;
        let (signal, timeout) = (settings.dump_signal.value, settings.stall_timeout.value);
        if signal.is_some() || timeout.is_some() {
            start_thread(timeout).map_err(|error| Error::new(ErrorKind::Resources, error.to_string()))?;
        }
        Ok(Self { _handler: signal.map(|signal| Handler::install(signal.number(), ring)), _trace: trace })
    }
}

fn start_thread(timeout: Option<Duration>) -> io::Result<()> {
    STOPPING.store(false, Relaxed);
    *lock(&THREAD) = Some((spawn_service("roving-watchdog", move || serve(timeout))?, timeout));
    HAS_THREAD.store(true, Relaxed);
    Ok(())
}

/// Gives a forked child a thread and a trace of its own, if its parent has them.
pub(crate) fn go_on_after_fork() {
    trace::rename_for_child();
    let Some((parents, timeout)) = lock(&THREAD).take() else { return };
    std::mem::forget(parents);
    HAS_THREAD.store(false, Relaxed);
    // It was probably left asleep.
    BELL.unpark();
    if let Err(error) = start_thread(timeout) {
        print(&format!("a forked child has no watchdog: {error}"));
    }
}

impl Drop for Diagnosis {
    fn drop(&mut self) {
        let thread = lock(&THREAD).take();
        if let Some((thread, _)) = thread {
            HAS_THREAD.store(false, Relaxed);
            STOPPING.store(true, Relaxed);
            BELL.unpark();
            let _ = thread.join();
        }
    }
}

extern "C" fn ring(_: libc::c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
    DUMP_WANTED.store(true, Relaxed);
    super::signal::keeping_errno(|| BELL.unpark());
}

fn serve(timeout: Option<Duration>) {
    let tick = timeout.map_or(LONGEST_TICK, |timeout| (timeout / 8).clamp(SHORTEST_TICK, LONGEST_TICK));
    let mut watchdog = timeout.map(Watchdog::new);
    loop {
        let start = Instant::now();
        BELL.park(Some(start + tick));
        // Time for which the whole process was stopped, as by a debugger, is nobody's fault.
        let elapsed = start.elapsed().min(2 * tick);
        let _busy = fork::put_off();
        inspect::advance_clock();
        let is_last = STOPPING.load(Relaxed);
        let asked_for = DUMP_WANTED.swap(false, Relaxed).then(|| report::dump(&Census::take(), None));
        let stall = watchdog.as_mut().filter(|_| !is_last).and_then(|watchdog| watchdog.tick(elapsed));
        for text in [asked_for, stall].into_iter().flatten() {
            // A job that hangs is likely to be killed next.
            trace::write();
            print(&text);
        }
        if is_last {
            return;
        }
    }
}
