//! User-level threads: coroutines on guarded stacks, run by work-stealing workers.
//!
//! Programs use this through the `roving` crate, which adds settings and one runtime per process, and only what that
//! re-exports is a stable interface. It may depend on `roving-pthread` and `roving-sync`, and reads no environment
//! variable.
//!
//! | Module | Its job |
//! |---|---|
//! | `context` | Switching between stacks |
//! | `timekeeper` | The service thread that watches for overdue timers and unused stacks |
//! | `stack` | Stacks, their guards and the fault handler |
//! | `task` | One ULT: its descriptor, its states and its handles |
//! | `worker` | Workers: queues, switching, waiting, idling, timers, start and shutdown |
//! | `api` | The safe interface |
//! | `ext` | What the C library builds its schedulers on |
//! | `inspect` | What dumps, the watchdog and gdb see of workers and ULTs |
//!
//! Each uses only those above it.
//!
//! ```
//! let _scheduler = roving_ult::Scheduler::start(roving_ult::Config::default())?;
//! let answer = roving_ult::spawn(|| {
//!     roving_ult::yield_now();
//!     42
//! });
//! assert_eq!(answer.join().unwrap(), 42);
//! # Ok::<(), std::io::Error>(())
//! ```

mod api;
mod chain;
mod context;
#[doc(hidden)]
pub mod ext;
#[doc(hidden)]
pub mod inspect;
mod published;
mod slabs;
mod stack;
mod task;
mod timekeeper;
mod worker;

pub use api::builder::{Builder, spawn, spawn_local, spawn_migrating, spawn_on};
pub use api::current::{current_name, current_worker, is_primary, is_ult};
pub use api::current::{sleep, sleep_until, yield_now};
pub use api::error::SpawnError;
pub use api::join::JoinHandle;
pub use api::local::LocalKey;
pub use api::scope::{Scope, ScopedJoinHandle, scope};
pub use stack::faults::rearm_overflow_report;
pub use task::current::{NoSuspend, no_suspend};
#[doc(hidden)]
pub use {
    api::{os_threads::OsThreads, spawner::Spawner},
    context::Switch,
    stack::{canary::Canaries, guard::Guard},
    worker::{scheduler::Scheduler, shared::Config},
};
