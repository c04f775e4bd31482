//! The types in which entry points take their arguments and give their results.
//!
//! Each has the ABI of the C type that it stands for. They rule out null, and beyond that they trust the C caller, as
//! `abt.h` entitles them to: a handle names a live object, and a pointer is valid. That trust is given here, once.

mod error;
mod families;
mod handle;
mod pointer;
mod shared;

pub use error::{Error, Status};
pub(crate) use families::{actions, getters, object};
pub use handle::{Handle, Kind, Object};
pub use pointer::{Bool, Out, non_negative};
pub use roving_pthread::CachePadded;
pub use shared::{Counted, Kept, Link};
