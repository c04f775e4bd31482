//! The scheduler's mechanism, for the C library and for diagnosis. It is not a stable interface.
//!
//! A raw unit follows a [`Pool`] or is pinned to a worker. Shutdown does not wait for it: whoever made it must see to
//! it that it is done, or never touched again, by then.
#![allow(unsafe_code)]

mod marks;
mod queue;
mod run;
mod successor;
mod units;

use std::sync::{Mutex, PoisonError};

pub use marks::{Marks, Stage};
pub use queue::{End, Queue, wait_for_queues};
pub use run::{as_waiting, collect, current, exit, keep_modes, next_deadline, pick, run_one, suspend, yield_running};
pub use run::{hand_over_in_lane, join_in_lane, joiners_from, name_successor, open_lane, yield_in_lane};
pub use successor::Successor;
pub use units::{Home, Spec, StackSpec, WorkerRef, add_worker, create, create_at_hand, revive};

pub use crate::memory::descriptors::all_ults;
pub use crate::memory::stacks::Stack;
pub use crate::sched::alone::has_worker_to_itself;
pub use crate::sched::child::Child;
pub use crate::sched::dispatch::{Action, Pick};
pub use crate::sched::extra::ExtraWorker;
pub use crate::unit::observe::{Audience, Event, Observer, emit, set_observer};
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
    /// Takes a ULT. Any thread may call this, with no lock held. It must neither suspend nor unwind.
    ///
    /// Once the ULT can be taken it may finish, and the pool may then be freed.
    fn push(&self, ult: Runnable, why: Why);

    /// Hears that one of its ULTs has left its stack to wait. That ULT's next push is [`Why::Woken`].
    fn parking(&self, _: &Ult) {}
}

/// A scheduler's choice of who follows a ULT that suspends.
pub trait Policy {
    /// Runs on the stack of that ULT, and must neither suspend nor unwind.
    fn pick(&self, is_yield: bool) -> Pick;

    /// Calls [`open_lane`], unless the scheduler itself is needed. It must neither suspend nor unwind.
    fn open_lane(&self) {}

    /// Whether a pick might now find a ULT, after one that found [nothing](Pick::Nothing).
    fn has_work(&self) -> bool {
        true
    }
}

/// Whether shutdown waits for no ULT but the caller. A ULT that only serves others polls this, and then ends.
pub fn is_last_at_shutdown() -> bool {
    crate::sched::worker::Worker::current().is_some_and(|worker| worker.team.drains_its_last())
}

static SHUTDOWN_HOOK: Mutex<Option<fn()>> = Mutex::new(None);

/// Sets what the primary ULT calls once its runtime has drained, while the workers still run raw units.
pub fn set_shutdown_hook(hook: Option<fn()>) {
    *SHUTDOWN_HOOK.lock().unwrap_or_else(PoisonError::into_inner) = hook;
}

pub(crate) fn run_shutdown_hook() {
    let hook = *SHUTDOWN_HOOK.lock().unwrap_or_else(PoisonError::into_inner);
    hook.inspect(|hook| hook());
}
