//! loom models of the shipped crates, one module a subject.
#![cfg(roving_loom)]

mod abt_queue;
mod abt_scheduler;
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
mod mpi_rounding;
mod mpi_throttle;
mod mutex;
mod offload;
mod parker;
mod permits;
mod readiness;
mod residents;
mod scheduler;
mod wait_sync;

#[allow(dead_code, unsafe_code, reason = "the rest of the C library uses what the models do not")]
#[path = "../../../abt/src/ready/mod.rs"]
mod ready;

// What the offload pool's shipped file expects at the root of its crate.
use offload::surroundings::{ServiceHandle, fork, latch, spawn_service};
