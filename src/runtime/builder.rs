//! Settings that the program gives, ahead of the environment's.

use std::fmt::Display;

use super::Runtime;
use crate::{Error, Settings, ThreadLevel};

/// Starts a [`Runtime`] with some settings fixed. The rest come from the environment, or else their defaults.
///
/// Values are checked by [`start`](Self::start), just as the environment's are.
///
/// ```standalone_crate
/// let runtime = roving::Runtime::builder().workers(2).stack_size(64 << 10).set("ROVING_GUARD", "mprotect").start()?;
/// assert_eq!(runtime.settings().workers.value, 2);
/// # Ok::<(), roving::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing happens until you call `start`"]
pub struct RuntimeBuilder {
    overrides: Vec<(String, String)>,
}

impl RuntimeBuilder {
    /// Sets `ROVING_WORKERS`: how many OS threads run ULTs, the starting one included.
    pub fn workers(self, count: usize) -> Self {
        self.set("ROVING_WORKERS", count)
    }

    /// Sets `ROVING_STACK_SIZE`: the address space of each ULT's stack.
    pub fn stack_size(self, bytes: usize) -> Self {
        self.set("ROVING_STACK_SIZE", bytes)
    }

    /// Sets `ROVING_THREAD_LEVEL`: the level to ask MPI for.
    pub fn thread_level(self, level: ThreadLevel) -> Self {
        self.set("ROVING_THREAD_LEVEL", level)
    }

    /// Sets any setting, by the name and with the syntax of its environment variable.
    pub fn set(mut self, name: &str, value: impl Display) -> Self {
        self.overrides.push((name.to_owned(), value.to_string()));
        self
    }

    /// Starts the runtime. See [`Runtime::new`].
    pub fn start(self) -> Result<Runtime, Error> {
        Runtime::start(Settings::with_overrides(self.overrides)?)
    }
}
