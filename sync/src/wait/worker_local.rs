//! A value for each worker, made when that worker first needs it.

use std::sync::OnceLock;

use roving_pthread::CachePadded;

use super::host::worker_number;

type Row<T> = Box<[OnceLock<Box<CachePadded<T>>>]>;

/// Values by *slot*. Each worker has a slot, and all other threads share slot zero.
#[derive(Debug)]
pub struct WorkerLocal<T> {
    /// Row `r` has the `2^r` slots from `2^r - 1` on. A worker's number is below `2^16`.
    rows: [OnceLock<Row<T>>; 17],
}

/// The calling thread's slot in every [`WorkerLocal`].
#[inline]
pub fn own_slot() -> usize {
    worker_number().map_or(0, |worker| worker + 1)
}

impl<T> WorkerLocal<T> {
    /// With no values.
    #[allow(clippy::new_without_default, reason = "statics need a `const` constructor")]
    pub const fn new() -> Self {
        Self { rows: [const { OnceLock::new() }; _] }
    }

    /// The value of a slot, which `make` makes if there is none yet.
    #[inline]
    pub fn get_or_init(&self, slot: usize, make: impl FnOnce() -> T) -> &T {
        let row = (slot + 1).ilog2();
        let places = self.rows[row as usize].get_or_init(|| (0..1 << row).map(|_| OnceLock::new()).collect());
        places[slot + 1 - (1 << row)].get_or_init(|| Box::new(CachePadded::new(make())))
    }

    /// The value of a slot, if it has been made.
    #[inline]
    pub fn get(&self, slot: usize) -> Option<&T> {
        let row = (slot + 1).ilog2();
        Some(self.rows[row as usize].get()?[slot + 1 - (1 << row)].get()?)
    }

    /// Every value that has been made.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.rows.iter().filter_map(OnceLock::get).flatten().filter_map(|place| Some(&***place.get()?))
    }
}
