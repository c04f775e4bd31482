//! The workloads in Rust. Each gives its figure on rank 0.
//!
//! Those of `server`, `pairs` and `solvers` match the files of those names in bench/c/mpi, which have their baselines.

mod by_hand;
pub mod others;
pub mod pairs;
pub mod progress;
pub mod server;
pub mod solvers;
