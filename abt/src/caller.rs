//! Who is calling: a ULT, a tasklet or a foreign thread, and on which stream.

use roving_sync::wait::host::can_suspend;
use roving_ult::ext::{self, Ult, Worker};

use crate::ffi::Error;
use crate::runtime;
use crate::stream::Stream;
use crate::thread::{Role, Thread};

/// The core's descriptor of the calling unit. It must not be kept beyond that unit's end.
#[inline(always)]
pub fn core() -> Option<&'static Ult> {
    // SAFETY: a descriptor stays where it is while its unit runs.
    ext::with_current(|ult| unsafe { &*std::ptr::from_ref(ult) })
}

/// The worker of a caller that may suspend. It must not be used once the caller has done so.
#[inline(always)]
pub fn worker() -> Option<&'static Worker> {
    // SAFETY: no caller keeps it.
    unsafe { Worker::of_caller() }
}

/// See [`Worker::collect`].
#[inline(always)]
pub fn collect() -> bool {
    worker().is_some_and(Worker::collect)
}

/// The calling unit, if we have a record of it already.
#[inline(always)]
pub fn known() -> Option<&'static Thread> {
    Thread::known(core()?)
}

/// The calling ULT or tasklet.
#[inline(always)]
pub fn thread() -> Result<&'static Thread, Error> {
    runtime::check_initialized()?;
    let ult = core().ok_or(Error::INV_XSTREAM)?;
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
