//! What a scheduler outside the core and the worker's lane both need to know about a unit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU16};

use super::Queue;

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

/// The core writes these only in its short cuts. Whoever makes a raw unit must set them.
#[derive(Default)]
pub struct Marks {
    /// The queue to which it goes when it yields, or null.
    pub queue: AtomicPtr<Queue>,
    /// A [`Stage`].
    pub stage: AtomicU8,
    /// Unless this is zero, only its scheduler's policy may run or queue it.
    pub requests: AtomicU8,
    /// What its scheduler has learnt of it since it last blocked, which sets this to zero.
    pub hint: AtomicU16,
}

impl Marks {
    /// Its stage, as it was a moment ago.
    #[inline]
    pub fn stage(&self) -> Stage {
        [Stage::Ready, Stage::Running, Stage::Blocked, Stage::Suspended][usize::from(self.stage.load(Relaxed) & 3)]
    }

    /// For whoever has the right to run it.
    #[inline(always)]
    pub fn set_stage(&self, stage: Stage) {
        self.stage.store(stage as u8, Relaxed);
    }
}
