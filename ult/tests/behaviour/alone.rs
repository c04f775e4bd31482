//! Whether a ULT has its worker to itself.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use roving_sync::Event;
use roving_sync::wait::{WaitClass, WaitKind};
use roving_ult::{current_worker, ext, scope, spawn, spawn_migrating, spawn_on, yield_now};

use crate::on_workers;

fn is_alone() -> bool {
    static ASKING: WaitKind = WaitKind::plain("asking", WaitClass::Other);
    ext::has_worker_to_itself(&ASKING.with([0; 3]))
}

#[test]
fn joiners_leave_a_ult_its_worker() {
    on_workers(1, |_| {
        assert!(is_alone());
        assert!(spawn(is_alone).join().unwrap());
        assert!(spawn(|| spawn(|| (0..3).any(|_| is_alone())).join().unwrap()).join().unwrap());
        scope(|scope| _ = scope.spawn(|| assert!(is_alone())));
        assert!(scope(|scope| scope.spawn_on(0, is_alone).join().unwrap()));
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
fn a_ult_that_has_moved_counts_where_it_is_now() {
    on_workers(2, |_| {
        let (stage, end): &'static (AtomicUsize, Event) = Box::leak(Box::default());
        let hold_worker_until = move |reached| {
            while stage.load(Relaxed) < reached {
                std::thread::yield_now();
            }
        };
        let holder = spawn_on(1, move || (stage.store(1, Relaxed), hold_worker_until(3)));
        hold_worker_until(1);
        let wander = move || {
            stage.store(2, Relaxed);
            while current_worker() == Some(0) {
                yield_now();
            }
            stage.store(4, Relaxed);
            end.wait();
        };
        // SAFETY: it holds nothing that is tied to a thread.
        let wanderer = unsafe { spawn_migrating(wander) };
        while stage.load(Relaxed) < 2 {
            yield_now();
        }
        stage.store(3, Relaxed);
        hold_worker_until(4);
        holder.join().unwrap();

        assert!(is_alone() && !spawn_on(1, is_alone).join().unwrap());
        end.set();
        wanderer.join().unwrap();
        assert!(is_alone() && spawn_on(1, is_alone).join().unwrap());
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
