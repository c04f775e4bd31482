//! The queues from which workers steal: crossbeam's, behind the few operations that the scheduler needs.
//!
//! Stealing uses a `thread_local!` of crossbeam's, so it is never inlined into code that may change threads.

use std::cell::UnsafeCell;
use std::collections::VecDeque;

use crossbeam_deque::Steal;

use crate::task::Runnable;

/// `Retry` means that the attempt lost a race, not that the queue is empty.
fn settle(attempt: impl Fn() -> Steal<Runnable>) -> Option<Runnable> {
    std::iter::repeat_with(attempt).find(|steal| !steal.is_retry())?.success()
}

/// The owner's end of a worker's deque, where the newest entry is.
pub(crate) enum Deque {
    Shared(crossbeam_deque::Worker<Runnable>, Stealer),
    /// A worker with no thieves, as a rank that is bound to one core has, needs no fences.
    Private(UnsafeCell<VecDeque<Runnable>>),
}

/// Calls a method of a private deque.
macro_rules! private {
    ($entries:ident.$($call:tt)*) => {
        // SAFETY: a deque is not `Sync`, and the call reaches no code of ours, so this is the only reference.
        unsafe { &mut *$entries.get() }.$($call)*
    };
}

impl Deque {
    pub fn new(has_thieves: bool) -> (Self, Stealer) {
        let deque = crossbeam_deque::Worker::new_lifo();
        let [own, others] = [(); 2].map(|()| Stealer(deque.stealer()));
        (if has_thieves { Self::Shared(deque, own) } else { Self::Private(UnsafeCell::default()) }, others)
    }

    #[inline(always)]
    pub fn push(&self, ult: Runnable) {
        match self {
            Self::Shared(deque, _) => deque.push(ult),
            Self::Private(entries) => private!(entries.push_back(ult)),
        }
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<Runnable> {
        match self {
            Self::Shared(deque, _) => deque.pop(),
            Self::Private(entries) => private!(entries.pop_back()),
        }
    }

    #[inline]
    pub fn take_oldest(&self) -> Option<Runnable> {
        match self {
            Self::Shared(_, stealer) => stealer.steal(),
            Self::Private(entries) => private!(entries.pop_front()),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Shared(deque, _) => deque.len(),
            Self::Private(entries) => private!(entries.len()),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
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
        settle(|| if let Deque::Shared(own, _) = own { self.0.steal_batch_and_pop(own) } else { self.0.steal() })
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
        settle(|| if let Deque::Shared(own, _) = own { self.0.steal_batch_and_pop(own) } else { self.0.steal() })
    }
}
