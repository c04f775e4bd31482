//! `ABT_rwlock`. As in Argobots, a reader never waits for a writer that is itself waiting, so it may lock twice.

use roving_sync::RawRwLock;

use super::{refuse_tasklet, waiting_on};
use crate::ffi::{Error, Handle, Kind, Object, Out, Status};
use crate::tool::SyncKind;

impl Object for RawRwLock {
    const KIND: Kind = Kind::Rwlock;
    const INVALID: Error = Error::INV_RWLOCK;
}

fn acquire<R>(lock: &RawRwLock, how: impl FnOnce(&RawRwLock) -> R) -> Status {
    refuse_tasklet(Error::RWLOCK)?;
    waiting_on(SyncKind::RwLock, lock, || how(lock));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_rwlock_create(created: Out<Handle<RawRwLock>>) -> Status {
    created.create(|| Ok(RawRwLock::new()))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_rwlock_free(lock: Out<Handle<RawRwLock>>) -> Status {
    lock.free()
}

#[unsafe(no_mangle)]
extern "C" fn ABT_rwlock_rdlock(lock: Handle<RawRwLock>) -> Status {
    acquire(lock.get()?, RawRwLock::read_recursive)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_rwlock_wrlock(lock: Handle<RawRwLock>) -> Status {
    acquire(lock.get()?, |lock| lock.write_until(None))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_rwlock_unlock(lock: Handle<RawRwLock>) -> Status {
    let lock = lock.get()?;
    Error::RWLOCK.unless(lock.is_locked())?;
    // SAFETY: it is held in that mode, and the C caller answers for being a holder.
    unsafe { if lock.is_locked_exclusive() { lock.unlock_write() } else { lock.unlock_read() } };
    Ok(())
}
