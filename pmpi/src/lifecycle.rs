//! Initialising and finalising, and the thread level. Only under `roving run` is anything sent to another rank.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

#[cfg(has_sessions)]
use mpi::ffi;
use roving::{Settings, ThreadLevel};
use roving_mpi::gate::callbacks::enclosed;
use roving_mpi::{engine, gate, offload, stock, watch};

use crate::{collectives, entry, fail, linkage, stand_in, threads};

/// The level that the program was told of, where that may be lower than the one that MPI holds.
static REPORTED: OnceLock<c_int> = OnceLock::new();

/// Whether the world has been initialised, by a program that may use twins.
pub fn serves_callers() -> bool {
    static LINKS_RUNTIME: std::sync::LazyLock<bool> = std::sync::LazyLock::new(linkage::has_runtime);
    let may_serve_threads = gate::level() == ThreadLevel::Multiple || watch::is_on();
    REPORTED.get().is_some() && (*LINKS_RUNTIME || collectives::wants_twins() || may_serve_threads)
}

/// Whether MPI holds a higher level than the program has asked for.
pub fn is_raised() -> bool {
    REPORTED.get().is_some_and(|&reported| reported < gate::level_to_raw(gate::level()))
}

/// Reads the settings, or ends the process with what is wrong.
fn configure() -> Settings {
    linkage::check_one_runtime().unwrap_or_else(|cause| fail(cause));
    let settings = Settings::from_env().unwrap_or_else(|cause| fail(cause));
    collectives::configure(&settings);
    engine::configure(&settings);
    settings
}

/// Initialises MPI for a program that asks for `required`. `init` takes the level to ask for instead, if any.
fn initialise(required: c_int, init: impl FnOnce(Option<c_int>) -> c_int) -> c_int {
    let settings = configure();
    let forced = settings.thread_level.explicit().copied();
    // MPI is left to refuse a level that does not exist.
    let is_level = ThreadLevel::ALL.into_iter().any(|level| gate::level_to_raw(level) == required);
    let wanted = forced.or(linkage::has_runtime().then_some(ThreadLevel::Multiple)).filter(|_| is_level);
    let code = offload::counting_threads(|| init(wanted.map(gate::level_to_raw)));
    if code == 0 {
        let mut held = required;
        // SAFETY: MPI is initialised, and writes only the level.
        unsafe { stock!(PMPI_Query_thread(&mut held)) };
        let is_raised = wanted.is_some() && forced.is_none();
        REPORTED.get_or_init(|| if is_raised { held.min(required) } else { held });
        // SAFETY: the world has just been initialised, on this thread.
        unsafe {
            engine::start(gate::level_from_raw(held), &settings).unwrap_or_else(|cause| fail(cause));
            threads::start(gate::level());
            stand_in::guard_world();
            collectives::check_that_ranks_agree();
        }
    }
    code
}

entry!(MPI_Init PMPI_Init(count: *mut c_int, arguments: *mut *mut *mut c_char) => {
    initialise(gate::level_to_raw(ThreadLevel::Single), |wanted| match wanted {
        Some(wanted) => stock!(PMPI_Init_thread(count, arguments, wanted, &mut 0)),
        None => stock!(PMPI_Init(count, arguments)),
    })
});

entry!(MPI_Init_thread PMPI_Init_thread(
    count: *mut c_int, arguments: *mut *mut *mut c_char, required: c_int, provided: *mut c_int
) => {
    let init = |wanted: Option<_>| stock!(PMPI_Init_thread(count, arguments, wanted.unwrap_or(required), provided));
    correct(initialise(required, init), provided, |reported| reported)
});

entry!(MPI_Query_thread PMPI_Query_thread(provided: *mut c_int) => {
    correct(enclosed(|| stock!(PMPI_Query_thread(provided))), provided, |reported| reported)
});

entry!(MPI_Is_thread_main PMPI_Is_thread_main(flag: *mut c_int) => {
    correct(enclosed(|| stock!(PMPI_Is_thread_main(flag))), flag, |_| gate::is_thread_main().into())
});

/// Replaces the answer of a call that succeeded, if MPI was initialised through us. Returns its code.
unsafe fn correct(code: c_int, answer: *mut c_int, ours: impl FnOnce(c_int) -> c_int) -> c_int {
    // SAFETY: the call has just written there, unless it is null.
    if let (0, Some(answer), Some(&reported)) = (code, unsafe { answer.as_mut() }, REPORTED.get()) {
        *answer = ours(reported);
    }
    code
}

/// ULTs still yield in the callbacks of `MPI_COMM_SELF`'s attributes, and afterwards in a session. MPICH stops taking
/// its locks before those callbacks, so meanwhile one thread at a time is let in, and no service thread.
unsafe fn finalise() -> c_int {
    let level = gate::is_open().then(gate::level);
    if let Some(level) = level {
        engine::stop();
        gate::open(level.min(ThreadLevel::Serialized));
    }
    // SAFETY: it is the caller's call.
    let code = unsafe { stock!(PMPI_Finalize()) };
    if let Some(level) = level {
        gate::open(level);
    }
    code
}

entry!(MPI_Finalize PMPI_Finalize() => { watch::finalizing(|| finalise()) });

/// A program that has only sessions runs at the level of its first. It has no last call, so it gets no progress thread.
#[cfg(has_sessions)]
unsafe fn start_session(info: ffi::MPI_Info, handler: ffi::MPI_Errhandler, session: *mut ffi::MPI_Session) -> c_int {
    configure();
    // SAFETY: it is the caller's call, which has written the session if it succeeds.
    unsafe {
        let code = enclosed(|| stock!(PMPI_Session_init(info, handler, session)));
        if code == 0 && !gate::is_open() {
            let level = *SESSION_LEVEL.get_or_init(|| level_of(*session).unwrap_or(ThreadLevel::Funneled));
            gate::note_main_thread();
            threads::start(level);
            if !roving_mpi::raw::is_before_mpich_5() {
                gate::open(level);
            }
            roving::rearm_overflow_report();
        }
        code
    }
}

#[cfg(has_sessions)]
entry!(MPI_Session_init PMPI_Session_init(
    info: ffi::MPI_Info, handler: ffi::MPI_Errhandler, session: *mut ffi::MPI_Session
) => { start_session(info, handler, session) });

#[cfg(has_sessions)]
static SESSION_LEVEL: OnceLock<ThreadLevel> = OnceLock::new();

/// MPICH 4 crashes in any test until a session has a communicator of several processes. So until then, calls are made
/// as they stand.
#[cfg(has_sessions)]
pub unsafe fn before_founding(group: ffi::MPI_Group) {
    let mut size = 0;
    // SAFETY: it is the caller's group. A null handle is left for the call itself to refuse.
    unsafe {
        if let Some(&level) = SESSION_LEVEL.get().filter(|_| !gate::is_open() && group != ffi::RSMPI_GROUP_NULL)
            && ffi::PMPI_Group_size(group, &mut size) == 0
            && size > 1
        {
            gate::open(level);
        }
    }
}

#[cfg(has_sessions)]
unsafe fn level_of(session: ffi::MPI_Session) -> Option<ThreadLevel> {
    let mut info = roving_mpi::raw::info_null();
    // SAFETY: the info object is ours to free, and the text has the length that is given.
    unsafe {
        (ffi::PMPI_Session_get_info(session, &mut info) == 0).then_some(())?;
        // The second is the key's name in a draft of the standard, which MPICH 4.0 follows.
        let level = [c"thread_level", c"mpi_thread_support_level"].into_iter().find_map(|key| {
            let mut text = [0_u8; 32];
            ffi::PMPI_Info_get_string(info, key.as_ptr(), &mut (text.len() as c_int), text.as_mut_ptr().cast(), &mut 0);
            let name = text.strip_prefix(b"MPI_THREAD_")?.to_ascii_lowercase();
            ThreadLevel::ALL.into_iter().find(|level| name.starts_with(level.to_string().as_bytes()))
        });
        ffi::PMPI_Info_free(&mut info);
        level
    }
}
