//! Keeps a ULT on its thread while it is inside an OpenMP parallel region.
//!
//! OpenMP records a region in the OS thread, so the next ULT there would take the region, and its team, for its own.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem;
use std::sync::Once;
use std::time::{Duration, Instant};

use super::Worker;
use crate::context::weak;
use crate::task::all_ults;

/// A ULT that has waited or yielded in vain for this long is reported.
const PATIENCE: Duration = Duration::from_secs(5);
/// One that has not tried for this long was computing. A sleeper asks more often.
const LONGEST_GAP: Duration = Duration::from_secs(2);

/// A run of refusals in which no wait has ended.
#[derive(Clone, Copy)]
struct Refusals {
    first: Instant,
    last: Instant,
    ended_waits: usize,
}

thread_local! {
    /// A runtime may itself be started inside a region.
    static OUTER_LEVEL: Cell<c_int> = const { Cell::new(0) };
    static REFUSALS: Cell<Option<Refusals>> = const { Cell::new(None) };
}

fn omp_get_level() -> Option<extern "C" fn() -> c_int> {
    let address = weak!("omp_get_level");
    // SAFETY: OpenMP gives the function this signature, and no precondition.
    unsafe { mem::transmute::<usize, Option<extern "C" fn() -> c_int>>(address) }
}

/// For a thread that becomes a worker: how to ask whether its ULT is inside a region, if the program has OpenMP.
pub(super) fn watch_thread() -> Option<fn() -> bool> {
    let level = omp_get_level().filter(|&function| !runs_on_ults(function as *const c_void))?;
    OUTER_LEVEL.set(level());
    Some(is_in_region)
}

/// Whether the function's library is built on Argobots' interface, as BOLT is. Its regions then belong to ULTs.
fn runs_on_ults(function: *const c_void) -> bool {
    // SAFETY: null pointers make a valid `Dl_info`, the names are C strings, and the handle is ours to close.
    unsafe {
        let mut object: libc::Dl_info = mem::zeroed();
        if libc::dladdr(function, &mut object) == 0 {
            return false;
        }
        let library = libc::dlopen(object.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let finds_ults = !library.is_null() && !libc::dlsym(library, c"ABT_init".as_ptr()).is_null();
        if !library.is_null() {
            libc::dlclose(library);
        }
        libc::dlerror();
        finds_ults
    }
}

fn is_in_region() -> bool {
    let is_inside = omp_get_level().is_some_and(|level| level() > OUTER_LEVEL.get());
    match Worker::current() {
        Some(worker) if is_inside => note_refusal(worker),
        _ => REFUSALS.set(None),
    }
    is_inside
}

fn note_refusal(worker: &Worker) {
    static REPORTED: Once = Once::new();

    let (now, ended_waits) = (Instant::now(), worker.current.ended_waits.get() + worker.current.timeouts.get());
    let goes_on = |run: &Refusals| run.ended_waits == ended_waits && now - run.last < LONGEST_GAP;
    let first = REFUSALS.get().filter(goes_on).map_or(now, |run| run.first);
    let is_due = now - first >= PATIENCE;
    REFUSALS.set(Some(Refusals { first: if is_due { now } else { first }, last: now, ended_waits }));
    if is_due && !REPORTED.is_completed() && holds_up_others(worker) {
        REPORTED.call_once(|| {
            eprintln!(
                "roving: a ULT has kept worker {} for {PATIENCE:?}, since it waits inside an OpenMP parallel region, where \
                 no other ULT may have its OS thread. If it waits for one of those, it is stuck: make the blocking call \
                 outside the region, or start it inside as a nonblocking one and wait after the region",
                worker.remote().number
            );
        });
    }
}

fn holds_up_others(worker: &Worker) -> bool {
    let own = [worker.running().id(), worker.glance_at_runners().1];
    all_ults().iter().any(|ult| {
        !own.contains(&ult.id())
            && !ult.is_scheduler()
            && ult.worker_number().is_none_or(|number| number == worker.remote().number)
    })
}
