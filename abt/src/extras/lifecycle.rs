//! `roving_start` and `roving_stop`.

use std::ffi::c_int;

use roving::{ErrorKind, Runtime, Settings};
use roving_sync::Mutex;

use super::{Errno, Outcome};
use crate::runtime;

/// What exists from the first `roving_start` to the last `roving_stop`.
struct Started {
    starts: usize,
    hold: Hold,
}

/// What keeps the runtime running meanwhile.
enum Hold {
    Own(Box<Runtime>),
    /// `ABT_init` started it, and we count as one more call of that.
    Session,
    /// It is a Rust program's, or else one that is draining.
    Nothing,
}

// SAFETY: the runtime is used and dropped only by its primary ULT, which never leaves its thread.
unsafe impl Send for Hold {}

static STARTED: Mutex<Option<Started>> = Mutex::new(None);

#[unsafe(no_mangle)]
extern "C" fn roving_start(workers: c_int) -> Outcome {
    let Ok(workers) = usize::try_from(workers) else {
        return Err(Errno::INVALID
            .report(format_args!("cannot start {workers} workers: give a count, or 0 for ROVING_WORKERS")));
    };
    let mut started = STARTED.lock();
    let running = Runtime::current_settings().map(|settings| settings.workers.value);
    if let Some(running) = running.filter(|&running| workers != 0 && workers != running) {
        return Err(Errno::BUSY.report(format_args!(
            "cannot start with a worker count of {workers}, since a runtime with {running} is running: \
             call roving_start before ABT_init and MPI_Init, or ask for 0 workers to share that runtime"
        )));
    }
    if let Some(started) = &mut *started {
        started.starts += 1;
        return Ok(());
    }
    let hold = match running {
        None => Hold::Own(Box::new(start(workers).map_err(refusal)?)),
        Some(_) if runtime::share_own_runtime() => Hold::Session,
        Some(_) => Hold::Nothing,
    };
    *started = Some(Started { starts: 1, hold });
    Ok(())
}

fn start(workers: usize) -> Result<Runtime, roving::Error> {
    let count = (workers != 0).then(|| ("ROVING_WORKERS", workers.to_string()));
    let runtime = runtime::start_for_c(Settings::with_overrides(count)?)?;
    // The primary ULT is C's too.
    roving_ult::ext::keep_modes();
    Ok(runtime)
}

fn refusal(error: roving::Error) -> Errno {
    let code = match error.kind() {
        ErrorKind::BadSetting | ErrorKind::NoComponent => Errno::INVALID,
        ErrorKind::AlreadyRunning => Errno::BUSY,
        ErrorKind::Resources => Errno::NO_RESOURCES,
        _ => Errno::NOT_PERMITTED,
    };
    code.report(format_args!("roving_start failed: {error}"))
}

#[unsafe(no_mangle)]
extern "C" fn roving_stop() -> Outcome {
    let wrong_caller = || {
        Errno::NOT_PERMITTED.report(
            "only the caller that started the runtime can make the last roving_stop, and not from a callback; \
             the runtime keeps running",
        )
    };
    let mut started = STARTED.lock();
    let Some(Started { starts, hold }) = &mut *started else {
        return Err(Errno::NOT_PERMITTED.report("roving_stop was called more often than roving_start"));
    };
    if *starts > 1 {
        *starts -= 1;
        return Ok(());
    }
    if matches!(hold, Hold::Own(runtime) if !(roving_ult::is_primary() && runtime.can_stop())) {
        return Err(wrong_caller());
    }
    let has_session = matches!(hold, Hold::Session);
    // ULTs that have yet to end may start and stop in pairs, so the lock is not held while they drain.
    let last = started.take();
    drop(started);
    drop(last);
    if has_session && runtime::ABT_finalize().is_err() && runtime::check_initialized().is_ok() {
        STARTED.lock().get_or_insert(Started { starts: 0, hold: Hold::Session }).starts += 1;
        return Err(wrong_caller());
    }
    Ok(())
}
