//! loom models of the shipped crates, one module a subject.
#![cfg(roving_loom)]

mod alarm;
mod barrier;
mod biased;
mod channel;
mod condvar;
mod descriptors;
mod dirty;
mod event;
mod harness;
mod mpi_bell;
mod mpi_gate;
mod mpi_lock;
mod mpi_throttle;
mod mutex;
mod offload;
mod parker;
mod permits;
mod raw;
mod readiness;
mod residents;
mod scheduler;
mod short_cuts;
mod wait_sync;

// What the offload pool's shipped file expects at the root of its crate.
use offload::surroundings::{ServiceHandle, fork, latch, spawn_service};
