//! Holds back a communicator's collectives while another communicator is being made from it.
//!
//! Every rank must start them in one order, but making a communicator starts collectives of its own at no fixed time:
//! Open MPI's `MPI_Comm_idup` from its progress loop, and the other calls from a service thread.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use roving_pthread::lock;

use crate::reason::Reason;
use crate::{Comm, engine};

#[derive(Default)]
pub(crate) struct Order {
    /// The numbers of the turns that are held, which ascend.
    turns: Mutex<VecDeque<u64>>,
    /// Whether there are any. Written under the lock.
    is_held: AtomicBool,
}

/// A place in the order. Later collectives do not start until it is dropped.
pub(crate) struct Turn(Comm, u64);

impl Turn {
    pub fn take(comm: &Comm) -> Self {
        let mut turns = lock(&comm.order().turns);
        let number = turns.back().map_or(0, |last| last + 1);
        turns.push_back(number);
        // Release: as in `drop`.
        comm.order().is_held.store(true, Release);
        Self(comm.clone(), number)
    }

    /// For a collective that only has to start. It needs no turn if nobody has one.
    #[inline]
    pub fn take_if_needed(comm: &Comm) -> Option<Self> {
        // Acquire: pairs with the release in `drop`, so that MPI sees the earlier call first.
        comm.order().is_held.load(Acquire).then(|| Self::take(comm))
    }

    pub fn is_due(&self) -> bool {
        lock(&self.0.order().turns).front() == Some(&self.1)
    }

    /// # Safety
    ///
    /// The caller must hold a pass.
    pub unsafe fn wait(&self, call: &Reason) {
        // SAFETY: the caller's promise. Whoever holds the first turn drives MPI's progress.
        unsafe { engine::wait_until(call, || self.is_due().then_some(())) }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let order = self.0.order();
        let mut turns = lock(&order.turns);
        if let Ok(place) = turns.binary_search(&self.1) {
            turns.remove(place);
        }
        // Release: pairs with the acquire in `take_if_needed`.
        order.is_held.store(!turns.is_empty(), Release);
    }
}
