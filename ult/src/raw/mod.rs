//! The scheduler's mechanism, for the C library and for diagnosis. It is not a stable interface.
//!
//! A raw unit follows a [`Pool`] or is pinned to a worker. Shutdown does not wait for it: whoever made it must see to
//! it that it is done, or never touched again, by then.
#![allow(unsafe_code)]

mod run;
mod units;

pub use run::{collect, current, exit, pick, run_one, suspend};
pub use units::{Home, Spec, StackSpec, WorkerRef, add_worker, create, revive};

pub use crate::memory::descriptors::all_ults;
pub use crate::memory::stacks::Stack;
pub use crate::sched::dispatch::{Action, Pick};
pub use crate::sched::extra::ExtraWorker;
pub use crate::unit::observe::{Audience, Event, Observer, set_observer};
pub use crate::unit::{Body, Payload, Runnable, Ult, UltRef};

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
    /// Takes a ULT. Any thread may call this, with no lock held. It must not unwind, and a wait in it blocks the worker.
    ///
    /// Once the ULT can be taken it may finish, and the pool may then be freed.
    fn push(&self, ult: Runnable, why: Why);
}
