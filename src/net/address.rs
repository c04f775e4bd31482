//! Turns names into addresses, without holding up a worker.

use std::io::{self, ErrorKind};
use std::net::{self, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

use roving_sync::wait::{WaitClass, WaitKind};

use crate::offload::blocking_for;

static LOOKING_UP: WaitKind = WaitKind::plain("name look-up", WaitClass::Idle);

/// What `std::net::ToSocketAddrs` accepts, but a host name is looked up on the offload pool, and a number is not.
///
/// ```
/// use roving::net::ToSocketAddrs;
///
/// assert_eq!("[::1]:80".to_socket_addrs()?.next().unwrap().port(), 80);
/// # Ok::<(), std::io::Error>(())
/// ```
pub trait ToSocketAddrs {
    /// The addresses that this stands for.
    fn to_socket_addrs(&self) -> io::Result<std::vec::IntoIter<SocketAddr>>;
}

fn resolve(
    name: &(impl net::ToSocketAddrs + Sync + ?Sized),
    is_numeric: bool,
) -> io::Result<std::vec::IntoIter<SocketAddr>> {
    let addresses = || Ok(name.to_socket_addrs()?.collect::<Vec<_>>().into_iter());
    if is_numeric { addresses() } else { blocking_for(&LOOKING_UP.with([0; 3]), addresses)? }
}

macro_rules! addresses {
    ($($($type:ty),+ => $is_numeric:expr;)*) => {$($(
        impl ToSocketAddrs for $type {
            fn to_socket_addrs(&self) -> io::Result<std::vec::IntoIter<SocketAddr>> {
                let is_numeric: fn(&Self) -> bool = $is_numeric;
                resolve(self, is_numeric(self))
            }
        }
    )+)*};
}

addresses! {
    SocketAddr, SocketAddrV4, SocketAddrV6, (IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16) => |_| true;
    str, String => |text| text.parse::<SocketAddr>().is_ok();
    (&str, u16), (String, u16) => |(host, _)| host.parse::<IpAddr>().is_ok();
}

impl ToSocketAddrs for [SocketAddr] {
    fn to_socket_addrs(&self) -> io::Result<std::vec::IntoIter<SocketAddr>> {
        resolve(&self, true)
    }
}

impl<T: ToSocketAddrs + ?Sized> ToSocketAddrs for &T {
    fn to_socket_addrs(&self) -> io::Result<std::vec::IntoIter<SocketAddr>> {
        (**self).to_socket_addrs()
    }
}

/// The first success among the addresses, or else the last failure.
pub(super) fn try_each<T>(
    addresses: impl ToSocketAddrs,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut failure = None;
    for address in addresses.to_socket_addrs()? {
        match attempt(address) {
            Err(error) => failure = Some(error),
            success => return success,
        }
    }
    Err(failure.unwrap_or_else(|| io::Error::new(ErrorKind::InvalidInput, "there is no address to try")))
}
