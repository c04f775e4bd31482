//! What queues and schedulers need to know of a unit at every switch.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU16};

use roving_pthread::likely;
use roving_pthread::shim::Cell;
use roving_ult::ext::Ult;

use super::Queue;

pub(super) type Link = Option<NonNull<Ult>>;

/// How far along a unit is, as its scheduler sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It can run.
    Ready,
    /// It has been picked to run.
    Running,
    /// It waits for something.
    Blocked,
    /// It waits to be resumed by name. Whoever ends this stage has the right to run it.
    Suspended,
}

/// In `Marks::holder`: that queue only counts the unit as blocked.
const BLOCKED: usize = 1;

/// The start of the payload of each unit that a queue may hold.
pub struct Marks {
    /// Its neighbours, under the lock of the queue that holds it.
    pub(super) next: Cell<Link>,
    pub(super) previous: Cell<Link>,
    /// That queue, or else the one that counts it as blocked.
    pub(super) holder: AtomicPtr<Queue>,
    /// The queue to which it goes when it yields, or null.
    pub home: AtomicPtr<Queue>,
    /// A [`Stage`].
    pub stage: AtomicU8,
    /// Unless this is zero, only its scheduler's own ULT may run or queue it.
    pub requests: AtomicU8,
    /// What has been learnt of its yields since it last blocked.
    pub hint: AtomicU16,
}

impl Marks {
    #[inline(always)]
    pub fn new(home: *mut Queue, stage: Stage) -> Self {
        let (next, previous, holder) = (Cell::new(None), Cell::new(None), AtomicPtr::new(ptr::null_mut()));
        Self {
            next,
            previous,
            holder,
            home: home.into(),
            stage: (stage as u8).into(),
            requests: 0.into(),
            hint: 0.into(),
        }
    }

    #[inline(always)]
    pub(super) fn of(ult: &Ult) -> &Self {
        // SAFETY: this module is given only units that have marks, which stay where they are.
        unsafe { ult.payload().get() }
    }

    /// Its stage, as it was a moment ago.
    #[inline]
    pub fn stage(&self) -> Stage {
        match self.stage.load(Relaxed) {
            0 => Stage::Ready,
            1 => Stage::Running,
            2 => Stage::Blocked,
            _ => Stage::Suspended,
        }
    }

    /// For whoever has the right to run it.
    #[inline(always)]
    pub fn set_stage(&self, stage: Stage) {
        self.stage.store(stage as u8, Relaxed);
    }

    #[inline(always)]
    pub fn has_request(&self, requests: u8) -> bool {
        !likely(self.requests.load(Relaxed) & requests == 0)
    }

    /// For a unit that is blocked, the queue that counts it so, or null.
    #[inline(always)]
    pub fn blocked_in(&self) -> *mut Queue {
        self.holder.load(Relaxed).map_addr(|address| address ^ BLOCKED)
    }

    /// Records that queue, for whoever has the right to run the unit.
    #[inline(always)]
    pub fn set_blocked_in(&self, queue: *mut Queue) {
        self.holder.store(queue.map_addr(|address| address | BLOCKED), Relaxed);
    }
}
