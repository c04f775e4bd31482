//! Waiting until any descriptor is ready, without taking it over.
#![allow(unsafe_code)]

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::ops::BitOr;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::pin::pin;
use std::time::{Duration, Instant};

use roving_pthread::shim::deadline_after;
use roving_sync::wait::{self, Caller, Reason, WaitClass, WaitKind};

use super::reactor::{Registration, Source};
use super::readiness::{Operation, Readiness};
use crate::fairness::take_turns;
use crate::future::idle;

static DESCRIPTOR: WaitKind = WaitKind {
    name: "descriptor",
    class: WaitClass::Idle,
    describe: |[fd, read, write], out| {
        let what = match (read, write) {
            (_, 0) => "read",
            (0, _) => "write",
            _ => "read or write",
        };
        write!(out, " {fd}, to {what}")
    },
};

/// The directions that a descriptor is wanted for, or is ready for. Combine them with `|`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest {
    read: bool,
    write: bool,
}

impl Interest {
    /// Reading, or accepting.
    pub const READ: Self = Self { read: true, write: false };
    /// Writing, or finishing a connect.
    pub const WRITE: Self = Self { read: false, write: true };

    /// Whether it includes [`READ`](Self::READ).
    pub fn is_read(self) -> bool {
        self.read
    }

    /// Whether it includes [`WRITE`](Self::WRITE).
    pub fn is_write(self) -> bool {
        self.write
    }

    fn of(self, source: &Source) -> &Readiness {
        match (self.read, self.write) {
            (_, false) => &source.read,
            (false, _) => &source.write,
            _ => &source.either,
        }
    }

    fn reason(self, fd: RawFd) -> Reason {
        DESCRIPTOR.with([fd as usize, self.read.into(), self.write.into()])
    }

    /// Which of these directions are ready now, or `WouldBlock`.
    pub(super) fn ready_on(self, fd: RawFd) -> io::Result<Self> {
        let events = if self.read { libc::POLLIN } else { 0 } | if self.write { libc::POLLOUT } else { 0 };
        let mut entry = libc::pollfd { fd, events, revents: 0 };
        // SAFETY: the pointer is to one live entry.
        if unsafe { libc::poll(&mut entry, 1, 0) } < 0 {
            return Err(io::Error::last_os_error());
        }
        match entry.revents {
            0 => Err(ErrorKind::WouldBlock.into()),
            found if found & libc::POLLNVAL != 0 => Err(io::Error::from_raw_os_error(libc::EBADF)),
            found if found & (libc::POLLERR | libc::POLLHUP) != 0 => Ok(self),
            found => Ok(Self { read: found & libc::POLLIN != 0, write: found & libc::POLLOUT != 0 }),
        }
    }
}

impl BitOr for Interest {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { read: self.read || other.read, write: self.write || other.write }
    }
}

/// Waits until `fd` is ready, as `poll(2)` would, and returns for what. A ULT yields, and an OS thread sleeps.
///
/// An error or a hang-up counts as ready, since the next call on the descriptor reports it, and a file on disk is always
/// ready. The descriptor's mode is left alone, and any number of waiters may share it. Running out of time is an error
/// of kind [`TimedOut`](ErrorKind::TimedOut).
///
/// ```
/// use std::io::{ErrorKind, Write};
/// use std::time::Duration;
/// use roving::io::{self, Interest};
///
/// let (reader, mut writer) = std::io::pipe()?;
/// let early = io::wait(&reader, Interest::READ, Some(Duration::from_millis(1)));
/// assert_eq!(early.unwrap_err().kind(), ErrorKind::TimedOut);
/// writer.write_all(b"x")?;
/// assert!(io::wait(&reader, Interest::READ, None)?.is_read());
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn wait(fd: impl AsFd, interest: Interest, timeout: Option<Duration>) -> io::Result<Interest> {
    let (fd, deadline) = (fd.as_fd().as_raw_fd(), timeout.and_then(deadline_after));
    match interest.ready_on(fd) {
        Err(error) if is_transient(&error) => {
            Registration::brief(fd)?.run(interest, deadline, || interest.ready_on(fd))
        }
        result => {
            take_turns(&interest.reason(fd));
            result
        }
    }
}

/// The async form of [`wait`](fn@wait). Dropping the future loses nothing.
pub async fn ready(fd: impl AsFd, interest: Interest) -> io::Result<Interest> {
    let fd = fd.as_fd().as_raw_fd();
    match interest.ready_on(fd) {
        Err(error) if is_transient(&error) => {
            Registration::brief(fd)?.run_async(interest, || interest.ready_on(fd)).await
        }
        result => result,
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

impl Registration {
    /// Repeats `operation` until it does not block, waiting for `interest` in between.
    pub(super) fn run<T>(
        &self,
        interest: Interest,
        deadline: Option<Instant>,
        mut operation: impl Operation<T>,
    ) -> io::Result<T> {
        let (readiness, reason) = (interest.of(&self.source), interest.reason(self.fd));
        take_turns(&reason);
        let waiter = pin!(readiness.waiter());
        let poll = |caller: Caller<'_>| {
            let progress = readiness.poll(waiter.as_ref(), caller, &mut operation);
            if progress.is_pending() {
                self.attend();
            }
            progress
        };
        wait::block_on(&reason, deadline, poll)
            .unwrap_or_else(|| Err(io::Error::new(ErrorKind::TimedOut, format!("timed out waiting for {reason}"))))
    }

    pub(super) async fn run_async<T>(&self, interest: Interest, mut operation: impl Operation<T>) -> io::Result<T> {
        let readiness = interest.of(&self.source);
        let waiter = pin!(readiness.waiter());
        poll_fn(move |context| {
            let progress = readiness.poll(waiter.as_ref(), Caller::task(context), &mut operation);
            if progress.is_pending() {
                idle::note(interest.reason(self.fd));
            }
            progress
        })
        .await
    }
}
