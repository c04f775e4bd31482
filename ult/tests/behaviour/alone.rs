//! Whether a ULT has its worker to itself.

use std::sync::Arc;
use std::time::Duration;

use roving_sync::Event;
use roving_sync::wait::{WaitClass, WaitKind};
use roving_ult::{raw, scope, spawn, yield_now};

use crate::on_workers;

fn is_alone() -> bool {
    static ASKING: WaitKind = WaitKind::plain("asking", WaitClass::Other);
    raw::has_worker_to_itself(&ASKING.with([0; 3]))
}

#[test]
fn joiners_leave_a_ult_its_worker() {
    on_workers(1, |_| {
        assert!(is_alone());
        assert!(spawn(is_alone).join().unwrap());
        assert!(spawn(|| spawn(|| (0..3).any(|_| is_alone())).join().unwrap()).join().unwrap());
        scope(|scope| _ = scope.spawn(|| assert!(is_alone())));
    });
}

#[test]
fn a_ult_that_is_ready_or_waits_for_anything_else_is_company() {
    on_workers(1, |_| {
        assert!(is_alone());
        let event = Arc::new(Event::new());
        let awaited = event.clone();
        let waiter = spawn(move || awaited.wait());
        assert!(!is_alone() && !is_alone());
        event.set();
        waiter.join().unwrap();

        let yielder = spawn(|| (0..9).for_each(|_| yield_now()));
        assert!(!is_alone());
        yielder.join().unwrap();
        assert!(!spawn(is_alone).join_timeout(Duration::from_secs(60)).unwrap().unwrap());
        assert!(is_alone());
    });
}

#[test]
fn only_the_callers_worker_counts_and_only_its_own_joiners() {
    on_workers(2, |_| {
        let event = Event::new();
        scope(|scope| {
            let elsewhere = scope.spawn_on(1, || event.wait());
            assert!(is_alone());
            scope.spawn_on(0, || {
                let was_alone = is_alone();
                event.set();
                assert!(!was_alone);
            });
            elsewhere.join().unwrap();
        });
    });
}
