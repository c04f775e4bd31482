//! User-level threads.
