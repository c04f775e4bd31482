//! Why settings could not be read, or a runtime could not start.

use std::{fmt, io};

/// What sort of thing went wrong. The [`Error`]'s message has the details and the cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting has a value that it does not accept, or the builder named one that does not exist.
    BadSetting,
    /// Every component of a family is excluded or unusable.
    NoComponent,
    /// This process already has a runtime.
    AlreadyRunning,
    /// This process was forked while a runtime ran.
    Forked,
    /// The caller is an async task, on whose thread no worker may run.
    InsidePoll,
    /// The system refused a thread or memory.
    Resources,
}

/// A failure to read the settings, choose a component or start a runtime.
///
/// ```
/// let error = roving::Settings::with_overrides([("ROVING_WORKERS", "many")]).unwrap_err();
/// assert_eq!(error.kind(), roving::ErrorKind::BadSetting);
/// assert!(error.to_string().contains("ROVING_WORKERS"));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

/// The plain message, since this is what `unwrap` and a `main` that returns the error print.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
