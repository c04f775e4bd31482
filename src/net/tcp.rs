//! TCP streams and listeners, shaped like those of `std::net`.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::{self, Shutdown, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use roving_pthread::shim::deadline_after;
use socket2::{Domain, SockRef, Socket, Type};

use super::address::{ToSocketAddrs, try_each};
use crate::io::Polled;

/// Defines methods that pass straight to the `std` socket, since they never wait.
macro_rules! delegate {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty)?) -> $result:ty;)*) => {
        $($(#[$doc])* pub fn $name(&self $(, $argument: $type)?) -> io::Result<$result> {
            self.0.get_ref().$name($($argument)?)
        })*
    };
}

/// A TCP connection. A ULT that has to wait yields, and an OS thread sleeps.
///
/// `&TcpStream` reads and writes too, so two ULTs can share one. See [`net`](crate::net) for an example.
#[derive(Debug)]
pub struct TcpStream(Polled<net::TcpStream>);

impl TcpStream {
    /// Connects to the first of the addresses that answers.
    pub fn connect(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        try_each(addresses, |address| Self::connect_until(address, None))
    }

    /// Connects, or fails with [`TimedOut`](ErrorKind::TimedOut).
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> io::Result<Self> {
        if timeout.is_zero() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "a timeout cannot be zero"));
        }
        Self::connect_until(*address, deadline_after(timeout))
    }

    fn connect_until(address: SocketAddr, deadline: Option<Instant>) -> io::Result<Self> {
        let socket = new_socket(address)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let stream = Self(Polled::from_nonblocking(socket.into())?);
        stream.0.wait_until_writable(deadline)?;
        stream.take_error()?.map_or(Ok(stream), Err)
    }

    /// Takes over a `std` stream, and puts it in nonblocking mode.
    pub fn from_std(stream: net::TcpStream) -> io::Result<Self> {
        Polled::new(stream).map(Self)
    }

    /// Turns it into a blocking `std` stream.
    pub fn into_std(self) -> io::Result<net::TcpStream> {
        self.0.into_inner()
    }

    /// A second handle to the same connection, which starts with the same timeouts.
    pub fn try_clone(&self) -> io::Result<Self> {
        let clone = Polled::from_nonblocking(self.0.get_ref().try_clone()?)?;
        clone.set_read_timeout(self.0.read_timeout())?;
        clone.set_write_timeout(self.0.write_timeout())?;
        Ok(Self(clone))
    }

    /// Waits for data like a read, but leaves it to be read again.
    pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_with(|stream| stream.peek(buffer))
    }

    /// The async form of a read. It has no timeout, and dropping it loses nothing.
    pub async fn read_async(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_with_async(|mut stream| stream.read(buffer)).await
    }

    /// The async form of a write. If it is dropped, nothing was written.
    pub async fn write_async(&self, data: &[u8]) -> io::Result<usize> {
        self.0.write_with_async(|mut stream| stream.write(data)).await
    }

    /// Makes each later read fail with [`TimedOut`](ErrorKind::TimedOut) after this long. Zero is an error.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.set_read_timeout(timeout)
    }

    /// The same for writes.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.set_write_timeout(timeout)
    }

    /// The timeout of reads.
    pub fn read_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.read_timeout())
    }

    /// The timeout of writes.
    pub fn write_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.write_timeout())
    }

    delegate! {
        /// The address of this end.
        fn local_addr() -> SocketAddr;
        /// The address of the other end.
        fn peer_addr() -> SocketAddr;
        /// Closes one direction or both, which also ends the waits in that direction.
        fn shutdown(how: Shutdown) -> ();
        /// Turns Nagle's algorithm off or on.
        fn set_nodelay(nodelay: bool) -> ();
        /// Whether Nagle's algorithm is off.
        fn nodelay() -> bool;
        /// Sets the time to live of outgoing packets.
        fn set_ttl(ttl: u32) -> ();
        /// The time to live of outgoing packets.
        fn ttl() -> u32;
        /// Takes the socket's pending error.
        fn take_error() -> Option<io::Error>;
    }
}

impl Read for &TcpStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        self.0.read_stream(buffer.len(), || self.0.get_ref().read(buffer))
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        (&self.0).read_vectored(buffers)
    }
}

impl Write for &TcpStream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        (&self.0).write(data)
    }

    fn write_vectored(&mut self, data: &[IoSlice<'_>]) -> io::Result<usize> {
        // The kernel refuses more slices than this, where a short write is what the caller expects.
        let data = &data[..data.len().min(libc::UIO_MAXIOV as usize)];
        self.0.write_with(|stream| SockRef::from(stream).send_vectored_with_flags(data, libc::MSG_NOSIGNAL))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for TcpStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        (&*self).read_vectored(buffers)
    }
}

impl Write for TcpStream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        (&*self).write(data)
    }

    fn write_vectored(&mut self, data: &[IoSlice<'_>]) -> io::Result<usize> {
        (&*self).write_vectored(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A TCP socket that accepts connections. A ULT that has to wait yields, and an OS thread sleeps.
///
/// See [`net`](crate::net) for an example.
#[derive(Debug)]
pub struct TcpListener(Polled<net::TcpListener>);

impl TcpListener {
    /// Listens on the first of the addresses that can be bound, with the longest backlog that the system allows.
    pub fn bind(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        try_each(addresses, |address| {
            let socket = new_socket(address)?;
            socket.set_reuse_address(true)?;
            socket.bind(&address.into())?;
            socket.listen(i32::MAX)?;
            Polled::from_nonblocking(socket.into()).map(Self)
        })
    }

    /// Takes over a `std` listener, and puts it in nonblocking mode.
    pub fn from_std(listener: net::TcpListener) -> io::Result<Self> {
        Polled::new(listener).map(Self)
    }

    /// Turns it into a blocking `std` listener.
    pub fn into_std(self) -> io::Result<net::TcpListener> {
        self.0.into_inner()
    }

    /// A second handle to the same socket.
    pub fn try_clone(&self) -> io::Result<Self> {
        Polled::from_nonblocking(self.0.get_ref().try_clone()?).map(Self)
    }

    /// Waits for a connection.
    ///
    /// If the process is out of descriptors this fails with `EMFILE`, and the connection stays queued for a later call.
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.0.read_with(accept_now)
    }

    /// The async form of [`accept`](Self::accept). Dropping it loses no connection.
    pub async fn accept_async(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.0.read_with_async(accept_now).await
    }

    /// Accepts connections for ever.
    pub fn incoming(&self) -> impl Iterator<Item = io::Result<TcpStream>> {
        std::iter::repeat_with(|| self.accept().map(|(stream, _)| stream))
    }

    delegate! {
        /// The address that it listens on.
        fn local_addr() -> SocketAddr;
        /// Sets the time to live of outgoing packets.
        fn set_ttl(ttl: u32) -> ();
        /// The time to live of outgoing packets.
        fn ttl() -> u32;
        /// Takes the socket's pending error.
        fn take_error() -> Option<io::Error>;
    }
}

fn new_socket(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)
}

fn accept_now(listener: &net::TcpListener) -> io::Result<(TcpStream, SocketAddr)> {
    let (socket, peer) = SockRef::from(listener).accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
    let peer = peer.as_socket().ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "the listener is not TCP"))?;
    Ok((TcpStream(Polled::from_nonblocking(socket.into())?), peer))
}

macro_rules! descriptor {
    ($($type:ty),*) => {$(
        impl AsFd for $type {
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.0.as_fd()
            }
        }

        impl AsRawFd for $type {
            fn as_raw_fd(&self) -> RawFd {
                self.0.as_raw_fd()
            }
        }
    )*};
}

descriptor!(TcpStream, TcpListener);
