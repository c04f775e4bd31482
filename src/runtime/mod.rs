//! Starting the process's runtime, and shutting it down.

mod builder;
mod claim;
mod components;

use std::sync::Arc;
use std::{fmt, mem, thread};

pub use builder::RuntimeBuilder;
use claim::Claim;
use components::Threads;
pub use components::{Collectives, Components};
use roving_sync::wait;
use roving_ult::{Canaries, Config, OsThreads, Scheduler};

use crate::component::Report;
use crate::diagnosis::Diagnosis;
use crate::io::reactor;
use crate::offload::pool;
use crate::settings::Source;
use crate::{Error, ErrorKind, Settings, fork};

/// The process's one runtime. While it lives, any thread can [`spawn`](crate::spawn).
///
/// The thread that starts it becomes worker 0, and what that thread was running becomes the primary ULT. Dropping it
/// waits for every other ULT and every offloaded call, and ends the runtime's threads. Another may then be started.
///
/// ```standalone_crate
/// let runtime = roving::Runtime::new()?;
/// let answer = roving::spawn(|| 6 * 7);
/// assert_eq!(answer.join().unwrap(), 42);
/// drop(runtime);
/// # Ok::<(), roving::Error>(())
/// ```
///
/// It stays on the thread that started it:
///
/// ```compile_fail,E0277
/// let runtime = roving::Runtime::new().unwrap();
/// std::thread::spawn(move || drop(runtime));
/// ```
#[must_use = "the runtime shuts down as soon as it is dropped"]
pub struct Runtime {
    /// Taken by `drop`.
    running: Option<(Backend, Diagnosis, Claim)>,
    settings: Arc<Settings>,
    components: Components,
}

enum Backend {
    Workers(Scheduler),
    OsThreads(OsThreads),
}

impl Runtime {
    /// Starts a runtime with the environment's settings.
    ///
    /// It fails on a bad setting, if the process has a runtime already or was forked from one that had, inside an async
    /// poll, or if the system refuses the workers.
    pub fn new() -> Result<Self, Error> {
        Self::builder().start()
    }

    /// A builder, whose settings come before the environment's.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Which components were chosen, and why.
    pub fn components(&self) -> &[Report] {
        &self.components.reports
    }

    /// Whether this copy of the library has a runtime, which may be starting or shutting down.
    #[doc(hidden)]
    pub fn is_running() -> bool {
        Claim::holder().is_some()
    }

    /// That runtime's settings.
    #[doc(hidden)]
    pub fn current_settings() -> Option<Arc<Settings>> {
        Claim::holder()
    }

    /// Whether dropping it here would shut it down. Otherwise it would keep running.
    #[doc(hidden)]
    pub fn can_stop(&self) -> bool {
        !matches!(&self.running, Some((Backend::Workers(scheduler), ..)) if !scheduler.can_stop())
    }

    /// Lets it go on in a child that is forked on its only worker. Safe Rust must not have its ULTs run twice.
    #[doc(hidden)]
    pub fn inheritable(self) -> Self {
        fork::let_runtime_go_on(true);
        self
    }

    /// Starts a runtime with settings that the caller has read, and perhaps adjusted.
    #[doc(hidden)]
    pub fn start(settings: Settings) -> Result<Self, Error> {
        roving_pthread::shim::refuse_in_model("start a `Runtime`: use `roving::model`, which has one running");
        roving_ult::inspect::link_debugger_support();
        fork::check()?;
        if wait::is_inside_poll() {
            let message = "a runtime cannot start inside an async poll, since its worker would run there: \
                           start it before the async runtime, or on a thread of its own";
            return Err(Error::new(ErrorKind::InsidePoll, message));
        }
        let settings = Arc::new(settings);
        let claim = Claim::take(&settings)?;
        let components = Components::select(&settings)?;
        let backend = Backend::start(&settings, &components)?;
        let diagnosis = Diagnosis::start(&settings)?;
        roving_pthread::become_thread_main();
        pool::configure(settings.offload_idle.value, roving_pthread::affinity::cpu_count());
        match &backend {
            Backend::Workers(scheduler) => scheduler.spawner().publish(),
            Backend::OsThreads(threads) => threads.spawner().publish(),
        }
        Ok(Self { running: Some((backend, diagnosis, claim)), settings, components })
    }
}

impl Backend {
    fn start(settings: &Settings, &Components { threads, guard, switch, .. }: &Components) -> Result<Self, Error> {
        let (workers, stack_size) = (settings.workers.value, settings.stack_size.value);
        let canaries = match (settings.canaries.value, settings.canaries.source) {
            (None | Some(false), _) => Canaries::Refused,
            // The C library has chosen them, and the user has not.
            (Some(true), Source::Default) => Canaries::Announced,
            (Some(true), _) => Canaries::Allowed,
        };
        match threads {
            Threads::Pthread => Ok(Self::OsThreads(OsThreads::start(stack_size))),
            Threads::Ult => Scheduler::start(Config { workers, stack_size, guard, canaries, switch })
                .map(Self::Workers)
                .map_err(|error| {
                    Error::new(
                        ErrorKind::Resources,
                        format!("cannot start the runtime with ROVING_WORKERS={workers}: {error}"),
                    )
                }),
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let Some((backend, diagnosis, claim)) = self.running.take() else { return };
        if fork::check().is_err() {
            // The threads to wait for are the parent's.
            return mem::forget((backend, diagnosis, claim));
        }
        fork::let_runtime_go_on(false);
        let must_abandon = match &backend {
            // The scheduler says that it cannot stop from here, and keeps running.
            Backend::Workers(scheduler) if !scheduler.can_stop() => return mem::forget((diagnosis, claim)),
            Backend::Workers(scheduler) if scheduler.must_abandon() => true,
            Backend::Workers(scheduler) => {
                scheduler.await_neighbours_panic();
                false
            }
            Backend::OsThreads(_) => false,
        };
        // Abandoned ULTs, or a panicking caller, may never do what the offloaded calls wait for.
        let drain_pool = || (!must_abandon && !thread::panicking()).then(pool::drain);
        // Offloaded calls may spawn, and ULTs may offload.
        drain_pool();
        drop(backend);
        drain_pool();
        reactor::stop();
        drop((diagnosis, claim));
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Runtime").field("settings", &self.settings).finish_non_exhaustive()
    }
}
