//! Why a ULT could not be spawned.

use std::{error, fmt, io};

/// Why a ULT could not be spawned. The runtime stays usable.
#[derive(Debug)]
#[non_exhaustive]
pub enum SpawnError {
    /// No runtime is running, or it has shut down.
    NoRuntime,
    /// This process was forked while a runtime ran.
    Forked,
    /// `spawn_local` was called from something other than a ULT, as everything is on the `pthread` backend.
    NotOnWorker,
    /// `spawn_on` named a worker that does not exist.
    #[non_exhaustive]
    NoSuchWorker {
        /// The worker asked for.
        worker: usize,
        /// How many there are.
        workers: usize,
    },
    /// The system has no room for its stack, its descriptor or its OS thread.
    Resources(io::Error),
}

impl SpawnError {
    #[cold]
    pub(crate) fn no_memory() -> Self {
        Self::Resources(io::ErrorKind::OutOfMemory.into())
    }
}

impl fmt::Display for SpawnError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("cannot spawn: ")?;
        match self {
            Self::NoRuntime => out.write_str("no runtime is running; start a `Runtime` first, and keep it alive"),
            Self::Forked => out.write_str(roving_pthread::fork::REFUSAL),
            Self::NotOnWorker => out.write_str(
                "`spawn_local` needs a worker, and the caller is an OS thread, as all are with ROVING_THREADS=pthread",
            ),
            Self::NoSuchWorker { worker, workers } => {
                write!(out, "there is no worker {worker}, only 0 to {} (see ROVING_WORKERS)", workers - 1)
            }
            Self::Resources(cause) => cause.fmt(out),
        }
    }
}

impl error::Error for SpawnError {}

impl From<SpawnError> for io::Error {
    fn from(error: SpawnError) -> Self {
        let kind = if let SpawnError::Resources(cause) = &error { cause.kind() } else { io::ErrorKind::Other };
        Self::new(kind, error)
    }
}
