//! Starts and stops what the settings ask for. One service thread is both the watchdog and the signal's listener.
//!
//! The runtime wants that thread, and so does MPI, which may begin earlier, end later, or be there alone.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use roving_pthread::{Errno, Parker, fork, lock, spawn_service};
use roving_ult::inspect::{self, panics};

use super::examiner::Examiner;
use super::output::{print, rank};
use super::signal::Handler;
use super::trace::{self, Trace};
use super::{folder, notes};
use crate::settings::StallAction;
use crate::{Error, ErrorKind, Settings};

const SHORTEST_TICK: Duration = Duration::from_millis(1);
/// It also bounds the error in how long a dump says that a ULT has waited.
const LONGEST_TICK: Duration = Duration::from_millis(100);

// The parker's release and acquire carry both flags to the thread.
static BELL: Parker = Parker::new();
static DUMP_WANTED: AtomicBool = AtomicBool::new(false);
static STOPPING: AtomicBool = AtomicBool::new(false);
static HAS_THREAD: AtomicBool = AtomicBool::new(false);
static SERVICE: Mutex<Service> = Mutex::new(Service { wishes: [None; 2], running: None });

/// Who wants the thread. The first one's settings count, since a program can give those.
#[derive(Clone, Copy, Debug)]
enum Client {
    Runtime,
    Mpi,
}

#[derive(Clone, Copy, PartialEq)]
struct Wish {
    timeout: Option<Duration>,
    signal: Option<i32>,
    action: StallAction,
}

struct Service {
    /// By [`Client`].
    wishes: [Option<Wish>; 2],
    running: Option<(Wish, JoinHandle<()>, Option<Handler>)>,
}

/// Whether the thread exists. It may say no a little early.
#[inline]
pub fn has_thread() -> bool {
    HAS_THREAD.load(Relaxed)
}

/// A claim on the thread, if the settings need one.
#[derive(Debug)]
pub struct Watch(Client);

impl Watch {
    /// For as long as MPI is initialised.
    pub fn for_mpi(settings: &Settings) -> Result<Self, Error> {
        Self::start(Client::Mpi, settings)
    }

    fn start(client: Client, settings: &Settings) -> Result<Self, Error> {
        // The environment is read now, and not when the program may be changing it.
        rank();
        let (timeout, action) = (settings.stall_timeout.value, settings.stall_action.value);
        if let Some(path) = &settings.report_dir.value {
            folder::open(path)?;
        }
        let signal = settings.dump_signal.value.map(|signal| signal.number());
        let (watch, mut service) = (Self(client), lock(&SERVICE));
        service.wishes[client as usize] =
            (timeout.is_some() || signal.is_some()).then_some(Wish { timeout, signal, action });
        let started = service.adjust();
        drop(service);
        started.map(|()| watch).map_err(|error| Error::new(ErrorKind::Resources, error.to_string()))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut service = lock(&SERVICE);
        service.wishes[self.0 as usize] = None;
        if let Err(error) = service.adjust() {
            print(&format!("there is no watchdog from now on: {error}"));
        }
    }
}

impl Service {
    /// Makes the thread and the signal's handler fit the wishes.
    fn adjust(&mut self) -> io::Result<()> {
        let wish = self.wishes.into_iter().flatten().next();
        if let Some((_, thread, _handler)) = self.running.take_if(|(served, ..)| Some(*served) != wish) {
            HAS_THREAD.store(false, Relaxed);
            STOPPING.store(true, Relaxed);
            BELL.unpark();
            let _ = thread.join();
        }
        if let (Some(wish), None) = (wish, &self.running) {
            panics::keep();
            self.running = Some((wish, start_thread(wish)?, wish.signal.map(|signal| Handler::install(signal, ring))));
        }
        Ok(())
    }
}

/// A runtime's diagnosis. Dropping it gives up the thread, and writes the trace.
pub(crate) struct Diagnosis {
    _watch: Watch,
    _trace: Option<Trace>,
}

impl Diagnosis {
    pub fn start(settings: &Settings) -> Result<Self, Error> {
        let _trace = settings.trace.value.as_deref().map(Trace::start).transpose()?;
        Ok(Self { _watch: Watch::start(Client::Runtime, settings)?, _trace })
    }
}

fn start_thread(wish: Wish) -> io::Result<JoinHandle<()>> {
    STOPPING.store(false, Relaxed);
    spawn_service("roving-watchdog", move || serve(wish)).inspect(|_| HAS_THREAD.store(true, Relaxed))
}

/// Gives a forked child a thread and a trace of its own, if its parent has them.
pub(crate) fn go_on_after_fork() {
    trace::rename_for_child();
    let mut service = lock(&SERVICE);
    let Some((wish, parents, handler)) = service.running.take() else { return };
    std::mem::forget(parents);
    HAS_THREAD.store(false, Relaxed);
    // It was probably left asleep.
    BELL.unpark();
    match start_thread(wish) {
        Ok(thread) => service.running = Some((wish, thread, handler)),
        Err(error) => print(&format!("a forked child has no watchdog: {error}")),
    }
}

extern "C" fn ring(_: libc::c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
    DUMP_WANTED.store(true, Relaxed);
    Errno::kept_during(|| BELL.unpark());
}

fn serve(Wish { timeout, action, .. }: Wish) {
    let tick = timeout.map_or(LONGEST_TICK, |timeout| (timeout / 8).clamp(SHORTEST_TICK, LONGEST_TICK));
    let mut examiner = Examiner::new(timeout, action);
    loop {
        let start = Instant::now();
        BELL.park(Some(start + tick));
        // Time for which the whole process was stopped, as by a debugger, is nobody's fault.
        let elapsed = start.elapsed().min(2 * tick);
        let _busy = fork::put_off();
        inspect::advance_clock();
        notes::tick();
        let (is_last, is_signalled) = (STOPPING.load(Relaxed), DUMP_WANTED.swap(false, Relaxed));
        if is_signalled || !is_last {
            examiner.tick(elapsed, is_signalled);
        }
        if is_last {
            return;
        }
    }
}
