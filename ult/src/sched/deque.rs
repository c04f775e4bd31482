//! The queues from which workers steal: crossbeam's, behind the few operations that the scheduler needs.
//!
//! Stealing uses a `thread_local!` of crossbeam's, so it is never inlined into code that may change threads.

use crossbeam_deque::Steal;

use crate::unit::Runnable;

/// `Retry` means that the attempt lost a race, not that the queue is empty.
fn settle(attempt: impl Fn() -> Steal<Runnable>) -> Option<Runnable> {
    std::iter::repeat_with(attempt).find(|steal| !steal.is_retry())?.success()
}

/// The owner's end of a worker's deque, where the newest entry is.
pub(crate) struct Deque(crossbeam_deque::Worker<Runnable>);

impl Deque {
    pub fn new() -> (Self, Stealer) {
        let deque = crossbeam_deque::Worker::new_lifo();
        let stealer = Stealer(deque.stealer());
        (Self(deque), stealer)
    }

    #[inline]
    pub fn push(&self, ult: Runnable) {
        self.0.push(ult);
    }

    #[inline]
    pub fn pop(&self) -> Option<Runnable> {
        self.0.pop()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The other end, where the oldest entry is.
pub(crate) struct Stealer(crossbeam_deque::Stealer<Runnable>);

impl Stealer {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(never)]
    pub fn steal(&self) -> Option<Runnable> {
        settle(|| self.0.steal())
    }

    /// Takes one entry, and moves up to half of the rest into `own`.
    #[inline(never)]
    pub fn steal_batch(&self, own: &Deque) -> Option<Runnable> {
        settle(|| self.0.steal_batch_and_pop(&own.0))
    }
}

/// Where threads that have no deque put new ULTs.
#[derive(Default)]
pub(crate) struct Injector(crossbeam_deque::Injector<Runnable>);

impl Injector {
    pub fn push(&self, ult: Runnable) {
        self.0.push(ult);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes one entry, and moves up to half of the rest into `own`.
    #[inline(never)]
    pub fn steal_batch(&self, own: &Deque) -> Option<Runnable> {
        settle(|| self.0.steal_batch_and_pop(&own.0))
    }
}
