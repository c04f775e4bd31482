//! Initialising and finalising MPI.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, ptr};

use mpi::environment::Universe;
use roving::{Settings, ThreadLevel};

use crate::{Comm, Error, ErrorKind, Result, engine, gate, offload, raw, reason, receive};

/// MPI, while it is initialised.
///
/// Dropping it refuses new calls, waits for the blocking ones under way, and finalises. If it is dropped by a panic
/// it aborts the job, since the other ranks would wait for this one for ever.
pub struct Mpi {
    world: Comm,
    /// rsmpi's handle, if that is what initialised MPI and will finalise it.
    universe: Option<Universe>,
    _on_the_main_thread: PhantomData<*const ()>,
}

impl Mpi {
    /// Initialises MPI, with the settings in the environment. It asks for the thread level in `ROVING_THREAD_LEVEL`,
    /// by default `multiple`, and keeps to the one that is granted.
    pub fn init() -> Result<Self> {
        Self::init_with(&settings_from_env()?)
    }

    /// Like [`init`](Self::init), with these settings, such as a runtime's.
    pub fn init_with(settings: &Settings) -> Result<Self> {
        static TRIED: AtomicBool = AtomicBool::new(false);

        roving_pthread::shim::refuse_in_model("use MPI: put a channel in the place of each peer");
        let call = reason!("MPI_Init_thread");
        let (mut initialised, mut granted) = (0, 0);
        // SAFETY: this may be called at any time, from any thread.
        unsafe { raw::MPI_Initialized(&mut initialised) };
        if TRIED.swap(true, Relaxed) || initialised != 0 {
            let cause = "a process can initialise MPI only once; if rsmpi did, use `Mpi::from_rsmpi`";
            return Err(Error::new(ErrorKind::Lifecycle, call, cause));
        }
        let wanted = gate::level_to_raw(settings.thread_level.value);
        // SAFETY: this is the process's one initialisation, and the arguments may be null.
        let init = || unsafe { raw::MPI_Init_thread(ptr::null_mut(), ptr::null_mut(), wanted, &mut granted) };
        Error::check(offload::counting_threads(init), &call)?;
        Self::start(granted, settings, None)
    }

    /// Takes over an MPI that rsmpi initialised on this OS thread.
    pub fn from_rsmpi(universe: Universe) -> Result<Self> {
        let (mut granted, mut is_main) = (0, 0);
        // SAFETY: the universe shows that MPI is initialised, and any thread may make these two calls.
        unsafe {
            raw::MPI_Query_thread(&mut granted);
            raw::MPI_Is_thread_main(&mut is_main);
        }
        if is_main == 0 {
            // This thread may not finalise either.
            std::mem::forget(universe);
            let cause = "it must be called on the OS thread that initialised MPI";
            return Err(Error::new(ErrorKind::ThreadLevel, "Mpi::from_rsmpi", cause));
        }
        Self::start(granted, &settings_from_env()?, Some(universe))
    }

    fn start(granted: i32, settings: &Settings, universe: Option<Universe>) -> Result<Self> {
        engine::start(gate::level_from_raw(granted), settings);
        // SAFETY: MPI is initialised. Errors that belong to no communicator are raised on this one since MPI 4.
        unsafe { raw::MPI_Comm_set_errhandler(raw::comm_self(), raw::errors_return()) };
        // SAFETY: this is the thread that initialised it.
        unsafe { receive::prepare() }?;
        // SAFETY: the handle is valid until MPI is finalised.
        let world = unsafe { Comm::from_raw(raw::comm_world()) }?;
        Ok(Self { world, universe, _on_the_main_thread: PhantomData })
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
        if std::thread::panicking() {
            // SAFETY: MPI is initialised, and this is its main thread.
            gate::exclusive(|| unsafe { raw::MPI_Abort(raw::comm_world(), 101) });
        }
        engine::stop();
        // SAFETY: this is the main thread, and the engine has stopped.
        unsafe { crate::window::free_leftovers() };
        if self.universe.take().is_none() {
            // SAFETY: as above, and no call is under way or can begin.
            unsafe { raw::MPI_Finalize() };
        }
    }
}

impl fmt::Debug for Mpi {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Mpi").field("world", &self.world).field("thread_level", &self.thread_level()).finish()
    }
}

fn settings_from_env() -> Result<Settings> {
    Settings::from_env().map_err(|error| Error::new(ErrorKind::BadSetting, "cannot initialise MPI", error))
}
