//! Tests that run on several ranks of a real MPI. `make test-mpi FILTER=name` runs some, on each MPI.

mod beside_io;
mod calls;
mod collectives;
mod communicators;
mod demo;
mod job;
mod levels;
mod lifecycle;
mod meeting;
mod support;
mod tasks;
mod teams;
mod ults;
mod unclaimed;
