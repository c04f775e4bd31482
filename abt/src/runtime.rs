//! Initialising and finalising: starting a runtime, or attaching to the one that `roving_start` or Rust has started.

use std::ffi::{c_char, c_int};
use std::io::{Write, stderr};
use std::sync::Once;
use std::sync::atomic::{AtomicI32, AtomicU64};

use roving::Runtime;
use roving_pthread::{likely_some, set_service_cpus};
use roving_sync::Mutex;
use roving_ult::ext;

use crate::env::Settings;
use crate::extras::unfinished;
use crate::ffi::{CachePadded, Error, Link, Status};
use crate::stream::{self, Stream};
use crate::thread::{Role, Thread};
use crate::{caller, info, open_mpi, pool, reserve, tool};

/// What exists from the first `ABT_init` to the last `ABT_finalize`.
pub struct Globals {
    pub settings: Settings,
    /// What to ask the runtime for, to get a stack of the default size. `None` if that is its own default.
    pub stack_request: Option<usize>,
    /// Whether a yield after an unlock is a hint. With `None`, only Open MPI's are.
    pub skips_unlock_yields: Option<bool>,
    pub reports_tool_interface: bool,
    /// The CPUs that the initialising thread was allowed.
    pub cpus: Vec<usize>,
    /// One more than the highest rank so far, or the setting if that is more.
    pub max_streams: AtomicI32,
    /// One counter, so that ids are consecutive, as they are in Argobots.
    pub thread_ids: CachePadded<AtomicU64>,
    pub pool_ids: AtomicI32,
}

struct Session {
    inits: usize,
    /// `None` if the runtime is `roving_start`'s or a Rust program's.
    runtime: Option<Runtime>,
    globals: Box<Globals>,
}

// SAFETY: the runtime is dropped only by its primary ULT, which never leaves its thread.
unsafe impl Send for Session {}

static SESSION: Mutex<Option<Session>> = Mutex::new(None);
static GLOBALS: Link<Globals> = Link::none();

#[inline(always)]
pub fn globals() -> Result<&'static Globals, Error> {
    likely_some(GLOBALS.get()).ok_or(Error::UNINITIALIZED)
}

#[inline(always)]
pub fn check_initialized() -> Status {
    globals().map(drop)
}

/// Says why on standard error, since a code cannot.
pub fn report<E>(code: E, cause: impl std::fmt::Display) -> E {
    say(cause);
    code
}

/// One write, so that the lines of several ranks do not mix. A closed standard error is no fault of ours.
pub fn say(text: impl std::fmt::Display) {
    let _ = stderr().write_all(format!("roving: {text}\n").as_bytes());
}

/// The environment's settings with C's defaults, and with `workers` if that is given.
pub fn settings_for_c(workers: Option<usize>) -> Result<roving::Settings, roving::Error> {
    // Streams are ULTs on workers, so there is no other backend for them.
    let mut overrides = vec![("ROVING_THREADS", "ult".to_owned())];
    overrides.extend(workers.map(|workers| ("ROVING_WORKERS", workers.to_string())));
    let mut settings = roving::Settings::with_overrides(overrides)?;
    if settings.canaries.value.is_none() {
        (settings.canaries.value, settings.canaries.source) = (Some(true), roving::settings::Source::Default);
    }
    Ok(settings)
}

/// If `ABT_init` started the runtime, counts as one more call of it. Returns whether it did.
pub fn share_own_runtime() -> bool {
    let mut session = SESSION.lock();
    let Some(session) = session.as_mut().filter(|session| session.runtime.is_some()) else { return false };
    session.inits += 1;
    true
}

fn warn_of_ignored_workers(workers: usize) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        say(format_args!(
            "warning: ABT_init ignores ROVING_WORKERS={workers}, and starts one execution stream; \
             add streams with ABT_xstream_create, or call roving_start first and use roving_spawn"
        ));
    });
}

impl Session {
    fn start() -> Result<Self, Error> {
        reserve::probe()?;
        let refuse = |error| report(Error::OTHER, format_args!("ABT_init failed: {error}"));
        let running = Runtime::current_settings();
        let mut own = running.as_deref().cloned().map_or_else(|| settings_for_c(None), Ok).map_err(refuse)?;
        let (settings, skips_unlock_yields) = (Settings::read(own.stack_size.value), own.skip_unlock_yields.value);
        let reports_tool_interface = own.tool_interface.value;
        if running.is_none()
            && let Some(&workers) = own.workers.explicit().filter(|&&workers| workers != 1)
        {
            warn_of_ignored_workers(workers);
        }
        (own.workers.value, own.stack_size.value) = (1, settings.thread_stacksize);
        let runtime =
            running.is_none().then(|| Runtime::start(own).map(Runtime::inheritable)).transpose().map_err(refuse)?;
        if let Some(count) = settings.max_cached_stacks {
            ext::limit_stack_caches(count);
        }
        let globals = Box::new(Globals {
            stack_request: running.map(|_| settings.thread_stacksize),
            skips_unlock_yields,
            reports_tool_interface,
            cpus: roving_pthread::affinity::allowed_cpus().unwrap_or_default(),
            max_streams: settings.max_xstreams.into(),
            thread_ids: CachePadded::new(0.into()),
            pool_ids: 0.into(),
            settings,
        });
        GLOBALS.set(Some(&globals));
        set_service_cpus(globals.cpus.clone());
        unfinished::set_counting(runtime.is_some());
        let session = Self { inits: 1, runtime, globals };
        if session.runtime.is_none() {
            ext::set_shutdown_hook(Some(detach));
        } else if let Err(error) = Stream::start_primary() {
            session.end();
            return Err(error);
        }
        open_mpi::detect();
        if session.globals.settings.print_config {
            info::print_config_to_stdout(&session.globals);
        }
        Ok(session)
    }

    fn end(self) {
        tool::unregister();
        ext::set_shutdown_hook(None);
        let primary = caller::known().filter(|_| self.runtime.is_some());
        stream::stop_all();
        if let Some(primary) = primary {
            primary.dispose();
        }
        info::forget_dump();
        pool::forget_units();
        unfinished::set_counting(false);
        set_service_cpus(Vec::new());
        GLOBALS.set(None);
        open_mpi::detect();
    }
}

/// A runtime that we joined is shutting down. Open MPI never finalises, so this is what ends the session.
fn detach() {
    if let Some(session) = SESSION.lock().take() {
        session.end();
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_init(_: c_int, _: *mut *mut c_char) -> Status {
    match &mut *SESSION.lock() {
        Some(session) => session.inits += 1,
        none => *none = Some(Session::start()?),
    }
    Ok(())
}

#[unsafe(no_mangle)]
pub extern "C" fn ABT_finalize() -> Status {
    // Units that have yet to run may initialise and finalise in pairs, so the lock is not held while they drain.
    {
        let mut session = SESSION.lock();
        let session = session.as_mut().ok_or(Error::UNINITIALIZED)?;
        if session.inits > 1 {
            session.inits -= 1;
            return Ok(());
        }
        if session.runtime.is_some() {
            Error::INV_XSTREAM.unless(caller::stream()?.is_primary)?;
            Error::INV_THREAD.unless(caller::suspendable()?.role == Role::Primary)?;
        } else {
            Error::INV_THREAD.unless(caller::known().is_none_or(Thread::is_native))?;
        }
    }
    // ULTs from `roving_spawn` may still use the streams, and the streams' last units may spawn more.
    unfinished::wait_for_all();
    tool::unregister();
    stream::drain_all();
    unfinished::wait_for_all();
    detach();
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_initialized() -> Status {
    check_initialized()
}
