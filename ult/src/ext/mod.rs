//! The scheduler's mechanism, for the C library and for diagnosis. It is not a stable interface.
//!
//! A raw unit follows a [`Pool`] or is pinned to a worker. Shutdown does not wait for it: whoever made it must see to
//! it that it is done, or never touched again, by then.
#![allow(unsafe_code)]

mod listen;
mod run;
mod successor;
mod units;

pub use listen::wait_for_queues;
pub use run::{as_waiting, collect, current, exit, keep_modes, next_deadline, pick, run_one, suspend, yield_running};
pub use run::{hand_over_in_lane, join_in_lane, joiners_from, name_successor, open_lane, yield_in_lane};
pub use successor::Successor;
pub use units::{Home, Spec, StackSpec, WorkerRef, add_worker, create, create_at_hand, revive};

pub use crate::pool::{End, Marks, Policy, Pool, Queue, Stage, Why};
pub use crate::stack::bounds::Stack;
pub use crate::task::allocator::all_ults;
pub use crate::task::observe::{Audience, Event, Observer, emit, set_observer};
pub use crate::task::{Body, Payload, Runnable, Ult, UltRef};
pub use crate::timekeeper::timekeepers;
pub use crate::worker::alone::has_worker_to_itself;
pub use crate::worker::extra::ExtraWorker;
pub use crate::worker::scheduler::set_shutdown_hook;
pub use crate::worker::short_cuts::child::Child;
pub use crate::worker::switch::{Action, Pick};

/// Whether shutdown waits for no ULT but the caller. A ULT that only serves others polls this, and then ends.
pub fn is_last_at_shutdown() -> bool {
    crate::worker::life::Worker::current().is_some_and(|worker| worker.shared.drains_its_last())
}
