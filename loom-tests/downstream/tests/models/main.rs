//! Models as a program writes them. Each planted fault must be found, and its mended twin must pass.
#![cfg(loom)]

mod primitives;
mod runtime;
mod statics;
mod timeouts;

use std::sync::Arc;

/// Runs `other` on one of loom's threads and `own` on this one, and returns the value that they shared.
fn race<T: Send + Sync + 'static>(shared: T, other: impl FnOnce(&T) + 'static, own: impl FnOnce(&T)) -> Arc<T> {
    let shared = Arc::new(shared);
    let lent = shared.clone();
    let thread = loom::thread::spawn(move || other(&lent));
    own(&shared);
    thread.join().unwrap();
    shared
}

/// Runs `body` on two of loom's threads.
fn twice<T: Send + Sync + 'static>(shared: T, body: impl Fn(&T) + Copy + 'static) -> Arc<T> {
    race(shared, body, body)
}
