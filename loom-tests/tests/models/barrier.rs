//! The barrier.

use roving_loom_tests::{Freeable, Kind, Plain, Polled, deadline, model_each, race_deadlines, share};
use roving_sync::Barrier;

fn leads(kind: Kind, barrier: &Barrier) -> bool {
    kind.wait(|| barrier.wait(), barrier.wait_async()).is_leader()
}

#[test]
fn each_round_has_one_leader_and_orders_the_writes_around_it() {
    model_each([Kind::ALL, Kind::ALL], |[first, second]| {
        let (barrier, data) = (share(Barrier::new(2)), share(Plain::default()));
        let other = first.spawn(move || {
            data.increment();
            let led = [leads(first, barrier), leads(first, barrier)];
            assert_eq!(data.get(), 2);
            led
        });
        let led = second.run(move || {
            let led = leads(second, barrier);
            data.increment();
            [led, leads(second, barrier)]
        });
        assert_eq!(led.map(|led| !led), other.join());
    });
}

#[test]
fn any_waiter_may_free_the_barrier_once_its_wait_returns() {
    model_each([Kind::ALL, Kind::BLOCKING], |[freer, other]| {
        let barrier = Freeable::new(Barrier::new(2));
        let other = other.spawn(move || barrier.wait());
        freer.run(move || {
            leads(freer, &barrier);
            barrier.free();
        });
        other.join();
    });
}

#[test]
fn a_wait_that_times_out_has_not_arrived() {
    model_each([Kind::BLOCKING, Kind::POLLERS], |[timed, other]| {
        let (barrier, deadline) = (share(Barrier::new(2)), deadline());
        let timed = timed.spawn(move || barrier.wait_until(deadline).unwrap_or_else(|| barrier.wait()).is_leader());
        let clock = race_deadlines();
        assert_ne!(leads(other, barrier), timed.join());
        clock.join();
    });
}

#[test]
fn a_future_that_is_never_polled_again_holds_up_no_later_round() {
    model_each([Kind::ALL], |[kind]| {
        let barrier = share(Barrier::new(2));
        drop(Polled::pending(barrier.wait_async()));
        let _abandoned = Polled::pending(barrier.wait_async());
        assert!(barrier.wait().is_leader());
        let other = kind.spawn(move || leads(kind, barrier));
        assert_ne!(barrier.wait().is_leader(), other.join());
    });
}
