//! The safe interface, which is the same on workers and on an OS thread per spawn.

pub(crate) mod builder;
pub(crate) mod current;
pub(crate) mod error;
mod for_c;
pub(crate) mod join;
pub(crate) mod local;
mod members;
pub(crate) mod os_threads;
mod request;
pub(crate) mod scope;
pub(crate) mod spawner;
pub(crate) mod unjoinable;
