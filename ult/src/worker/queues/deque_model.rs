//! What stands for crossbeam's queues under loom, which cannot see into them.
//!
//! It promises a release and an acquire and no more, so a missing fence in the idle protocol shows. The entries sit
//! behind a mutex that loom does not know of, and change in the same step of the model as the length.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use roving_pthread::shim::atomic::AtomicUsize;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::task::Runnable;

#[derive(Default)]
pub(crate) struct Queue {
    len: AtomicUsize,
    entries: Mutex<VecDeque<Runnable>>,
}

impl Queue {
    pub fn push(&self, ult: Runnable) {
        // Release: pairs with the acquire in `take`.
        self.len.fetch_add(1, Release);
        self.entries.lock().unwrap().push_back(ult);
    }

    fn take(&self, end: fn(&mut VecDeque<Runnable>) -> Option<Runnable>) -> Option<Runnable> {
        // Acquire: pairs with the release in `push`.
        self.len.fetch_update(Acquire, Relaxed, |len| len.checked_sub(1)).ok()?;
        end(&mut self.entries.lock().unwrap())
    }

    pub fn pop(&self) -> Option<Runnable> {
        self.take(VecDeque::pop_back)
    }

    pub fn steal(&self) -> Option<Runnable> {
        self.take(VecDeque::pop_front)
    }

    pub fn take_oldest(&self) -> Option<Runnable> {
        self.steal()
    }

    pub fn steal_batch(&self, _own: &Deque) -> Option<Runnable> {
        self.steal()
    }

    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

pub(crate) type Stealer = Arc<Queue>;
pub(crate) type Injector = Queue;

pub(crate) struct Deque(Arc<Queue>);

impl Deque {
    pub fn new(_has_thieves: bool) -> (Self, Stealer) {
        let queue = Arc::<Queue>::default();
        (Self(queue.clone()), queue)
    }
}

impl std::ops::Deref for Deque {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.0
    }
}
