//! The primitives as their callers see them: ULTs, OS threads and tokio tasks, all at once.

mod channels;
mod fairness;
mod layout;
mod locks;
mod random;
mod signals;
