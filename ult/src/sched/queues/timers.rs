//! The deadlines of the ULTs that parked on one worker. The earliest is how long that worker may sleep.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Instant;

use roving_pthread::shim::{Mutex, MutexGuard};

/// A deadline, and the ULT's id to make it unique.
type Key = (Instant, usize);

/// Only the worker adds and fires. The lock is for a ULT that has migrated by the time that it cancels.
#[derive(Default)]
pub(crate) struct Timers(Mutex<BTreeMap<Key, Waker>>);

impl Timers {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Key, Waker>> {
        self.0.lock().expect("nothing panics while it holds the timers")
    }

    pub fn add(&self, key: Key, waker: Waker) {
        self.lock().insert(key, waker);
    }

    pub fn cancel(&self, key: Key) {
        let _waker = self.lock().remove(&key);
    }

    pub fn earliest(&self) -> Option<Instant> {
        self.lock().first_key_value().map(|(key, _)| key.0)
    }

    /// Wakes the ULTs whose deadlines are `due`, and returns the earliest deadline left.
    pub fn fire(&self, due: impl Fn(Instant) -> bool) -> Option<Instant> {
        loop {
            let mut timers = self.lock();
            let first = timers.first_entry()?;
            if !due(first.key().0) {
                return Some(first.key().0);
            }
            let waker = first.remove();
            drop(timers);
            waker.wake();
        }
    }
}
