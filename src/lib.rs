//! User-level threads (ULTs) for MPI programs.
//!
//! This is the crate that a Rust program imports. It builds on `roving-pthread`, `roving-sync` and `roving-ult`, and
//! knows nothing of MPI, whose calls are in `roving-mpi`.

pub mod component;
mod error;
mod fairness;
mod fork;
pub mod fs;
mod future;
pub mod io;
mod latch;
pub mod net;
mod offload;
mod runtime;
mod service;
pub mod settings;
#[cfg(feature = "tokio")]
pub mod tokio;

pub use error::{Error, ErrorKind};
pub use future::{First, block_on, first};
#[doc(hidden)]
pub use offload::blocking_for;
pub use offload::{Offloaded, blocking, blocking_async, try_blocking};
pub use roving_pthread::is_thread_main;
#[doc(inline)]
pub use roving_sync as sync;
pub use roving_ult::{Builder, JoinHandle, LocalKey, NoSuspend, Scope, ScopedJoinHandle, SpawnError, ult_local};
pub use roving_ult::{current_name, current_worker, is_primary, is_ult, no_suspend, rearm_overflow_report};
pub use roving_ult::{scope, sleep, sleep_until, spawn, spawn_local, spawn_migrating, spawn_on, yield_now};
#[doc(hidden)]
pub use runtime::{Collectives, Components};
pub use runtime::{Runtime, RuntimeBuilder};
pub use service::{ServiceHandle, spawn_service};
pub use settings::{Settings, ThreadLevel};
