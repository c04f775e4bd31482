//! Roving's C library, `libabt.so.1`: the Argobots ABI of `abt.h`, and the additions in `roving.h`.
//!
//! It is a thin layer on `roving` and the crates below it. An entry point is an `extern "C"` function that checks its
//! arguments with the types in `ffi`, calls safe Rust, and returns a `Status`. A panic cannot leave such a function:
//! it prints its message and aborts.
//!
//! There is no Rust interface. A Rust program whose MPI is linked to `libabt.so.1` links this crate too, with
//! `use abt as _;`, so that both use one runtime.
// Exporting a symbol counts as unsafe code, and nearly every module here does so.
#![allow(unsafe_code)]

mod caller;
mod config;
mod env;
mod extras;
mod ffi;
mod info;
mod key;
mod open_mpi;
mod pool;
mod ready;
mod reserve;
mod runtime;
#[cfg(test)]
mod runtime_tests;
mod sched;
mod stream;
mod sync;
mod thread;
mod time;
mod tool;
