//! A ban on suspending.

use std::marker::PhantomData;

use super::worker::Worker;

/// Keeps the calling ULT running until the guard is dropped, so that no other ULT runs on its worker meanwhile.
///
/// Hold it beside something that belongs to the OS thread, such as a `std` mutex guard or a borrow of a thread-local.
/// Yields then do nothing, and a wait blocks the whole worker, so it must not be for another ULT of that worker.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::{no_suspend, spawn_local, yield_now};
/// let other = spawn_local(|| ());
/// let _guard = no_suspend();
/// yield_now();
/// assert!(!other.is_finished());
/// ```
#[inline]
pub fn no_suspend() -> NoSuspend {
    let bans = Worker::current().map(|worker| &worker.host.suspension_bans);
    NoSuspend { counted: bans.inspect(|bans| bans.set(bans.get() + 1)).is_some(), _thread: PhantomData }
}

/// The guard of [`no_suspend`].
#[derive(Debug)]
#[must_use = "the ULT may suspend again as soon as the guard is dropped"]
pub struct NoSuspend {
    counted: bool,
    _thread: PhantomData<*const ()>,
}

impl Drop for NoSuspend {
    #[inline]
    fn drop(&mut self) {
        if let Some(worker) = Worker::current().filter(|_| self.counted) {
            worker.host.suspension_bans.set(worker.host.suspension_bans.get().saturating_sub(1));
        }
    }
}
