//! Who is going to wait for a ULT's end: one joiner, or the owner of its group.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Ult;
use crate::worker::life::Worker;

/// ULTs that one caller waits for together. The reason of that wait has this address as its first detail.
pub(crate) struct Group {
    /// That caller, if it is a ULT. It outlives the group.
    owner: Option<&'static Ult>,
}

impl Group {
    /// # Safety
    ///
    /// The caller must drop it before it ends.
    #[inline]
    pub unsafe fn of_caller() -> Self {
        Self { owner: Worker::current().map(Worker::running) }
    }
}

/// Null, a [`Group`], or a joiner marked with [`JOINER`]. Either lasts for as long as the ULT runs with this set.
#[derive(Default)]
pub(crate) struct AwaitedBy(AtomicPtr<Group>);

const JOINER: usize = 1;

impl AwaitedBy {
    /// # Safety
    ///
    /// The group must last until the ULT has ended or has called [`clear`](Self::clear).
    #[inline(always)]
    pub unsafe fn set_group(&self, group: *const Group) {
        self.0.store(group.cast_mut(), Relaxed);
    }

    #[inline(always)]
    pub fn clear(&self) {
        self.0.store(ptr::null_mut(), Relaxed);
    }

    #[inline(always)]
    pub fn is_group(&self, group: &Group) -> bool {
        ptr::eq(self.0.load(Relaxed), group)
    }
}

impl Ult {
    /// Records that the caller is about to wait for its end, in place of whoever was recorded, unless the caller is
    /// on another worker and so of less interest.
    ///
    /// # Safety
    ///
    /// The caller must not end before it is done.
    #[inline]
    pub unsafe fn note_joiner(&self) {
        let home = self.resident_on.get();
        if let Some(worker) = Worker::suspendable()
            && (home.is_null() || ptr::eq(home, worker.remote()) || self.awaited_by.0.load(Relaxed).is_null())
        {
            let joiner = ptr::from_ref(worker.running()).map_addr(|address| address | JOINER);
            // Release: pairs with the acquire in `awaiter`.
            self.awaited_by.0.store(joiner.cast_mut().cast(), Release);
        }
    }

    /// The ULT that is going to wait for it, and the address that the reason of that wait will give.
    ///
    /// # Safety
    ///
    /// It must be the caller, or stay suspended while the result is in use.
    #[inline]
    pub(crate) unsafe fn awaiter(&self) -> Option<(&Ult, usize)> {
        // Acquire: pairs with the release in `note_joiner`.
        let word = self.awaited_by.0.load(Acquire);
        // SAFETY: the ULT can neither end nor leave its group meanwhile, so what the word points to lasts.
        unsafe {
            if word.addr() & JOINER == 0 {
                Some((word.as_ref()?.owner?, word.addr()))
            } else {
                Some((&*word.map_addr(|address| address - JOINER).cast(), self.id()))
            }
        }
    }
}
