//! A private first-in, first-out queue of ULTs, linked through their descriptors.

use std::cell::Cell;
use std::ptr::NonNull;

use crate::task::{Runnable, Ult};

/// A queue for one thread at a time, which never allocates.
#[derive(Default)]
pub(crate) struct Fifo {
    head: Cell<Option<NonNull<Ult>>>,
    /// Meaningful only while there is a head.
    tail: Cell<Option<NonNull<Ult>>>,
}

impl Fifo {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.head.get().is_none()
    }

    #[inline]
    pub fn push(&self, ult: Runnable) {
        ult.next.set(None);
        let ult = Some(ult.into_raw());
        match (self.head.get(), self.tail.replace(ult)) {
            // SAFETY: the queue owns the `Runnable` of its tail.
            (Some(_), Some(tail)) => unsafe { tail.as_ref() }.next.set(ult),
            _ => self.head.set(ult),
        }
    }

    #[inline]
    pub fn front(&self) -> Option<&Ult> {
        // SAFETY: the queue owns the `Runnable` of its head, and the descriptor outlives that.
        self.head.get().map(|head| unsafe { head.as_ref() })
    }

    #[cold]
    #[inline(never)]
    pub fn prefetch_front(&self) {
        if let Some(front) = self.front() {
            // SAFETY: the queue owns its `Runnable`.
            unsafe { front.prefetch(front.next.get()) };
        }
    }

    /// Takes out all that it holds.
    pub fn take(&self) -> Self {
        Self { head: self.head.take().into(), tail: self.tail.clone() }
    }

    /// Pushes `ult` and pops the front.
    ///
    /// # Safety
    ///
    /// The queue must not be empty.
    #[inline(always)]
    pub unsafe fn rotate(&self, ult: Runnable) -> Runnable {
        // SAFETY: there is a head, and so a tail. The queue owns their `Runnable`s, and gives up the head's.
        unsafe {
            let front = Runnable::from_raw(self.head.get().unwrap_unchecked());
            ult.next.set(None);
            let ult = Some(ult.into_raw());
            self.tail.replace(ult).unwrap_unchecked().as_ref().next.set(ult);
            self.head.set(front.next.get());
            front
        }
    }

    #[inline]
    pub fn pop(&self) -> Option<Runnable> {
        // SAFETY: the queue owns the `Runnable` of its head, and gives it up.
        let ult = unsafe { Runnable::from_raw(self.head.get()?) };
        self.head.set(ult.next.get());
        Some(ult)
    }
}
