//! The one-shot event.

use roving_loom_tests::{Freeable, Handle, Kind, Plain, deadline, model, model_each, race_deadlines, share};
use roving_sync::Event;

fn wait(kind: Kind, event: &Event) {
    kind.wait(|| event.wait(), event.wait_async());
}

#[test]
fn a_waiter_sees_the_setters_writes_and_may_free_the_event() {
    model_each([Kind::ALL, Kind::BLOCKING], |[waiter, setter]| {
        let (event, data) = (Freeable::new(Event::new()), share(Plain::default()));
        let setter = setter.spawn(move || {
            data.set(1);
            event.set()
        });
        waiter.run(move || {
            wait(waiter, &event);
            event.free();
            assert_eq!(data.get(), 1);
        });
        assert!(setter.join());
    });
}

#[test]
fn every_waiter_is_released() {
    model_each([&[Kind::Thread], Kind::POLLERS], |kinds| {
        let event = share(Event::new());
        let waiters = kinds.map(|kind| kind.spawn(move || wait(kind, event)));
        event.set();
        waiters.into_iter().for_each(Handle::join);
    });
}

#[test]
fn one_of_two_setters_wins_and_both_find_it_set() {
    model(|| {
        let event = share(Event::new());
        let set = || (event.set(), assert!(event.is_set())).0;
        let other = Kind::Thread.spawn(set);
        assert_ne!(set(), other.join());
    });
}

#[test]
fn a_timed_wait_that_succeeds_sees_the_setters_writes() {
    model_each([Kind::BLOCKING], |[waiter]| {
        let (event, data, deadline) = (share(Event::new()), share(Plain::default()), deadline());
        let waiter = waiter.spawn(move || assert!(!event.wait_until(deadline) || data.get() == 1));
        let clock = race_deadlines();
        data.set(1);
        event.set();
        waiter.join();
        clock.join();
    });
}

#[test]
fn the_setter_may_free_the_event_beside_a_waiter_that_times_out() {
    model(|| {
        let (event, deadline) = (Freeable::new(Event::new()), deadline());
        let waiter = Kind::Thread.spawn_to_wait(move || event.wait_until(deadline));
        let clock = race_deadlines();
        event.set();
        event.free();
        waiter.join();
        clock.join();
    });
}
