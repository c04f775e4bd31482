//! The end of the thread that started the runtime, whose suspended ULTs may be using its thread-locals.

use std::cell::Cell;
use std::{env, mem, thread};

use roving::Runtime;
use roving::sync::Event;

use crate::support::*;

const WAYS_TO_BORROW: &[&str] = &["BORROW=itself", "BORROW=scope", "BORROW=blocking", "BORROW=std"];
const ABORTING: &[&str] = &["aborting", "may be using its thread-locals"];
const DESTROYED: &str = "the value is destroyed";
const RESUMED: &str = "the ULT is resumed";
static GIVE_BACK: Event = Event::new();

thread_local!(static KEPT: Cell<Option<Runtime>> = const { Cell::new(None) });

/// Starts a runtime in which a ULT of worker 0 borrows or has lent a thread-local, until `GIVE_BACK`.
fn start_borrowing() -> Runtime {
    static BORROWED: Event = Event::new();
    thread_local!(static VALUE: OnDrop<fn()> = OnDrop(|| eprintln!("{DESTROYED}")));
    let borrow = |_: &OnDrop<fn()>| {
        BORROWED.set();
        GIVE_BACK.wait();
    };
    let runtime = Runtime::builder().workers(2).start().unwrap();
    roving::spawn_local(move || {
        VALUE.with(|value| match &*env::var("BORROW").unwrap() {
            "itself" => borrow(value),
            "scope" => roving::scope(|scope| drop(scope.spawn_on(1, || borrow(value)))),
            "blocking" => roving::blocking(|| borrow(value)),
            _ => thread::scope(|scope| {
                scope.spawn(|| borrow(value));
                GIVE_BACK.wait();
            }),
        });
        eprintln!("{RESUMED}");
    });
    BORROWED.wait();
    runtime
}

fn panic_while_borrowing() {
    panic_of(|| {
        let _runtime = start_borrowing();
        panic!("bad input");
    });
}

/// The runtime's thread-local is the older, so the borrowed one is destroyed first. The ULT is ready to go on.
fn keep_in_a_thread_local() {
    KEPT.with(|kept| kept.set(Some(start_borrowing())));
    GIVE_BACK.set();
}

fn on_a_thread(body: impl FnOnce() + Send + 'static) -> impl FnOnce() {
    || thread::spawn(body).join().unwrap()
}

#[test]
fn a_thread_that_has_forgotten_its_runtime_aborts() {
    let scenario = on_a_thread(|| mem::forget(start_borrowing()));
    observed(WAYS_TO_BORROW, scenario, |ended| ended.assert_aborted(ABORTING));
}

#[test]
fn a_thread_whose_panic_has_abandoned_ults_aborts_with_nothing_destroyed() {
    observed(WAYS_TO_BORROW, on_a_thread(panic_while_borrowing), |ended| {
        ended.assert_aborted(ABORTING);
        assert!(
            ended.output.matches("bad input").count() == 2 && !ended.output.contains(DESTROYED),
            "{}",
            ended.output
        );
    });
}

#[test]
fn a_thread_that_keeps_its_runtime_in_a_thread_local_aborts_and_resumes_no_ult() {
    observed(WAYS_TO_BORROW, on_a_thread(keep_in_a_thread_local), |ended| {
        ended.assert_aborted(ABORTING);
        assert!(!ended.output.contains(RESUMED), "{}", ended.output);
    });
}

#[test]
fn an_exit_keeps_its_status_and_resumes_no_ult() {
    let scenario = || match &*env::var("RUNTIME").unwrap() {
        "forgotten" => mem::forget(start_borrowing()),
        "abandoned" => panic_while_borrowing(),
        _ => keep_in_a_thread_local(),
    };
    let variants = ["RUNTIME=forgotten BORROW=scope", "RUNTIME=abandoned BORROW=std", "RUNTIME=kept BORROW=blocking"];
    observed(&variants, scenario, |ended| {
        ended.assert_completed();
        assert!(ended.output.contains(DESTROYED) && !ended.output.contains(RESUMED), "{}", ended.output);
    });
}

#[test]
fn a_thread_may_end_once_its_ults_have() {
    let scenario = on_a_thread(|| {
        let _runtime = start_borrowing();
        GIVE_BACK.set();
    });
    isolated(WAYS_TO_BORROW, scenario);
}

#[test]
fn a_runtime_in_a_thread_local_shuts_down_if_no_ult_is_suspended_on_its_thread() {
    isolated(DEFAULTS, || {
        static FINISHED: Event = Event::new();
        on_a_thread(|| {
            KEPT.set(Some(Runtime::builder().workers(2).start().unwrap()));
            roving::spawn_local(roving::yield_now).join().unwrap();
            roving::spawn_on(1, || {
                roving::sleep(20 * MILLISECOND);
                FINISHED.set();
            });
        })();
        assert!(FINISHED.is_set() && !Runtime::is_running());
    });
}
