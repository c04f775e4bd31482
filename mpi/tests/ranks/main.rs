//! Tests that run on several ranks of a real MPI. `make test-mpi FILTER=name` runs some, on each MPI.

mod beside_io;
mod buffers;
mod calls;
mod collectives;
mod communicators;
mod counts;
mod crowds;
mod demo;
mod failures;
mod features;
mod grids;
mod harness;
mod held;
mod job;
mod levels;
mod lifecycle;
mod matching;
mod meeting;
mod orders;
mod support;
mod tasks;
mod teams;
mod ults;
mod unclaimed;
