//! Why an MPI call failed, or was not made.
#![allow(unsafe_code)]

use std::sync::Mutex;
use std::{fmt, io};

use mpi::ffi::MPI_MAX_ERROR_STRING;
use roving_pthread::lock;

use crate::reason::Reason;
use crate::{gate, raw};

/// What every error says that the end of MPI causes.
pub(crate) const FINALISED: &str = "MPI has been finalised";

static LATEST: Mutex<Option<Error>> = Mutex::new(None);

/// The result of an MPI call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an MPI function returned, for a caller that makes the [`Error`] later.
pub(crate) fn succeeded(code: i32) -> Result<(), i32> {
    if code == 0 { Ok(()) } else { Err(code) }
}

/// What sort of thing went wrong. The [`Error`]'s message has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// MPI reported an error.
    #[non_exhaustive]
    Mpi {
        /// The code that the call returned.
        code: i32,
        /// Its class, such as `MPI_ERR_TRUNCATE`.
        class: i32,
    },
    /// An argument was refused before MPI saw it.
    InvalidArgument,
    /// The thread level that MPI granted does not let this thread call it.
    ThreadLevel,
    /// MPI was initialised before, or has been finalised.
    Lifecycle,
    /// This process already holds as many of a team's contexts as it may.
    TooManyContexts,
    /// A setting has a value that it does not accept.
    BadSetting,
    /// The system had no thread to spare for a call that needs one.
    NoThread,
    /// A blocking call was made inside an async poll, where it could deadlock with the executor's other tasks.
    InsidePoll,
    /// A file ended before all was read, or took only part of what was written.
    ShortTransfer,
    /// A collective call on a file failed on another rank. The message has that rank's error.
    OtherRank,
}

/// A failed call. The runtime and the communicator stay usable.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// An error whose message names the call that was refused, and then the cause.
    #[cold]
    pub(crate) fn new(kind: ErrorKind, call: impl fmt::Display, cause: impl fmt::Display) -> Self {
        let error = Self(Box::new((kind, format!("{call}: {cause}"))));
        *lock(&LATEST) = Some(error.clone());
        error
    }

    /// The error that this process made last.
    pub(crate) fn latest() -> Option<Self> {
        lock(&LATEST).clone()
    }

    /// For a call that the end of MPI has cut short.
    #[cold]
    pub(crate) fn cut_short(call: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Lifecycle, call, format_args!("{FINALISED}, and this call had not completed"))
    }

    /// An [`InvalidArgument`](ErrorKind::InvalidArgument) error.
    #[cold]
    pub(crate) fn invalid(call: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, call, cause)
    }

    /// Turns what an MPI function returned into a result.
    #[inline]
    pub(crate) fn check(code: i32, call: &Reason) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(Self::from_code(code, call)) }
    }

    #[cold]
    pub(crate) fn from_code(code: i32, call: &Reason) -> Self {
        let (mut text, mut length, mut class) = ([0_u8; MPI_MAX_ERROR_STRING as usize], 0, code);
        // SAFETY: the text has the length that MPI asks for, and the rest are integers to write.
        gate::exclusive(|| unsafe {
            raw::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut length);
            raw::MPI_Error_class(code, &mut class);
        });
        Self::new(ErrorKind::Mpi { code, class }, call, String::from_utf8_lossy(&text[..length as usize]).trim())
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.1)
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
