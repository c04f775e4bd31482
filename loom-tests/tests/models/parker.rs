//! The futex parker.

use roving_loom_tests::{Handle, Kind, Plain, deadline, model_with, race_deadlines, share};
use roving_pthread::Parker;

fn publish_and_unpark() -> (&'static Parker, &'static Plain, Handle<()>) {
    let (parker, data) = (share(Parker::new()), share(Plain::default()));
    let waker = Kind::Thread.spawn(|| {
        data.set(1);
        parker.unpark();
    });
    (parker, data, waker)
}

#[test]
fn an_unpark_is_never_lost_and_publishes_data() {
    model_with(4, || {
        let (parker, data, waker) = publish_and_unpark();
        assert!(parker.park(None));
        assert_eq!(data.get(), 1);
        waker.join();
    });
}

#[test]
fn a_token_that_loses_to_the_deadline_is_kept() {
    model_with(3, || {
        let deadline = deadline();
        let ((parker, data, waker), clock) = (publish_and_unpark(), race_deadlines());
        assert!(parker.park(Some(deadline)) || parker.park(None));
        assert_eq!(data.get(), 1);
        waker.join();
        clock.join();
        assert!(!parker.park(Some(deadline)), "one unpark gave two tokens");
    });
}
