//! The real scheduler on real coroutines: park against wake, join, and a worker's sleep against work arriving.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::task::{Poll, Waker};

use roving_loom_tests::{Kind, Plain, block_on, deadline, model, model_with, race_deadlines, start_scheduler};
use roving_pthread::Parker;
use roving_pthread::shim::atomic::AtomicBool;
use roving_pthread::shim::atomic::Ordering::Relaxed;
use roving_sync::Event;
use roving_sync::wait::{self, WaitClass, WaitKind};
use roving_ult::{Builder, scope, spawn, spawn_migrating, spawn_on, yield_now};

/// Data whose destructor writes it, so that loom checks who drops it and when.
#[derive(Default)]
struct Owned(Plain);

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.increment();
    }
}

/// Parks the caller until a thread sets a relaxed flag and calls `wake`, so only the waker orders the two.
fn park_until_woken(wake: fn(Waker)) -> roving_loom_tests::Handle<()> {
    static MODEL: WaitKind = WaitKind::plain("the model", WaitClass::Other);
    let (flag, mut waking) = (Arc::new(AtomicBool::new(false)), None);
    wait::block_on(&MODEL.with([0; 3]), None, |caller| {
        waking.get_or_insert_with(|| {
            let (flag, waker) = (flag.clone(), caller.waker.clone());
            Kind::Thread.spawn(move || {
                flag.store(true, Relaxed);
                wake(waker);
            })
        });
        if flag.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
    });
    waking.unwrap()
}

#[test]
fn a_wake_is_never_lost_and_may_outlive_the_runtime() {
    for wake in [Waker::wake, |waker: Waker| waker.wake_by_ref()] {
        model_with(3, move || {
            let scheduler = start_scheduler(1);
            let waking = spawn(move || park_until_woken(wake)).join().unwrap();
            drop(scheduler);
            waking.join();
        });
    }
}

#[test]
fn a_migrating_ult_is_resumed_only_after_its_switch() {
    model(|| {
        let _scheduler = start_scheduler(2);
        let (event, data) = (Arc::new(Event::new()), Plain::default());
        let awaited = event.clone();
        let wander = move || {
            data.increment();
            awaited.wait();
            data.increment();
            data.get()
        };
        // SAFETY: the closure itself uses no thread-local, and holds only `Send` values.
        let ult = unsafe { spawn_migrating(wander) };
        yield_now();
        event.set();
        assert_eq!(ult.join().unwrap(), 2);
    });
}

#[test]
fn a_deadline_and_a_wake_resume_a_ult_once() {
    model(|| {
        let _scheduler = start_scheduler(1);
        let (event, deadline) = (Arc::new(Event::new()), deadline());
        let (setting, clock) = (event.clone(), race_deadlines());
        let setter = Kind::Thread.spawn(move || _ = setting.set());
        let in_time = event.wait_until(deadline);
        assert!(in_time || roving_pthread::shim::now() >= deadline);
        setter.join();
        clock.join();
    });
}

#[test]
fn every_kind_of_joiner_sees_the_result() {
    for joiner in [None, Some(Kind::Thread), Some(Kind::Task)] {
        model(move || {
            let scheduler = start_scheduler(if joiner.is_none() { 2 } else { 1 });
            let produce = || {
                let data = Plain::default();
                data.set(7);
                data
            };
            let Some(kind) = joiner else { return assert_eq!(spawn_on(1, produce).join().unwrap().get(), 7) };
            let ult = spawn(produce);
            let joiner = kind.spawn(move || if kind == Kind::Task { block_on(ult) } else { ult.join() }.unwrap().get());
            drop(scheduler);
            assert_eq!(joiner.join(), 7);
        });
    }
}

#[test]
fn a_result_is_dropped_once_when_its_handle_is_dropped() {
    model_with(3, || {
        let scheduler = start_scheduler(1);
        let token = Arc::new(());
        let held = token.clone();
        let ult = spawn(move || (held, Owned::default()));
        let dropper = Kind::Thread.spawn(move || drop(ult));
        drop(scheduler);
        dropper.join();
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

#[test]
fn a_joiner_and_a_thief_start_a_ult_once() {
    model_with(1, || {
        let _scheduler = start_scheduler(2);
        let runs = Arc::new(Plain::default());
        let counted = runs.clone();
        let (buried, newest) = (spawn(move || counted.increment()), spawn(|| ()));
        buried.join().unwrap();
        newest.join().unwrap();
        assert_eq!(runs.get(), 1);
    });
}

#[test]
fn a_scope_outlives_what_its_ults_do() {
    model(|| {
        let _scheduler = start_scheduler(2);
        let data = Owned::default();
        scope(|scope| drop(scope.spawn_on(1, || data.0.increment())));
        assert_eq!(data.0.get(), 1);
    });
}

#[test]
fn the_last_ult_of_a_scope_passes_on_what_the_others_did() {
    model(|| {
        let _scheduler = start_scheduler(2);
        let data = [Owned::default(), Owned::default()];
        scope(|scope| {
            scope.spawn_on(1, || data[1].0.increment());
            scope.spawn_on(0, || data[0].0.increment());
        });
        assert_eq!(data.each_ref().map(|owned| owned.0.get()), [1, 1]);
    });
}

/// The spawner's worker blocks, so only the other can run the ULT.
#[test]
fn a_sleeping_worker_takes_offered_work() {
    model_with(3, || {
        let _scheduler = start_scheduler(2);
        let ran = Arc::new(Parker::new());
        let running = ran.clone();
        spawn(move || running.unpark());
        ran.park(None);
    });
}

/// Each ULT blocks its worker until the other has run, so the worker that takes one must call the next.
#[test]
fn a_worker_that_finds_work_calls_the_next() {
    model_with(1, || {
        let _scheduler = start_scheduler(3);
        let parkers = Arc::new([(); 2].map(|()| Parker::new()));
        let (first, second) = (parkers.clone(), parkers.clone());
        spawn(move || {
            first[0].park(None);
            first[1].unpark();
        });
        spawn(move || second[0].unpark());
        parkers[1].park(None);
    });
}

#[test]
fn a_sleeping_worker_takes_work_from_a_foreign_thread() {
    for pinned in [false, true] {
        model_with(3, move || {
            let scheduler = start_scheduler(1);
            let (builder, ran) = (Builder::new().spawner(scheduler.spawner()), Arc::new(Event::new()));
            let running = ran.clone();
            let run = move || _ = running.set();
            let foreign =
                Kind::Thread.spawn(move || if pinned { builder.spawn_on(0, run) } else { builder.spawn(run) });
            ran.wait();
            drop(scheduler);
            foreign.join().unwrap();
        });
    }
}

#[test]
fn shutdown_runs_or_refuses_a_late_spawn() {
    model_with(3, || {
        let scheduler = start_scheduler(1);
        let (builder, runs) = (Builder::new().spawner(scheduler.spawner()), Arc::new(Plain::default()));
        let counted = runs.clone();
        let foreign = Kind::Thread.spawn(move || builder.spawn(move || counted.increment()).is_ok());
        drop(scheduler);
        let runs = runs.get();
        assert_eq!(runs, u32::from(foreign.join()));
    });
}

#[test]
fn shutdown_waits_for_a_ult_that_a_ult_spawned() {
    model(|| {
        let scheduler = start_scheduler(2);
        let runs = Arc::new(Plain::default());
        let counted = runs.clone();
        spawn_on(1, move || drop(spawn_on(0, move || counted.increment())));
        drop(scheduler);
        assert_eq!(runs.get(), 1);
    });
}
