//! The settings. Each comes from the builder, or else the environment, or else its default.
//!
//! ```
//! use roving::settings::{Settings, Source};
//!
//! let settings = Settings::with_overrides([("ROVING_STACK_SIZE", "64 kB")])?;
//! assert_eq!(settings.stack_size.value, 65536);
//! assert_eq!(settings.stack_size.source, Source::Builder);
//! # Ok::<(), roving::Error>(())
//! ```

mod lookup;
mod signal;
mod syntax;
mod thread_level;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use lookup::Lookup;
pub use signal::Signal;
#[doc(hidden)]
pub use syntax::Value;
pub use thread_level::ThreadLevel;

use crate::component::ComponentList;
use crate::{Error, ErrorKind};

/// For a user who has asked for reports, and has not said when.
const TIMEOUT_FOR_REPORTS: Duration = Duration::from_secs(60);

/// Declares [`Settings`] from rows of `NAME => field: Type = default, syntax;`, each under a one-line description.
macro_rules! settings {
    ($(#[doc = $about:literal] $name:ident => $field:ident: $type:ty = $default:expr, $syntax:expr;)*) => {
        /// Every setting, with its value and where that came from.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct Settings {
            $(#[doc = concat!("`", stringify!($name), "`.", $about)] pub $field: Setting<$type>,)*
        }

        const NAMES: &[&str] = &[$(stringify!($name)),*];

        impl Settings {
            fn read(lookup: &Lookup) -> Result<Self, Error> {
                Ok(Self { $($field: lookup.read(stringify!($name), &$syntax, || $default)?),* })
            }

            /// The settings in a uniform shape, for showing.
            #[doc(hidden)]
            pub fn rows(&self) -> Vec<Row> {
                vec![$(Row {
                    name: stringify!($name),
                    about: $about.trim(),
                    accepts: $syntax.accepts,
                    value: ($syntax.show)(&self.$field.value),
                    source: self.$field.source,
                }),*]
            }
        }
    };
}

// Each row has a twin in docs/settings.md.
settings! {
    /// How many OS threads run ULTs.
    ROVING_WORKERS => workers: usize = roving_pthread::affinity::cpu_count(), syntax::WORKERS;
    /// The address space of each ULT's stack.
    ROVING_STACK_SIZE => stack_size: usize = 256 * 1024, syntax::STACK_SIZE;
    /// Whether stacks may go without guards once those have taken their share of the mappings; `auto` lets C's.
    ROVING_CANARIES => canaries: Option<bool> = None, syntax::AUTOMATIC_FLAG;
    /// The thread level to ask MPI for.
    ROVING_THREAD_LEVEL => thread_level: ThreadLevel = ThreadLevel::Multiple, syntax::THREAD_LEVEL;
    /// Who drives MPI's progress: `waiters`, or a service `thread` as well.
    ROVING_PROGRESS => progress: ProgressDriver = ProgressDriver::Waiters, syntax::PROGRESS;
    /// The longest that a rank which waits in MPI may sleep between polls; off keeps it polling.
    ROVING_NAP => nap: Option<Duration> = None, syntax::TIMEOUT;
    /// Whether every receive is posted to MPI at once, and not matched by Roving.
    ROVING_POST_RECEIVES => post_receives: bool = false, syntax::FLAG;
    /// Whether every rank of the job has the interposer and this setting, which `roving run` sets.
    ROVING_EVERY_RANK => every_rank: bool = false, syntax::FLAG;
    /// Whether the C library may skip a ULT's yield that follows its unlock; `auto` skips only Open MPI's own.
    ROVING_SKIP_UNLOCK_YIELDS => skip_unlock_yields: Option<bool> = None, syntax::AUTOMATIC_FLAG;
    /// Whether the C library reports Argobots' tool interface as enabled. Its functions work either way.
    ROVING_TOOL_INTERFACE => tool_interface: bool = false, syntax::FLAG;
    /// How long an idle thread of the offload pool stays.
    ROVING_OFFLOAD_IDLE => offload_idle: Duration = crate::offload::pool::DEFAULT_IDLE, syntax::DURATION;
    /// The signal that prints a dump of every ULT.
    ROVING_DUMP_SIGNAL => dump_signal: Option<Signal> = None, syntax::SIGNAL;
    /// How long a stall may last before the watchdog reports it.
    ROVING_STALL_TIMEOUT => stall_timeout: Option<Duration> = None, syntax::TIMEOUT;
    /// What follows a stall report: nothing after `report`, and the end of the job after `abort`.
    ROVING_STALL_ACTION => stall_action: StallAction = StallAction::Report, syntax::STALL_ACTION;
    /// Where each rank writes its report, for `roving explain`.
    ROVING_REPORT_DIR => report_dir: Option<PathBuf> = None, syntax::FOLDER;
    /// Which mistakes to look for as the program runs: `collectives`.
    ROVING_CHECK => check: Checks = Checks::default(), syntax::CHECKS;
    /// Where to write a timeline for Perfetto.
    ROVING_TRACE => trace: Option<PathBuf> = None, syntax::PATH;
    /// What a spawn creates: `ult` or `pthread`.
    ROVING_THREADS => threads: ComponentList = ComponentList::default(), syntax::COMPONENTS;
    /// How the interposer runs collectives: `offload`, or `nonblocking` on every rank.
    ROVING_COLLECTIVES => collectives: ComponentList = ComponentList::default(), syntax::COMPONENTS;
    /// How stacks are guarded: `madvise` or `mprotect`.
    ROVING_GUARD => guard: ComponentList = ComponentList::default(), syntax::COMPONENTS;
    /// How a worker switches between ULTs: `jump` or `corosensei`.
    ROVING_SWITCH => switch: ComponentList = ComponentList::default(), syntax::COMPONENTS;
}

impl Settings {
    /// Reads the environment. An unknown `ROVING_*` variable draws a warning on standard error, once.
    pub fn from_env() -> Result<Self, Error> {
        Self::with_overrides::<&str, &str>([])
    }

    /// Like [`from_env`](Self::from_env), but these pairs of a name and a value come first. Of two with the same name,
    /// the later counts.
    pub fn with_overrides<N: AsRef<str>, V: AsRef<str>>(
        overrides: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self, Error> {
        let mut lookup = Lookup::default();
        for (name, value) in overrides {
            lookup.set(name.as_ref(), value.as_ref())?;
        }
        lookup::warn_of_unknown_variables();
        Self::read(&lookup).and_then(Self::reconciled)
    }

    /// Settles what depends on several settings.
    fn reconciled(mut self) -> Result<Self, Error> {
        if self.stall_timeout.source == Source::Default {
            if self.stall_action.value == StallAction::Abort {
                let cause = "ROVING_STALL_ACTION=abort needs ROVING_STALL_TIMEOUT: set that to more than the longest \
                             wait of a healthy run, such as 10min";
                return Err(Error::new(ErrorKind::BadSetting, cause));
            }
            self.stall_timeout.value = self.report_dir.value.is_some().then_some(TIMEOUT_FOR_REPORTS);
        }
        Ok(self)
    }
}

/// One setting's value, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting<T> {
    /// The value in force.
    pub value: T,
    /// Who chose it.
    pub source: Source,
}

impl<T> Setting<T> {
    /// The value, unless it is merely the default.
    pub fn explicit(&self) -> Option<&T> {
        (self.source != Source::Default).then_some(&self.value)
    }
}

/// Who drives MPI's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProgressDriver {
    /// The callers that wait, whenever their worker has a moment.
    Waiters,
    /// A service thread as well, so that messages advance while every worker computes.
    Thread,
}

/// What the watchdog does once it has reported a stall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StallAction {
    /// Nothing more.
    Report,
    /// It ends the job, when the other ranks have had time to report too.
    Abort,
}

/// The mistakes that are looked for as the program runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checks {
    /// Two ULTs or threads in collectives on one communicator at once.
    pub collectives: bool,
}

/// Who chose a setting's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The program.
    Builder,
    /// An environment variable.
    Environment,
    /// Nobody.
    Default,
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Builder => "builder",
            Self::Environment => "environment",
            Self::Default => "default",
        })
    }
}

/// One setting as `roving info` shows it.
#[doc(hidden)]
#[derive(Debug)]
pub struct Row {
    pub name: &'static str,
    pub about: &'static str,
    pub accepts: &'static str,
    pub value: Value,
    pub source: Source,
}
