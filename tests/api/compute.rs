//! The bounded pool for computations.

use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, mpsc};
use std::thread;

use roving::sync::{Event, Mutex};
use roving::{Runtime, compute};
use roving_pthread::affinity;

use crate::support::inject::allow_threads;
use crate::support::process::threads_named;
use crate::support::*;

/// Runs `body` in a runtime that may use one core, so that each computation has the whole pool.
fn on_one_core(variants: &[&str], body: impl FnOnce()) {
    isolated(variants, || {
        // SAFETY: the calling thread is alive.
        unsafe { affinity::bind(libc::pthread_self(), &affinity::allowed_cpus().unwrap()[..1]) }.unwrap();
        let _runtime = Runtime::new().unwrap();
        body();
    });
}

#[test]
fn the_ults_of_one_worker_compute_on_every_core_and_on_no_more_threads() {
    in_runtime(&["ROVING_WORKERS=1 ROVING_OFFLOAD_IDLE=1h"], || {
        let cores = affinity::cpu_count();
        // The pool does not see this wait.
        let all_inside = Barrier::new(cores);
        let mut threads = vec![None; 8 * cores];
        roving::scope(|scope| {
            for thread in &mut threads {
                scope.spawn(|| {
                    compute(|| {
                        all_inside.wait();
                        *thread = Some(thread::current().id());
                    })
                });
            }
        });
        let threads: HashSet<_> = threads.into_iter().map(Option::unwrap).collect();
        assert_eq!((threads.len(), threads_named("roving-compute")), (cores, cores));
    });
}

#[test]
fn computations_start_in_order_hold_up_no_ult_and_appear_in_a_dump() {
    on_one_core(ONE_WORKER, || {
        let ((release, released), order) = (mpsc::channel(), Mutex::new(Vec::new()));
        roving::scope(|scope| {
            let first = roving::Builder::new().name("first");
            first.spawn_scoped(scope, || compute(move || released.recv().unwrap())).unwrap();
            for number in 0..20 {
                roving::yield_now();
                let order = &order;
                scope.spawn(move || compute(|| order.lock().push(number)));
            }
            roving::sleep(20 * MILLISECOND);
            assert_mentions(roving::diagnosis::dump(), &["ULT \"first\" on worker 0: waiting", "for computation"]);
            assert!(order.lock().is_empty());
            release.send(()).unwrap();
        });
        assert_eq!(order.into_inner(), Vec::from_iter(0..20));
    });
}

#[test]
fn a_panic_comes_back_to_the_caller_and_frees_the_core() {
    on_one_core(BACKENDS, || {
        assert_eq!(panic_of(|| compute(|| panic!("diverged"))), "diverged");
        assert_eq!(compute(|| 3), 3);
    });
}

#[test]
fn nesting_does_not_deadlock_directly_or_through_a_ult_or_a_thread() {
    fn through_ults(depth: u32) -> u32 {
        if depth == 0 { 0 } else { compute(|| roving::spawn(move || through_ults(depth - 1)).join().unwrap() + 1) }
    }
    on_one_core(BACKENDS, || {
        assert_eq!(compute(|| compute(|| 1)), 1);
        assert_eq!(compute(|| thread::spawn(|| compute(|| 2)).join().unwrap()), 2);
        assert_eq!(through_ults(5), 5);
    });
}

#[test]
fn a_computation_may_wait_for_a_later_one_and_the_bound_then_holds_again() {
    on_one_core(ONE_WORKER, || {
        let (started, answered) = (Event::new(), Event::new());
        roving::scope(|scope| {
            scope.spawn(|| {
                compute(|| {
                    started.set();
                    answered.wait();
                })
            });
            started.wait();
            compute(|| answered.set());
        });

        let inside = AtomicUsize::new(0);
        let alone = || {
            assert_eq!(inside.fetch_add(1, Relaxed), 0);
            thread::sleep(2 * MILLISECOND);
            inside.fetch_sub(1, Relaxed);
        };
        roving::scope(|scope| (0..10).for_each(|_| drop(scope.spawn(|| compute(alone)))));
    });
}

#[test]
fn with_no_thread_to_take_its_core_a_waiting_computation_runs_the_next_itself() {
    on_one_core(ONE_WORKER, || {
        let (release, released) = mpsc::channel();
        let first = roving::spawn(|| {
            compute(move || {
                released.recv().unwrap();
                assert!(!Event::new().wait_for(20 * MILLISECOND));
                thread::current().id()
            })
        });
        roving::yield_now();
        allow_threads(0);
        roving::spawn(move || release.send(()));
        assert_eq!(compute(|| thread::current().id()), first.join().unwrap());
    });
}

#[test]
fn an_os_thread_makes_the_call_itself_with_or_without_a_runtime() {
    isolated(ONE_WORKER, || {
        let stays = || compute(|| thread::current().id()) == thread::current().id();
        assert!(stays());
        let _runtime = Runtime::new().unwrap();
        assert!(thread::spawn(stays).join().unwrap() && !stays());
    });
}

#[test]
fn shutdown_waits_for_queued_computations_and_ends_their_threads() {
    isolated(&["ROVING_WORKERS=2 ROVING_OFFLOAD_IDLE=1h", "ROVING_WORKERS=2 ROVING_OFFLOAD_IDLE=0"], || {
        static FINISHED: AtomicUsize = AtomicUsize::new(0);
        let runtime = Runtime::new().unwrap();
        let step = || {
            thread::sleep(MILLISECOND);
            FINISHED.fetch_add(1, Relaxed);
        };
        (0..20).for_each(|_| drop(roving::spawn(move || (0..3).for_each(|_| compute(step)))));
        roving::yield_now();
        drop(runtime);
        assert_eq!(FINISHED.load(Relaxed), 60);
        eventually(|| threads_named("roving-compute") == 0);
    });
}
