//! The harness finds the faults that the other models rely on it to find.

use std::sync::Arc;

use roving_loom_tests::{Freeable, Kind, Plain, model};
use roving_pthread::shim::atomic::AtomicU32;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};

#[test]
#[should_panic(expected = "Causality violation")]
fn a_relaxed_publish_fails() {
    model(|| {
        let shared = Arc::new((AtomicU32::new(0), Plain::default()));
        let theirs = shared.clone();
        let publisher = Kind::Thread.spawn(move || {
            theirs.1.set(1);
            theirs.0.store(1, Relaxed);
        });
        if shared.0.load(Acquire) == 1 {
            shared.1.get();
        }
        publisher.join();
    });
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_load_after_the_releasing_store_fails() {
    model(|| {
        let done = Freeable::new(AtomicU32::new(0));
        let waker = Kind::Thread.spawn(move || {
            done.store(1, Release);
            done.load(Relaxed);
        });
        while done.load(Acquire) == 0 {
            loom::thread::yield_now();
        }
        done.free();
        waker.join();
    });
}
