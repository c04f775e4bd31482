//! Initialising and finalising MPI.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, mem};

use mpi::environment::Universe;
use roving::{Runtime, Settings, ThreadLevel, diagnosis};

use crate::{Comm, Error, ErrorKind, Result, collective, engine, gate, job, offload, raw, receive, watch};

/// How long finalising takes before the rank says that it waits.
const PATIENCE: Duration = Duration::from_secs(5);

/// MPI, while it is initialised. [`run`](crate::run) lends it, and is the way to start most programs.
///
/// Dropping it refuses new calls, waits for the blocking ones under way, and finalises. If it is dropped by a panic
/// it aborts the job, since the other ranks would wait for this one for ever.
pub struct Mpi {
    world: Comm,
    end: End,
    _on_the_main_thread: PhantomData<*const ()>,
}

/// What dropping it does.
enum End {
    /// With rsmpi's handle, if the program gave that.
    Finalises(Option<Universe>),
    Nothing,
}

impl Mpi {
    /// Initialises MPI, with the runtime's settings, or if none has started, the environment's. It asks for the thread
    /// level in `ROVING_THREAD_LEVEL`, by default `multiple`, and keeps to the one that is granted.
    pub fn init() -> Result<Self> {
        Self::init_with(&*current_settings()?)
    }

    /// Like [`init`](Self::init), with these settings.
    pub fn init_with(settings: &Settings) -> Result<Self> {
        roving_pthread::shim::refuse_in_model("use MPI: put a channel in the place of each peer");
        // Through rsmpi, whose derived datatypes refuse an MPI that it has not seen start.
        let wanted = gate::level_to_raw(settings.thread_level.value).into();
        let Some((universe, _)) = offload::counting_threads(|| mpi::initialize_with_threading(wanted)) else {
            let cause = "a process can initialise MPI only once; if rsmpi did, use `Mpi::from_rsmpi`";
            return Err(Error::new(ErrorKind::Lifecycle, "MPI_Init_thread", cause));
        };
        // Dropping it would also disconnect from a parent job, which waits for that job to do the same.
        mem::forget(universe);
        Self::start(settings, None)
    }

    /// Takes over an MPI that rsmpi initialised on this OS thread.
    pub fn from_rsmpi(universe: Universe) -> Result<Self> {
        let mut is_main = 0;
        // SAFETY: the universe shows that MPI is initialised, and any thread may make this call.
        unsafe { raw::MPI_Is_thread_main(&mut is_main) };
        if is_main == 0 {
            // This thread may not finalise either.
            mem::forget(universe);
            let cause = "it must be called on the OS thread that initialised MPI";
            return Err(Error::new(ErrorKind::ThreadLevel, "Mpi::from_rsmpi", cause));
        }
        Self::start(&*current_settings()?, Some(universe))
    }

    fn start(settings: &Settings, universe: Option<Universe>) -> Result<Self> {
        let mut granted = 0;
        // SAFETY: MPI is initialised.
        unsafe { raw::MPI_Query_thread(&mut granted) };
        roving_ult::inspect::panics::keep();
        // SAFETY: this thread has just initialised it.
        unsafe { engine::start(gate::level_from_raw(granted), settings) }.map_err(bad_setting)?;
        // SAFETY: MPI is initialised. Errors that belong to no communicator are raised on this one since MPI 4.
        unsafe { raw::MPI_Comm_set_errhandler(raw::comm_self(), raw::errors_return()) };
        // SAFETY: this is the thread that initialised it.
        unsafe {
            receive::prepare()?;
            collective::find_arrivals();
        }
        // SAFETY: the handle is valid until MPI is finalised.
        let world = unsafe { Comm::from_raw(raw::comm_world()) }?;
        Ok(Self { world, end: End::Finalises(universe), _on_the_main_thread: PhantomData })
    }

    /// One with this world, that leaves finalising to another.
    pub(crate) fn lent(world: Comm) -> Self {
        Self { world, end: End::Nothing, _on_the_main_thread: PhantomData }
    }

    /// `MPI_COMM_WORLD`.
    pub fn world(&self) -> Comm {
        self.world.clone()
    }

    /// The thread level that MPI granted this process. Other ranks may have another.
    pub fn thread_level(&self) -> ThreadLevel {
        gate::level()
    }

    /// Whether the caller runs on the OS thread that initialised MPI, which holds for every ULT on that thread.
    pub fn is_thread_main() -> bool {
        gate::is_thread_main()
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        let End::Finalises(universe) = &mut self.end else { return };
        job::abort_if_unwinding();
        // SAFETY: it never leaves the main thread, and is the only one that finalises.
        unsafe { finalise(universe.take()) };
    }
}

/// # Safety
///
/// It must be called once, on the OS thread that initialised MPI.
pub(crate) unsafe fn finalise(universe: Option<Universe>) {
    let _watch = watch_finalising();
    watch::finalizing(|| {
        engine::stop();
        // SAFETY: the caller's promise. The engine has stopped, so no call is under way or can begin.
        unsafe {
            crate::window::free_leftovers();
            match universe {
                Some(universe) => drop(universe),
                None => _ = raw::MPI_Finalize(),
            }
        }
    });
}

impl fmt::Debug for Mpi {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Mpi").field("world", &self.world).field("thread_level", &self.thread_level()).finish()
    }
}

fn current_settings() -> Result<Arc<Settings>> {
    let settings = Runtime::current_settings().map_or_else(|| Settings::from_env().map(Arc::new), Ok);
    settings.map_err(bad_setting)
}

fn bad_setting(error: roving::Error) -> Error {
    Error::new(ErrorKind::BadSetting, "cannot initialise MPI", error)
}

/// Says so if the result is not dropped soon. A `main` that returns an error prints it only after finalising.
fn watch_finalising() -> mpsc::Sender<()> {
    let ((alive, ended), latest) = (mpsc::channel(), Error::latest());
    let watch = move || {
        if ended.recv_timeout(PATIENCE) != Err(mpsc::RecvTimeoutError::Timeout) {
            return;
        }
        let waits = format!("this rank has waited {PATIENCE:?} to finalise MPI");
        if !gate::is_vacant() {
            diagnosis::print(&format!("{waits}, for calls that other ULTs or threads have not finished"));
        } else if !engine::are_receives_ended() {
            let cure = "If it has failed, they may wait for it for ever: use `roving_mpi::run`, which ends the job.";
            diagnosis::print(&format!("{waits}, for the other ranks. {cure}"));
        } else {
            return;
        }
        if let Some(error) = latest {
            diagnosis::print(&format!("its last MPI error was: {error}"));
        }
    };
    // Finalising does not depend on it.
    let _ = roving_pthread::spawn_service("roving-finalise", watch);
    alive
}
