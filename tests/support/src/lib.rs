//! What the tests of Roving's crates share. It may depend on `roving-sync` and `roving-ult`.
#![allow(missing_docs, reason = "only our own tests use it")]

pub mod cast;
mod draws;
pub mod programs;

pub use draws::Draws;
