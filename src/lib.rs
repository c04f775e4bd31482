//! User-level threads (ULTs) for MPI programs.
//!
//! This is the crate that a Rust program imports. It builds on `roving-pthread`, `roving-sync` and `roving-ult`, and
//! knows nothing of MPI, whose calls are in `roving-mpi`.

pub mod component;
mod error;
pub mod settings;

pub use error::{Error, ErrorKind};
pub use roving_pthread::is_thread_main;
#[doc(inline)]
pub use roving_sync as sync;
pub use settings::{Settings, ThreadLevel};
