//! Black-box tests of the `roving` crate and its command, in one binary.
#![allow(unsafe_code)]

#[cfg(feature = "command")]
mod command;
mod components;
mod compute;
mod descriptors;
mod diagnosis;
mod faults;
mod files;
mod forks;
mod futures;
#[cfg(feature = "command")]
mod manual;
mod many_connections;
mod offload;
mod runtime;
mod scheduling;
mod settings;
mod stacks;
mod support;
mod tcp;
mod thread_end;
mod thread_locals;
#[cfg(feature = "tokio")]
mod with_tokio;
