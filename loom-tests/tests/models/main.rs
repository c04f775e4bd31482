//! loom models of the shipped crates, one module a subject.
#![cfg(roving_loom)]

mod biased;
mod harness;
mod parker;
mod raw;
mod scheduler;
