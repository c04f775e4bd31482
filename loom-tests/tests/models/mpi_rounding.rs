//! A reduction against another thread's call. The shipped file is compiled in here, since its crate needs an MPI.

#[path = "../../../mpi/src/gate/roundings.rs"]
mod shipped;

use roving_loom_tests::{Kind, model, share};
use roving_pthread::Backoff;
use roving_pthread::shim::{Mutex, lock};
use shipped::Roundings;

const COMMON: u32 = 0;
const OTHER: u32 = 1;

/// The call computes the reduction if it finds that started.
fn race(roundings: &'static Roundings, of_call: u32, of_reduction: u32) {
    let is_started = share(Mutex::new(false));
    let caller = Kind::Thread.spawn(move || {
        let call = roundings.must_record(|| of_call).then(|| roundings.record(of_call));
        if *lock(is_started) {
            assert_eq!(call.as_ref().map_or(of_call, |call| call.rounding), of_reduction);
        }
    });
    let claim = roundings.claim(of_reduction).unwrap();
    assert!(!claim.is_first_to_differ);
    let mut backoff = Backoff::default();
    while !claim.is_clear() {
        backoff.snooze();
    }
    *lock(is_started) = true;
    caller.join();
}

#[test]
fn a_call_that_rounds_otherwise_never_computes_a_reduction() {
    model(|| {
        let roundings = share(Roundings::new());
        roundings.watch(COMMON);
        race(roundings, OTHER, COMMON);
    });
}

#[test]
fn nor_does_a_common_call_once_a_reduction_has_differed() {
    model(|| {
        let roundings = share(Roundings::new());
        roundings.watch(COMMON);
        assert!(roundings.claim(OTHER).unwrap().is_first_to_differ);
        race(roundings, COMMON, OTHER);
    });
}
