//! What the synchronisation objects need to know about their caller.

/// The type of object that a unit waits on.
pub enum SyncKind {
    Mutex,
    Cond,
    RwLock,
    Eventual,
    Future,
    Barrier,
}

#[inline]
pub fn is_tasklet() -> bool {
    false
}

#[inline]
pub fn note_unlock() {}

#[inline]
pub fn waiting_on<R>(_kind: SyncKind, _object: *const (), wait: impl FnOnce() -> R) -> R {
    wait()
}
