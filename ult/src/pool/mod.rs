//! What a worker knows of a scheduler outside the core: where its ULTs wait, and how it picks among them.
#![allow(unsafe_code)]

mod marks;
mod queue;

pub use marks::{Marks, Stage};
pub use queue::{End, Queue};

use crate::task::{Runnable, Ult};
use crate::worker::switch::Pick;

/// Why a ULT has become runnable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// It is new.
    Created,
    /// It yielded.
    Yielded,
    /// Its wait is over.
    Woken,
}

/// Keeps runnable ULTs for whichever schedulers take from it.
pub trait Pool: Sync {
    /// Takes a ULT. Any thread may call this, with no lock held. It must neither suspend nor unwind.
    ///
    /// Once the ULT can be taken it may finish, and the pool may then be freed.
    fn push(&self, ult: Runnable, why: Why);

    /// Hears that one of its ULTs has left its stack to wait. That ULT's next push is [`Why::Woken`].
    fn parking(&self, _: &Ult) {}

    /// Whether several workers would take this ULT, which is the caller.
    fn is_shared(&self, _: &Ult) -> bool {
        false
    }
}

/// A scheduler's choice of who follows a ULT that suspends.
pub trait Policy {
    /// Runs on the stack of that ULT, and must neither suspend nor unwind.
    fn pick(&self, is_yield: bool) -> Pick;

    /// Calls [`open_lane`](crate::ext::open_lane), unless the scheduler itself is needed. It must neither suspend nor unwind.
    fn open_lane(&self) {}

    /// Whether a pick might now find a ULT, after one that found [nothing](Pick::Nothing).
    fn has_work(&self) -> bool {
        true
    }
}
