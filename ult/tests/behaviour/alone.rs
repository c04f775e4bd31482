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
fn only_the_callers_worker_counts() {
    on_workers(2, |_| {
        let event = Event::new();
        scope(|scope| {
            scope.spawn_on(1, || event.wait());
            assert!(is_alone());
            event.set();
        });
    });
}

#[test]
fn a_joiner_that_resumes_on_another_worker_leaves_no_count_behind() {
    on_workers(2, |_| {
        let wander = || (0..2000).for_each(|turn| spawn_on(turn % 2, yield_now).join().unwrap());
        // SAFETY: it holds nothing that is tied to a thread.
        unsafe { spawn_migrating(wander) }.join().unwrap();
        let event = Event::new();
        for worker in 0..2 {
            assert!(spawn_on(worker, || (0..3).any(|_| is_alone())).join().unwrap());
        }
        scope(|scope| {
            let company = [0, 1].map(|worker| scope.spawn_on(worker, || event.wait()));
            let askers = [0, 1].map(|worker| scope.spawn_on(worker, || (0..3).any(|_| is_alone())));
            assert_eq!(askers.map(|asker| asker.join().unwrap()), [false; 2]);
            event.set();
            drop(company);
        });
    });
}
