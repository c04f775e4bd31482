//! ULTs that borrow.

use std::panic::catch_unwind;
use std::time::Duration;

use roving_ult::{Builder, SpawnError, current_name, current_worker, scope, sleep};

use crate::on_workers;

#[test]
fn a_scope_waits_for_forgotten_and_nested_ults() {
    on_workers(2, |_| {
        let (mut forgotten, mut nested) = (false, false);
        let late = |flag: &mut bool| {
            sleep(Duration::from_millis(5));
            *flag = true;
        };
        scope(|scope| {
            std::mem::forget(scope.spawn(|| late(&mut forgotten)));
            scope.spawn_on(1, || drop(scope.spawn(|| late(&mut nested))));
        });
        assert!(forgotten && nested);
    });
}

#[test]
fn a_scope_panics_only_for_a_panic_that_nobody_joined() {
    on_workers(2, |_| {
        assert!(scope(|scope| scope.spawn(|| panic!("seen")).join()).is_err());
        assert!(catch_unwind(|| scope(|scope| drop(scope.spawn(|| panic!("unseen"))))).is_err());
    });
}

#[test]
fn a_builder_places_a_scoped_ult_and_a_refusal_leaves_nothing_to_wait_for() {
    on_workers(2, |_| {
        scope(|scope| {
            let spawn = |worker| {
                Builder::new().name("placed").spawn_scoped_on(scope, worker, || (current_name(), current_worker()))
            };
            assert_eq!(spawn(1).unwrap().join().unwrap(), (Some("placed".to_owned()), Some(1)));
            assert!(matches!(spawn(2), Err(SpawnError::NoSuchWorker { .. })));
        });
    });
}

#[test]
fn recursive_scopes_add_up() {
    fn sum(values: &[u64]) -> u64 {
        let [value] = values else {
            let (left, right) = values.split_at(values.len() / 2);
            let mut sums = [0; 2];
            scope(|scope| {
                for (half, total) in [left, right].into_iter().zip(&mut sums) {
                    scope.spawn(move || *total = sum(half));
                }
            });
            return sums[0] + sums[1];
        };
        *value
    }
    on_workers(3, |_| assert_eq!(sum(&(1..=10_000).collect::<Vec<_>>()), 50_005_000));
}
