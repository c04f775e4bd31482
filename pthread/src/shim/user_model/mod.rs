//! The shim for a program's loom models, which take Roving to be right and look for the program's faults.
//!
//! loom's atomics and cells cannot be built at compile time, and a program may have a `static` mutex. So the values
//! stay in `std`'s types, and each access first takes a step that loom can schedule, at the object's [`site`].
//!
//! | Module | Its job |
//! |---|---|
//! | `execution` | Telling one execution from the next |
//! | `failure` | Getting a panic to loom, and unwinding once loom has given up |
//! | `site` | What loom sees of one object |
//! | `atomic`, `blocking`, `clock`, `thread` | The stand-ins |

pub mod atomic;
mod blocking;
mod clock;
mod execution;
mod failure;
mod site;
pub mod thread;

pub(crate) use blocking::Futex;
pub use blocking::{Mutex, MutexGuard, lock};
pub use clock::{is_due, now};
pub(crate) use execution::number_in_model;
pub use execution::per_execution;
pub use failure::or_fail_model;
pub use site::Uninterrupted;
pub use thread::{check, spawn_service};

pub use crate::model_thread_local as thread_local;
