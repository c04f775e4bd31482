//! Switches that keep a lock or skip the scheduler: a condvar's wait, a yield in a pool, and a joiner's child.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use roving_loom_tests::{Freeable, Kind, Plain, model, model_with, share, start_scheduler};
use roving_sync::wait::{WaitClass, WaitKind};
use roving_sync::{Condvar, Mutex};
use roving_ult::ext::{self, Home, Pick, Policy, Pools, Runnable, Spec, StackSpec, Ult, UltRef, Why, Worker};
use roving_ult::{spawn, spawn_local, spawn_on, yield_now};

use crate::abt_queue::{discard, unit};
use crate::ready::{End, FirstPool, JoinSlot, Marks, Queue, Stage, wait_for_queues};

struct Flag {
    is_set: Mutex<bool>,
    changed: Freeable<Condvar>,
}

// SAFETY: the condvar is only shared, until the waiter frees it.
unsafe impl Sync for Flag {}

impl Flag {
    fn share() -> &'static Self {
        share(Self { is_set: Mutex::new(false), changed: Freeable::new(Condvar::new()) })
    }

    fn set(&self) {
        let mut is_set = self.is_set.lock();
        *is_set = true;
        self.changed.notify_one();
    }

    fn wait(&self) {
        let mut is_set = self.is_set.lock();
        // No loop: a wait returns only when notified.
        if !*is_set {
            self.changed.wait(&mut is_set);
        }
        assert!(*is_set);
        self.changed.free();
    }
}

#[test]
fn a_condvars_waiter_is_resumed_once_and_only_after_its_switch() {
    model_with(3, || {
        let _scheduler = start_scheduler(1);
        let flag = Flag::share();
        let neighbour = spawn_local(yield_now);
        yield_now();
        let setter = Kind::Thread.spawn(|| flag.set());
        flag.wait();
        neighbour.join().unwrap();
        setter.join();
    });
}

/// Routes units as the C library does, but with no requests and no user-defined pools.
struct Router;

/// A unit's payload.
#[repr(C)]
struct Record(Marks, &'static Cell<Option<Box<dyn FnOnce()>>>);

fn home(ult: &Ult) -> &'static Queue {
    // SAFETY: `add` gave it a record, and a queue that is shared for the whole execution.
    unsafe { &*ult.payload().get::<Record>().0.home.load(Relaxed) }
}

impl Pools for Router {
    fn push(ult: Runnable, why: Why) {
        home(&ult).push(ult, End::Back, why == Why::Woken);
    }

    fn parking(ult: &Ult) {
        home(ult).block();
    }
}

/// A scheduler whose rule is to take from its one pool.
struct Basic(FirstPool<'static>);

impl Basic {
    fn by_rule(&self, worker: &Worker) -> Option<Runnable> {
        worker.collect();
        self.0.queue.pop(End::Front, true)
    }
}

impl Policy for Basic {
    fn pick(&self, worker: &Worker) -> Pick {
        self.0.take(worker).or_else(|| self.by_rule(worker)).map_or(Pick::Return, Pick::Run)
    }

    unsafe fn yield_running(&self, worker: &Worker, _: bool) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.0.yield_running(worker).unwrap_or_else(|| (worker.yield_to(self.by_rule(worker)), true).1) }
    }

    fn has_work(&self) -> bool {
        !self.0.queue.is_empty()
    }
}

fn add(queue: &'static Queue, work: impl FnOnce() + 'static) -> UltRef {
    let marks = Marks::new(ptr::from_ref(queue).cast_mut(), Stage::Ready);
    // SAFETY: the body expects this payload.
    unsafe {
        let body = |ult: &Ult| (ult.payload().get::<Record>().1.take().unwrap()(), None).1;
        let spec = Spec { body, stack: StackSpec::Pooled(None), home: Home::pools::<Router>() };
        let runnable = ext::create(spec, Record(marks, share(Cell::new(Some(Box::new(work))))), true).unwrap();
        let unit = UltRef::from_raw((&*runnable).into());
        queue.push(runnable, End::Back, false);
        unit
    }
}

fn run(queue: &'static Queue, ult: Runnable) {
    let policy = Basic(FirstPool { queue, yields_left: u32::MAX.into() });
    // SAFETY: the caller is a ULT of the same runtime.
    unsafe { Worker::of_caller().unwrap().run(ult, Some(&policy)) };
}

fn run_next(queue: &'static Queue) {
    static IDLE: WaitKind = WaitKind::plain("work", WaitClass::Idle);
    let (queues, wait) = ([(queue, || !queue.is_empty())].into_iter(), (&IDLE.with([0; 3]), None));
    run(queue, wait_for_queues(queues, || false, wait, || queue.pop(End::Front, true)).unwrap());
}

fn drain(queue: &'static Queue) {
    while let Some(ult) = queue.pop(End::Front, true) {
        run(queue, ult);
    }
}

#[test]
fn a_condvars_waiter_comes_back_to_its_pool() {
    model(|| {
        let _scheduler = start_scheduler(1);
        let (queue, flag) = (share(Queue::default()), Flag::share());
        let waiter = add(queue, move || {
            yield_now();
            let setter = Kind::Thread.spawn(|| flag.set());
            flag.wait();
            setter.join();
        });
        add(queue, yield_now);
        while !waiter.is_done() {
            run_next(queue);
        }
        assert_eq!((queue.len(), queue.blocked()), (0, 0));
    });
}

#[test]
fn a_ult_that_yields_in_a_shared_pool_is_taken_only_after_its_switch() {
    model(|| {
        let _scheduler = start_scheduler(2);
        let queue = share(Queue::default());
        let counts = [(); 2].map(|()| share(Plain::default()));
        let _units = counts.map(|count| {
            add(queue, move || {
                for _ in 0..2 {
                    count.increment();
                    yield_now();
                }
            })
        });
        let thief = spawn_on(1, || drain(queue));
        drain(queue);
        thief.join().unwrap();
        assert_eq!(counts.map(Plain::get), [2, 2]);
    });
}

#[test]
fn another_joiner_sees_the_end_of_a_child() {
    model_with(3, || {
        let _scheduler = start_scheduler(1);
        // Leaves two stacks at hand.
        spawn(|| spawn(|| ()).join().unwrap()).join().unwrap();
        let (queue, data) = (share(Queue::default()), share(Plain::default()));
        add(queue, move || {
            let child = add(queue, move || data.set(7));
            let watched = child.clone();
            let other = Kind::Thread.spawn(move || watched.wait_until_done(None).then(|| data.get()));
            // SAFETY: we have a reference, and it has not started.
            assert!(unsafe { Worker::of_caller().unwrap().run_inline(queue.pop(End::Front, true).unwrap()) });
            drop(child);
            assert_eq!(other.join(), Some(7));
        });
        drain(queue);
    });
}

#[test]
fn a_joiner_that_offers_itself_to_an_inline_child_is_resumed() {
    model(|| {
        let _scheduler = start_scheduler(2);
        spawn_local(|| spawn_local(|| ()).join().unwrap()).join().unwrap();
        let (queue, place, taken) = (share(Queue::default()), share(JoinSlot::default()), share(Plain::default()));
        let resume = |joiner: Option<Runnable>| {
            if let Some(joiner) = joiner {
                taken.increment();
                discard(joiner);
            }
        };
        // SAFETY: each caller is a ULT, which asks again after it has suspended.
        let worker = || unsafe { Worker::of_caller().unwrap() };
        let child = add(queue, move || resume(place.take_at_end(worker())));
        let watched = child.clone();
        let other =
            spawn_on(1, move || place.invites(&watched, worker()) && place.offer(unit()).map_err(discard).is_ok());
        // SAFETY: we have a reference, and it has not started.
        assert!(unsafe {
            worker().run_inline(queue.pop(End::Front, true).unwrap()) || worker().yield_after_inline(&child)
        });
        resume(place.take_after_inline(&child));
        assert_eq!(usize::from(other.join().unwrap()), taken.get() as usize);
    });
}
