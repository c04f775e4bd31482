//! Results, panics, handles and ULT-local values.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use roving_sync::Event;
use roving_ult::{Builder, SpawnError, current_name, spawn, spawn_local, ult_local, yield_now};

use crate::on_workers;

#[test]
fn large_closures_and_results_pass_whole() {
    on_workers(2, |_| {
        let input: [u64; 256] = std::array::from_fn(|index| index as u64);
        assert_eq!(spawn(move || input.map(|n| n + 1)).join().unwrap(), input.map(|n| n + 1));
    });
}

#[test]
fn a_backtrace_ends_at_the_top_of_the_ult() {
    on_workers(1, |_| {
        // The first leaves a stack at hand, so the second starts as its joiner's child.
        for top in ["residence.rs", "inline.rs"] {
            let trace = spawn(|| std::backtrace::Backtrace::force_capture().to_string()).join().unwrap();
            assert!(trace.contains(top), "{trace}");
        }
    });
}

#[test]
fn an_unclaimed_result_is_dropped_whichever_side_ends_first() {
    on_workers(1, |_| {
        let token = Arc::new(());
        for handle_first in [true, false] {
            let result = token.clone();
            let handle = Some(spawn(move || result)).filter(|_| !handle_first);
            yield_now();
            assert_eq!(Arc::strong_count(&token), if handle_first { 1 } else { 2 });
            drop(handle);
            assert_eq!(Arc::strong_count(&token), 1);
        }
    });
}

#[test]
fn a_join_that_times_out_gives_the_handle_back() {
    on_workers(2, |_| {
        let release = Arc::new(Event::new());
        let gate = release.clone();
        let handle = spawn(move || gate.wait()).join_timeout(Duration::from_millis(5)).unwrap_err();
        release.set();
        handle.join().unwrap();
    });
}

#[test]
fn fork_join_is_right_in_either_order_of_joining() {
    fn fib(n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (older, newer) = (spawn(move || fib(n - 1)), spawn(move || fib(n - 2)));
        let (first, second) = if n.is_multiple_of(2) { (older, newer) } else { (newer, older) };
        first.join().unwrap() + second.join().unwrap()
    }
    for workers in [1, 2, 5] {
        on_workers(workers, |_| assert_eq!(fib(21), 10_946));
    }
}

/// A fork-join whose leaves hold their worker for a moment, until it is told to stop.
#[derive(Default)]
struct Tree {
    open: AtomicUsize,
    most_open: AtomicUsize,
    leaves: AtomicUsize,
    is_stopped: AtomicBool,
}

impl Tree {
    fn grow(self: &Arc<Self>, depth: usize) {
        if self.is_stopped.load(Relaxed) {
            return;
        }
        if depth == 0 {
            self.leaves.fetch_add(1, Relaxed);
            return std::thread::sleep(Duration::from_micros(100));
        }
        self.most_open.fetch_max(self.open.fetch_add(1, Relaxed), Relaxed);
        let tree = self.clone();
        let half = spawn(move || tree.grow(depth - 1));
        self.grow(depth - 1);
        half.join().unwrap();
        self.open.fetch_sub(1, Relaxed);
    }
}

#[test]
fn a_long_fork_join_keeps_few_calls_open() {
    on_workers(1, |_| {
        let tree = Arc::new(Tree::default());
        tree.grow(12);
        assert_eq!(tree.leaves.load(Relaxed), 1 << 12);
        assert!(tree.most_open.load(Relaxed) < 12 * 10, "{:?}", tree.most_open);
    });
}

#[test]
fn an_endless_fork_join_lets_earlier_and_later_ults_start() {
    on_workers(1, |scheduler| {
        let tree = Arc::new(Tree::default());
        let (spawner, watched) = (scheduler.spawner(), tree.clone());
        let bystander = spawn(move || {
            while watched.leaves.load(Relaxed) < 1000 {
                roving_ult::sleep(Duration::from_millis(1));
            }
            // Neither of these is run by its joiner.
            let near = spawn(|| ());
            let far = std::thread::spawn(move || Builder::new().spawner(spawner).spawn(|| ()).unwrap().join().unwrap());
            while !(near.is_finished() && far.is_finished()) {
                yield_now();
            }
            watched.is_stopped.store(true, Relaxed);
        });
        tree.grow(50);
        bystander.join().unwrap();
    });
}

#[test]
fn a_foreign_thread_spawns_and_joins() {
    on_workers(2, |scheduler| {
        let spawner = scheduler.spawner();
        let foreign = std::thread::spawn(move || {
            let builder = || Builder::new().spawner(spawner.clone());
            assert!(matches!(builder().spawn_local(|| ()), Err(SpawnError::NotOnWorker)));
            builder().name("guest").spawn(current_name).unwrap().join().unwrap()
        });
        assert_eq!(foreign.join().unwrap().as_deref(), Some("guest"));
    });
}

#[test]
fn a_spawn_that_cannot_work_names_the_cause_and_harms_nothing() {
    on_workers(2, |_| {
        let error = Builder::new().spawn_on(2, || ()).unwrap_err().to_string();
        assert!(error.contains("no worker 2"), "{error}");
        let error = Builder::new().stack_size(usize::MAX).spawn(|| ()).unwrap_err().to_string();
        assert!(error.contains("address space"), "{error}");
        assert_eq!(Builder::new().stack_size(0).spawn(|| 1).unwrap().join().unwrap(), 1);
    });
}

#[test]
fn a_local_value_is_dropped_before_the_join_returns_and_may_yield() {
    struct Yielding(Cell<Option<Arc<()>>>);
    impl Drop for Yielding {
        fn drop(&mut self) {
            yield_now();
        }
    }
    ult_local!(static HELD: Yielding = Yielding(Cell::new(None)));

    on_workers(1, |_| {
        let token = Arc::new(());
        let hold = |token| spawn_local(move || HELD.with(|held| held.0.replace(Some(token)).is_none()));
        for handle in [hold(token.clone()), hold(token.clone())] {
            assert!(handle.join().unwrap());
        }
        assert_eq!(Arc::strong_count(&token), 1);
    });
}
