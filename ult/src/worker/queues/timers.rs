//! The deadlines of the ULTs that parked on one worker. The earliest is how long that worker may sleep.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Instant;

use roving_pthread::shim::{Mutex, lock};

/// Who may fire a timer.
#[derive(Clone, Copy)]
pub(crate) enum Firing {
    /// Only its worker, which is also where the ULT would run.
    ByWorker,
    /// Any thread, since the ULT goes to a pool that several workers take from.
    ByAnybody,
}

/// A deadline, and the ULT's id to make it unique.
pub(crate) type Key = (Instant, usize);
type Map = BTreeMap<Key, Waker>;

/// Only the worker adds. The lock is for the timekeeper, and for a ULT that has migrated by the time that it cancels.
#[derive(Default)]
pub(crate) struct Timers(Mutex<[Map; 2]>);

impl Timers {
    pub fn add(&self, firing: Firing, key: Key, waker: Waker) {
        lock(&self.0)[firing as usize].insert(key, waker);
    }

    /// Returns whether the timer was still there.
    pub fn cancel(&self, firing: Firing, key: Key) -> bool {
        let waker = lock(&self.0)[firing as usize].remove(&key);
        waker.is_some()
    }

    pub fn earliest(&self) -> Option<Instant> {
        lock(&self.0).iter().filter_map(|timers| Some(timers.first_key_value()?.0.0)).min()
    }

    /// Wakes the ULTs that the caller may, and whose deadlines are `due`. Returns the earliest deadline left among those.
    pub fn fire(&self, caller: Firing, due: impl Fn(Instant) -> bool) -> Option<Instant> {
        loop {
            let mut timers = lock(&self.0);
            let first =
                timers[caller as usize..].iter_mut().filter_map(Map::first_entry).min_by_key(|first| *first.key())?;
            if !due(first.key().0) {
                return Some(first.key().0);
            }
            let waker = first.remove();
            drop(timers);
            waker.wake();
        }
    }
}
