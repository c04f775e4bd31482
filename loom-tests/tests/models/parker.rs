//! The futex parker.

use std::sync::Arc;

use roving_loom_tests::{Kind, Plain, deadline, model_with, race_deadlines};
use roving_pthread::Parker;

fn publish_and_unpark(shared: &Arc<(Parker, Plain)>) -> roving_loom_tests::Handle<()> {
    let shared = shared.clone();
    Kind::Thread.spawn(move || {
        shared.1.set(1);
        shared.0.unpark();
    })
}

#[test]
fn an_unpark_is_never_lost_and_publishes_data() {
    model_with(4, || {
        let shared = Arc::default();
        let waker = publish_and_unpark(&shared);
        assert!(shared.0.park(None));
        assert_eq!(shared.1.get(), 1);
        waker.join();
    });
}

#[test]
fn a_token_that_loses_to_the_deadline_is_kept() {
    model_with(3, || {
        let (shared, deadline) = (Arc::default(), deadline());
        let (waker, clock) = (publish_and_unpark(&shared), race_deadlines());
        assert!(shared.0.park(Some(deadline)) || shared.0.park(None));
        assert_eq!(shared.1.get(), 1);
        waker.join();
        clock.join();
        assert!(!shared.0.park(Some(deadline)), "one unpark gave two tokens");
    });
}
