//! User-level threads (ULTs) for MPI programs.
//!
//! This is the crate that a Rust program imports. It builds on `roving-pthread`, `roving-sync` and `roving-ult`, and
//! knows nothing of MPI, whose calls are in `roving-mpi`.
//!
//! ```standalone_crate
//! let _runtime = roving::Runtime::new()?;
//! let squares: Vec<_> = (0..100).map(|number| roving::spawn(move || number * number)).collect();
//! assert_eq!(squares.into_iter().map(|square| square.join().unwrap()).sum::<u32>(), 328_350);
//! # Ok::<(), roving::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Start and configure | [`Runtime`], [`settings`], [`component`] |
//! | Run ULTs | [`spawn`], [`scope`], [`Builder`] |
//! | Share data | [`sync`], [`ult_local!`] |
//! | Do I/O | [`net`], [`io`], [`fs`] |
//! | Compute on any free core | [`compute`] |
//! | Block an OS thread | [`blocking`], [`spawn_service`] |
//! | Wait for futures | [`block_on`], [`first`] |
//! | Explain a hang | [`diagnosis`] |
//! | Test with `cargo test` | [`testing`] |
//!
//! What these pages show is stable. Items that they hide are for Roving's own crates, and any release may change them.

pub mod component;
pub mod diagnosis;
mod error;
mod fairness;
mod fork;
pub mod fs;
mod future;
pub mod io;
mod latch;
#[cfg(all(loom, feature = "loom"))]
mod model;
pub mod net;
mod offload;
mod runtime;
mod service;
pub mod settings;
pub mod testing;
#[cfg(feature = "tokio")]
pub mod tokio;

pub use error::{Error, ErrorKind};
pub use future::{First, block_on, first};
#[cfg(all(loom, feature = "loom"))]
pub use model::model;
pub use offload::compute::compute;
pub use offload::{Offloaded, blocking, blocking_async, try_blocking};
#[doc(hidden)]
pub use offload::{blocking_for, quiet_threads};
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

/// The manual's examples.
#[cfg(doctest)]
mod manual {
    #[cfg(feature = "tokio")]
    #[doc = include_str!("../docs/io.md")]
    struct Io;
    #[doc = include_str!("../docs/primitives.md")]
    struct Primitives;
    #[doc = include_str!("../docs/rust.md")]
    struct Rust;
    #[doc = include_str!("../docs/settings.md")]
    struct Settings;
    #[doc = include_str!("../docs/wait-sync.md")]
    struct WaitSync;
}

/// Using Roving must add no impl that makes a program's types ambiguous.
///
/// ```standalone_crate
/// extern crate roving;
/// assert_eq!(3_u64, (1..3_u64).sum());
/// assert_eq!(Vec::<i32>::new(), []);
/// ```
#[cfg(doctest)]
struct Inference;
