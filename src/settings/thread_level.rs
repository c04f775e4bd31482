//! MPI's levels of thread support.

use std::fmt;

use super::syntax::variant_named;

/// How many threads may call MPI, from least to most. The values of MPI's own constants vary, so these are not them.
///
/// ```
/// use roving::ThreadLevel;
///
/// assert!(ThreadLevel::Funneled < ThreadLevel::Multiple);
/// assert_eq!(ThreadLevel::Funneled.to_string(), "funneled");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ThreadLevel {
    /// The process has one thread.
    Single,
    /// Only the OS thread that initialised MPI calls it.
    Funneled,
    /// Any thread calls MPI, but never two at once.
    Serialized,
    /// Any thread calls MPI, at any time.
    Multiple,
}

impl ThreadLevel {
    /// Every level, from least to most.
    pub const ALL: [Self; 4] = [Self::Single, Self::Funneled, Self::Serialized, Self::Multiple];

    pub(super) fn parse(text: &str) -> Option<Self> {
        if let Ok(number) = text.parse::<usize>() {
            return Self::ALL.get(number).copied();
        }
        let text = text.to_ascii_lowercase();
        variant_named(text.strip_prefix("mpi_thread_").unwrap_or(&text), Self::ALL)
    }
}

impl fmt::Display for ThreadLevel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}
