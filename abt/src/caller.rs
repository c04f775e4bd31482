//! Who is calling: a ULT, a tasklet or a foreign thread, and on which stream.

use roving_sync::wait::host::can_suspend;
use roving_ult::ext;

use crate::ffi::Error;
use crate::runtime;
use crate::stream::Stream;
use crate::thread::{Role, Thread};

/// The calling unit, if we have a record of it already.
#[inline(always)]
pub fn known() -> Option<&'static Thread> {
    Thread::known(ext::current()?)
}

/// The calling ULT or tasklet.
#[inline(always)]
pub fn thread() -> Result<&'static Thread, Error> {
    runtime::check_initialized()?;
    let ult = ext::current().ok_or(Error::INV_XSTREAM)?;
    Ok(Thread::known(ult).unwrap_or_else(Thread::adopt_caller))
}

/// The calling ULT.
#[inline(always)]
pub fn ult() -> Result<&'static Thread, Error> {
    thread().and_then(|thread| Error::INV_THREAD.unless(thread.role != Role::Tasklet).map(|()| thread))
}

/// The calling ULT, which is about to suspend. It must not be inside a pool's or a tool's callback.
#[inline(always)]
pub fn suspendable() -> Result<&'static Thread, Error> {
    thread().and_then(|thread| Error::INV_THREAD.unless(can_suspend()).map(|()| thread))
}

/// The caller's stream.
#[inline(always)]
pub fn stream() -> Result<&'static Stream, Error> {
    Stream::current().map_or_else(Stream::adopt_worker, Ok)
}

#[inline]
pub fn is_tasklet() -> bool {
    known().is_some_and(|thread| thread.role == Role::Tasklet)
}
