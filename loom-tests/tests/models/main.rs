//! loom models of the shipped crates, one module a subject.
#![cfg(roving_loom)]

mod barrier;
mod biased;
mod channel;
mod condvar;
mod descriptors;
mod dirty;
mod event;
mod harness;
mod mutex;
mod parker;
mod permits;
mod raw;
mod scheduler;
mod short_cuts;
mod wait_sync;
