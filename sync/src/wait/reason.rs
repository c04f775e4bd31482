//! Why a waiter waits, in a form that a dump can read from another thread.

use std::{fmt, ptr};

/// What a long wait says about the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitClass {
    /// For a mutex. The details are the addresses of the mutex, of the word that names its last holder, and of one whose
    /// lowest bit is set while it is held.
    Mutex,
    /// For a reader-writer lock. The details are its address and that of a word that names its writer, if it has one.
    RwLock,
    /// For a ULT to end. The first detail is its identity.
    Join,
    /// For a number of ULTs to end, whose own waits say what that takes.
    JoinAll,
    /// For time or I/O, which may rightly take for ever.
    Idle,
    /// For an MPI send. The details are its destination, its tag and its communicator.
    Send,
    /// For an MPI receive or probe. The details are its source, its tag and its communicator.
    Receive,
    /// For an MPI collective. The last detail is its communicator.
    Collective,
    /// For anything else that the program or a peer has to do.
    Other,
}

/// One kind of wait. Each is a `static` beside the code that waits.
#[derive(Debug)]
pub struct WaitKind {
    /// What is waited for, such as "condvar" or "MPI_Recv".
    pub name: &'static str,
    /// How a stall report treats it.
    pub class: WaitClass,
    /// Writes the details after the name. They may be stale, so it must not follow them as pointers.
    pub describe: fn([usize; 3], &mut fmt::Formatter<'_>) -> fmt::Result,
}

impl WaitKind {
    /// A wait on the object whose address is the first detail.
    pub const fn on_object(name: &'static str, class: WaitClass) -> Self {
        Self { name, class, describe: |[address, ..], out| write!(out, " {address:#x}") }
    }

    /// A wait with no details.
    pub const fn plain(name: &'static str, class: WaitClass) -> Self {
        Self { name, class, describe: |_, _| Ok(()) }
    }

    /// The reason for waiting on `object`.
    #[inline]
    pub fn on<T: ?Sized>(&'static self, object: &T) -> Reason {
        self.with([ptr::from_ref(object).cast::<()>().expose_provenance(), 0, 0])
    }

    /// The reason with these details.
    #[inline]
    pub const fn with(&'static self, details: [usize; 3]) -> Reason {
        Reason { kind: self, details }
    }
}

/// One wait's kind and details.
#[derive(Clone, Copy, Debug)]
pub struct Reason {
    /// The kind of wait.
    pub kind: &'static WaitKind,
    /// Numbers whose meaning the kind gives.
    pub details: [usize; 3],
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A program may have chosen the name, which must not end a report's line or steer a terminal.
        for character in self.kind.name.chars() {
            match character {
                '"' | '\'' | '\\' => write!(out, "{character}")?,
                _ => write!(out, "{}", character.escape_debug())?,
            }
        }
        (self.kind.describe)(self.details, out)
    }
}
