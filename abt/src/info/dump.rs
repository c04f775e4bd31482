//! The dump of every unit's stack, which a signal handler may ask for.
//!
//! Each stream stops when its scheduler next checks for events. The first to do so waits for the others, and prints.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use roving_pthread::lock;
use roving_ult::inspect;

use super::print::File;
use crate::ffi::{Bool, Error, Status};
use crate::thread::Thread;
use crate::{reserve, stream, tool};

type Callback = extern "C" fn(Bool, *mut c_void);

/// Whether a request has been made and not yet served. Whoever sets it may write the four below.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static FILE: AtomicPtr<libc::FILE> = AtomicPtr::new(std::ptr::null_mut());
static TIMEOUT: AtomicU64 = AtomicU64::new(0);
static CALLBACK: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
static ARGUMENT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

struct Gathering {
    stopped: usize,
    dumps: u64,
}

static GATHERING: Mutex<Gathering> = Mutex::new(Gathering { stopped: 0, dumps: 0 });
static CHANGED: Condvar = Condvar::new();

/// How often the first stream counts the others again, since they may come and go.
const RECOUNT: Duration = Duration::from_millis(10);

/// Holds up the caller's stream until the dump that has been asked for is done.
#[cold]
pub fn stop_for_dump() {
    let _ban = roving_ult::no_suspend();
    let mut gathering = lock(&GATHERING);
    if !tool::is_dump_pending() {
        return;
    }
    gathering.stopped += 1;
    if gathering.stopped > 1 {
        let dumps = gathering.dumps;
        CHANGED.notify_all();
        return drop(CHANGED.wait_while(gathering, |gathering| gathering.dumps == dumps));
    }

    let timeout = Duration::try_from_secs_f64(f64::from_bits(TIMEOUT.load(Relaxed))).ok();
    let start = Instant::now();
    stream::all().iter().for_each(|stream| stream.main_sched().bell.wake_all());
    let missing = loop {
        let missing =
            stream::all().iter().filter(|stream| stream.is_running()).count().saturating_sub(gathering.stopped);
        if missing == 0 || timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
            break missing;
        }
        gathering = CHANGED.wait_timeout(gathering, RECOUNT).unwrap_or_else(PoisonError::into_inner).0;
    };
    if let Ok(file) = File::new(FILE.load(Relaxed)) {
        print_all(&file, missing);
    }
    // SAFETY: only null or a `Callback` is ever stored.
    let callback = unsafe { std::mem::transmute::<*mut (), Option<Callback>>(CALLBACK.load(Relaxed)) };
    if let Some(callback) = callback {
        callback((missing > 0).into(), ARGUMENT.load(Relaxed));
    }
    *gathering = Gathering { stopped: 0, dumps: gathering.dumps + 1 };
    forget_dump();
    CHANGED.notify_all();
}

fn print_all(file: &File, missing: usize) {
    file.line("start of the dump of all stacks");
    if missing > 0 {
        file.line(format_args!("timed out: {missing} streams have not stopped, so what follows may be inconsistent"));
    }
    for stream in stream::all() {
        file.stream(&stream);
        stream.main_sched().pools.iter().for_each(|pool| file.pool(pool));
    }
    if reserve::probe().is_ok() {
        // A Rust program's ULTs are not stopped, and their records end with them.
        file.stacks(&inspect::all_ults().iter().filter_map(|ult| Thread::made_here(ult)).collect::<Vec<_>>());
    } else {
        file.line("there is no memory to list the units");
    }
    file.line("end of the dump of all stacks");
}

/// Drops the request, so that another can be made.
pub fn forget_dump() {
    tool::set_dump_pending(false);
    // Release: pairs with the acquire below, so that the next request is written after this one was read.
    IS_TAKEN.store(false, Release);
}

#[unsafe(no_mangle)]
extern "C" fn ABT_info_trigger_print_all_thread_stacks(
    file: *mut libc::FILE,
    timeout: f64,
    callback: Option<Callback>,
    argument: *mut c_void,
) -> Status {
    Error::INV_ARG.unless(!file.is_null())?;
    // Acquire: pairs with the release in `forget_dump`.
    if !IS_TAKEN.swap(true, Acquire) {
        FILE.store(file, Relaxed);
        TIMEOUT.store(timeout.to_bits(), Relaxed);
        CALLBACK.store(callback.map_or(std::ptr::null_mut(), |callback| callback as *mut ()), Relaxed);
        ARGUMENT.store(argument, Relaxed);
        tool::set_dump_pending(true);
        stream::wake_all_from_signal();
    }
    Ok(())
}
