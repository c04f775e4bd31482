//! Blocking MPI calls that suspend only their caller: a ULT yields, and an OS thread sleeps.
//!
//! ```standalone_crate
//! roving_mpi::run(|mpi| -> roving_mpi::Result<()> {
//!     let world = mpi.world();
//!     let (next, previous) = ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
//!     let mut token = 0;
//!     world.sendrecv(&world.rank(), next, 0, &mut token, previous, 0)?;
//!     assert_eq!(token, previous);
//!     Ok(())
//! });
//! ```
//!
//! This crate depends on `roving` and on rsmpi, whose buffers, datatypes, operations and communicators it accepts.

mod blocking;
mod buffer;
mod collective;
mod comm;
mod creation;
mod element;
#[doc(hidden)]
pub mod engine;
mod error;
mod file;
#[doc(hidden)]
pub mod gate;
mod grid;
mod job;
mod lending;
mod library;
#[doc(hidden)]
pub mod offload;
mod order;
mod point_to_point;
#[doc(hidden)]
pub mod raw;
#[doc(hidden)]
pub mod reason;
mod receive;
mod request;
mod scope;
mod status;
mod subarray;
mod team;
pub mod testing;
mod timeout;
#[doc(hidden)]
pub mod watch;
mod window;

pub use comm::Comm;
pub use element::{Element, Integer};
pub use error::{Error, ErrorKind, Result};
pub use file::File;
pub use grid::{balanced_dimensions, null_rank};
pub use job::{abort, run, run_with};
pub use library::Mpi;
pub use mpi::collective::SystemOperation;
pub use mpi::{self as rsmpi, Rank, Tag};
pub use request::{Request, wait_all, wait_any, wait_some};
pub use roving::ThreadLevel;
pub use scope::{Scope, ScopedRequest, scope};
pub use status::{Any, Select, Status};
pub use subarray::{Subarray, View, ViewMut};
pub use team::{Team, TeamConfig};
pub use window::{Access, Context, Strided, Window};

/// The manual's examples. `make test-mpi` runs these, and all the others, on two ranks.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/mpi.md")]
    struct Mpi;
    #[doc = include_str!("../../docs/teams.md")]
    struct Teams;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../../docs/grids.md")]
    struct Grids;
}
