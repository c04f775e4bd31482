//! User-level threads for MPI programs.
