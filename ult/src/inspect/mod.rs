//! Looking at workers and ULTs from outside, for diagnosis. It is not a stable interface.
//!
//! Nothing here stops a ULT or needs a worker's help, so it works while every worker is stuck. What is not atomic is
//! read through the kernel, with [`peek`], so the worst that a race can do is to give a stale answer.
#![allow(unsafe_code)]

mod debugger;
mod memory;
pub mod panics;
mod stacks;
mod workers;

pub use debugger::link_debugger_support;
pub use memory::{lock_holder, peek};
pub use stacks::{Frames, Occupants, read_suspended, saved_registers};
pub use workers::{Totals, WorkerView, count_progress, is_idle_unit, set_observer, totals, workers};

pub use crate::context::Registers;
pub use crate::task::all_ults;
pub use crate::task::clock::advance_clock;
pub use crate::task::observe::{Audience, Event};
pub use crate::task::wait::Wait;
pub use crate::timekeeper::timekeepers;
