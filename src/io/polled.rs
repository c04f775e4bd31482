//! The adapter that makes any pollable descriptor yield instead of block.
#![allow(unsafe_code)]

use std::fmt;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use roving_pthread::shim::deadline_after;

use super::Interest;
use super::reactor::Registration;
use super::readiness::{Operation, StreamRead};

/// A pipe, Unix socket, terminal or other pollable descriptor whose calls make a ULT yield and an OS thread sleep.
///
/// It is [`Read`] and [`Write`] if `T` is, and so is a shared reference to it, so one ULT can read while another
/// writes. Other calls go through [`read_with`](Self::read_with) and [`write_with`](Self::write_with).
///
/// ```
/// use std::io::{Read, Write};
/// use roving::io::Polled;
///
/// let (reader, writer) = std::io::pipe()?;
/// Polled::new(writer)?.write_all(b"hello")?;
/// let mut text = String::new();
/// Polled::new(reader)?.read_to_string(&mut text)?;
/// assert_eq!(text, "hello");
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Polled<T> {
    /// Declared first, so that it is dropped while the descriptor is still open.
    registration: Registration,
    inner: T,
    read_timeout: Timeout,
    write_timeout: Timeout,
}

impl<T: AsFd> Polled<T> {
    /// Takes `inner` over, and puts it in nonblocking mode, which its duplicates in any process share.
    ///
    /// Fails for a file on disk, which is the business of [`fs`](crate::fs).
    pub fn new(inner: T) -> io::Result<Self> {
        let polled = Self::from_nonblocking(inner)?;
        set_nonblocking(polled.as_fd(), true)?;
        Ok(polled)
    }

    pub(crate) fn from_nonblocking(inner: T) -> io::Result<Self> {
        let registration = Registration::lasting(inner.as_fd().as_raw_fd())?;
        Ok(Self { registration, inner, read_timeout: Timeout::default(), write_timeout: Timeout::default() })
    }

    /// Gives the descriptor back, in blocking mode.
    pub fn into_inner(self) -> io::Result<T> {
        set_nonblocking(self.as_fd(), false)?;
        Ok(self.inner)
    }
}

impl<T> Polled<T> {
    /// What it wraps, for calls that do not wait.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Makes each later blocking read fail with [`TimedOut`](ErrorKind::TimedOut) after this long. Zero is an error.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.read_timeout.set(timeout)
    }

    /// The same for writes.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.write_timeout.set(timeout)
    }

    /// The timeout of reads.
    pub fn read_timeout(&self) -> Option<Duration> {
        self.read_timeout.get()
    }

    /// The timeout of writes.
    pub fn write_timeout(&self) -> Option<Duration> {
        self.write_timeout.get()
    }

    /// Repeats `call`, such as an `accept` or a `recv_from`, until it does not fail with
    /// [`WouldBlock`](ErrorKind::WouldBlock), and waits for input in between.
    pub fn read_with<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.reading(|| call(&self.inner))
    }

    /// The same for a call that needs room for output.
    pub fn write_with<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.registration.run(Interest::WRITE, self.write_timeout.deadline(), || call(&self.inner))
    }

    /// The async form of [`read_with`](Self::read_with). It has no timeout, and dropping it loses nothing.
    pub async fn read_with_async<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.registration.run_async(Interest::READ, || call(&self.inner)).await
    }

    /// The async form of [`write_with`](Self::write_with).
    pub async fn write_with_async<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.registration.run_async(Interest::WRITE, || call(&self.inner)).await
    }

    /// A read from a TCP stream into a buffer of `capacity` bytes. A short one saves the next a system call.
    pub(crate) fn read_stream(&self, capacity: usize, read: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
        self.reading(StreamRead { capacity, read })
    }

    /// Waits until there is room for output, or an error to report.
    pub(crate) fn wait_until_writable(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.registration.run(Interest::WRITE, deadline, || Interest::WRITE.ready_on(self.registration.fd)).map(drop)
    }

    fn reading<R>(&self, operation: impl Operation<R>) -> io::Result<R> {
        self.registration.run(Interest::READ, self.read_timeout.deadline(), operation)
    }
}

impl<T: Read> Read for Polled<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.registration.run(Interest::READ, self.read_timeout.deadline(), || self.inner.read(buffer))
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.registration.run(Interest::READ, self.read_timeout.deadline(), || self.inner.read_vectored(buffers))
    }
}

impl<T: Write> Write for Polled<T> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.registration.run(Interest::WRITE, self.write_timeout.deadline(), || self.inner.write(data))
    }

    fn write_vectored(&mut self, data: &[IoSlice<'_>]) -> io::Result<usize> {
        self.registration.run(Interest::WRITE, self.write_timeout.deadline(), || self.inner.write_vectored(data))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.registration.run(Interest::WRITE, self.write_timeout.deadline(), || self.inner.flush())
    }
}

impl<'a, T> Read for &'a Polled<T>
where
    &'a T: Read,
{
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut inner = &self.inner;
        self.reading(|| inner.read(buffer))
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let mut inner = &self.inner;
        self.reading(|| inner.read_vectored(buffers))
    }
}

impl<'a, T> Write for &'a Polled<T>
where
    &'a T: Write,
{
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let mut inner = &self.inner;
        self.write_with(|_| inner.write(data))
    }

    fn write_vectored(&mut self, data: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut inner = &self.inner;
        self.write_with(|_| inner.write_vectored(data))
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut inner = &self.inner;
        self.write_with(|_| inner.flush())
    }
}

impl<T: AsFd> AsFd for Polled<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

impl<T: AsFd> AsRawFd for Polled<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl<T: fmt::Debug> fmt::Debug for Polled<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Polled").field(&self.inner).finish()
    }
}

/// Nanoseconds, or zero for none.
#[derive(Default)]
struct Timeout(AtomicU64);

impl Timeout {
    fn set(&self, timeout: Option<Duration>) -> io::Result<()> {
        if timeout == Some(Duration::ZERO) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "a timeout cannot be zero: use None to wait for ever"));
        }
        self.0.store(timeout.map_or(0, |timeout| timeout.as_nanos().try_into().unwrap_or(u64::MAX)), Relaxed);
        Ok(())
    }

    fn get(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.0.load(Relaxed))).filter(|timeout| !timeout.is_zero())
    }

    fn deadline(&self) -> Option<Instant> {
        self.get().and_then(deadline_after)
    }
}

fn set_nonblocking(fd: BorrowedFd<'_>, nonblocking: bool) -> io::Result<()> {
    // SAFETY: the descriptor is open, and this request reads one `int` through the pointer.
    match unsafe { libc::ioctl(fd.as_raw_fd(), libc::FIONBIO, &libc::c_int::from(nonblocking)) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
