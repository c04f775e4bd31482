//! `roving_start` and `roving_stop`.
//!
//! Only the primary ULT can end a runtime, so only its starts keep one running. Anybody else's start just borrows the
//! runtime. If that counted too, a ULT could be left with the last stop, and the runtime would never end.

use std::ffi::c_int;

use roving::{ErrorKind, Runtime};
use roving_sync::Mutex;

use super::{Errno, Outcome};
use crate::reserve;
use crate::runtime::{self, report};

/// The starts that have yet to be undone.
struct Starts {
    /// How many the primary ULT has made, and what they hold.
    held: Option<(usize, Hold)>,
    borrowed: usize,
}

/// What keeps the runtime running.
enum Hold {
    Own(Box<Runtime>),
    /// `ABT_init` started it, and we count as one more call of that.
    Session,
}

// SAFETY: the runtime is used and dropped only by its primary ULT, which never leaves its thread.
unsafe impl Send for Hold {}

static STARTS: Mutex<Starts> = Mutex::new(Starts { held: None, borrowed: 0 });

#[unsafe(no_mangle)]
extern "C" fn roving_start(workers: c_int) -> Outcome {
    let Ok(workers) = usize::try_from(workers) else {
        return Err(report(
            Errno::INVALID,
            format_args!("cannot start {workers} workers: give a count, or 0 for ROVING_WORKERS"),
        ));
    };
    let mut starts = STARTS.lock();
    let Some(running) = Runtime::current_settings().map(|settings| settings.workers.value) else {
        reserve::probe().map_err(|_| Errno::NO_RESOURCES)?;
        starts.held = Some((1, Hold::Own(Box::new(start(workers).map_err(refusal)?))));
        return Ok(());
    };
    if workers != 0 && workers != running {
        return Err(report(
            Errno::BUSY,
            format_args!(
                "cannot start with a worker count of {workers}, since a runtime with {running} is running: \
             call roving_start before ABT_init and MPI_Init, or ask for 0 workers to share that runtime"
            ),
        ));
    }
    let is_primary = roving_ult::is_primary();
    match &mut starts.held {
        Some((count, _)) if is_primary => *count += 1,
        None if is_primary && runtime::share_own_runtime() => starts.held = Some((1, Hold::Session)),
        _ => starts.borrowed += 1,
    }
    Ok(())
}

fn start(workers: usize) -> Result<Runtime, roving::Error> {
    let runtime = Runtime::start(runtime::settings_for_c((workers != 0).then_some(workers))?)?;
    // The primary ULT is C's too.
    roving_ult::ext::keep_modes();
    Ok(runtime.inheritable())
}

fn refusal(error: roving::Error) -> Errno {
    let code = match error.kind() {
        ErrorKind::BadSetting | ErrorKind::NoComponent => Errno::INVALID,
        ErrorKind::AlreadyRunning => Errno::BUSY,
        ErrorKind::Resources => Errno::NO_RESOURCES,
        _ => Errno::NOT_PERMITTED,
    };
    report(code, format_args!("roving_start failed: {error}"))
}

#[unsafe(no_mangle)]
extern "C" fn roving_stop() -> Outcome {
    let mut starts = STARTS.lock();
    let Some((count, hold)) = starts.held.as_mut().filter(|_| roving_ult::is_primary()) else {
        let unmatched = "roving_stop has no roving_start to undo; only the caller that started the runtime can end it";
        starts.borrowed = starts.borrowed.checked_sub(1).ok_or_else(|| report(Errno::NOT_PERMITTED, unmatched))?;
        return Ok(());
    };
    if *count > 1 {
        *count -= 1;
        return Ok(());
    }
    let in_callback = || report(Errno::NOT_PERMITTED, "roving_stop cannot end the runtime from inside a callback");
    if matches!(hold, Hold::Own(runtime) if !runtime.can_stop()) {
        return Err(in_callback());
    }
    // ULTs that have yet to end may start and stop in pairs, so the lock is not held while they drain.
    let last = starts.held.take();
    drop(starts);
    if matches!(last, Some((_, Hold::Session))) && runtime::ABT_finalize().is_err() {
        STARTS.lock().held = last;
        return Err(in_callback());
    }
    drop(last);
    Ok(())
}
