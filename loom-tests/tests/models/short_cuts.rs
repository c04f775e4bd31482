//! The scheduler's short cuts: a condvar's hand-over, the lane, and a joiner's child.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use roving_loom_tests::{Freeable, Kind, Plain, model, model_with, share, start_scheduler};
use roving_sync::wait::{WaitClass, WaitKind};
use roving_sync::{Condvar, Mutex};
use roving_ult::ext::{self, End, Home, Pick, Policy, Pool, Queue, Runnable, Spec, StackSpec, Ult, UltRef, Why};
use roving_ult::{spawn, spawn_local, spawn_on, yield_now};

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
fn a_ult_that_hands_over_is_resumed_once_and_only_after_its_switch() {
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

/// A pool and its scheduler, as the C library has them.
#[derive(Default)]
struct Lane(Queue);

impl Pool for Lane {
    fn push(&self, ult: Runnable, why: Why) {
        self.0.push(ult, End::Back, why == Why::Woken);
    }

    fn parking(&self, ult: &Ult) {
        self.0.block();
        ult.set_blocked_in(ptr::from_ref(&self.0).cast_mut());
    }
}

impl Policy for Lane {
    fn pick(&self, _: bool) -> Pick {
        self.open_lane();
        self.0.pop(End::Front, true).map_or(Pick::Return, Pick::Run)
    }

    fn open_lane(&self) {
        ext::collect();
        // SAFETY: the worker is calling its policy, which is shared for the whole execution.
        unsafe { ext::open_lane(&self.0, 8) };
    }

    fn has_work(&self) -> bool {
        !self.0.is_empty()
    }
}

type Work = Box<dyn FnOnce()>;

struct Body;

impl ext::Child for Body {
    unsafe fn run(ult: &Ult) -> bool {
        // SAFETY: `Lane::add` put it there.
        let work: Work = unsafe { ult.payload().take() };
        work();
        true
    }
}

impl Lane {
    fn add(&'static self, work: impl FnOnce() + 'static) -> UltRef {
        // SAFETY: the body takes this payload, and the home is shared for the whole execution.
        let (unit, runnable) = unsafe {
            let body = |ult: &Ult| _ = <Body as ext::Child>::run(ult);
            let spec = Spec { body, stack: StackSpec::Pooled(None), home: Home::Pool(NonNull::from(self)) };
            ext::create::<Work>(spec, Box::new(work)).unwrap()
        };
        unit.marks.queue.store(ptr::from_ref(&self.0).cast_mut(), Relaxed);
        self.0.push(runnable, End::Back, false);
        unit
    }

    fn run(&self, ult: Runnable) {
        // SAFETY: the caller is a ULT of the same runtime.
        unsafe { ext::run_one(ult, Some(self)) };
    }

    fn run_next(&self) {
        static IDLE: WaitKind = WaitKind::plain("work", WaitClass::Idle);
        let (queues, wait) = ([(&self.0, || self.has_work())].into_iter(), (&IDLE.with([0; 3]), None));
        self.run(ext::wait_for_queues(queues, || false, wait, || self.0.pop(End::Front, true)).unwrap());
    }

    fn drain(&self) {
        std::iter::from_fn(|| self.0.pop(End::Front, true)).for_each(|ult| self.run(ult));
    }
}

/// The first such yield asks the policy, which opens the lane for the later ones.
fn yield_as_c_does() {
    if !ext::yield_in_lane() {
        // SAFETY: the caller is a ULT.
        unsafe { ext::yield_running() };
    }
}

#[test]
fn a_ult_that_hands_over_in_a_lane_comes_back_to_its_queue() {
    model(|| {
        let _scheduler = start_scheduler(1);
        let (lane, flag) = (share(Lane::default()), Flag::share());
        let waiter = lane.add(move || {
            yield_as_c_does();
            let setter = Kind::Thread.spawn(|| flag.set());
            flag.wait();
            setter.join();
        });
        lane.add(yield_as_c_does);
        while !waiter.is_done() {
            lane.run_next();
        }
        assert_eq!((lane.0.len(), lane.0.blocked()), (0, 0));
    });
}

#[test]
fn a_ult_that_yields_in_a_lane_is_taken_only_after_its_switch() {
    model(|| {
        let _scheduler = start_scheduler(2);
        let lane = share(Lane::default());
        let counts = [(); 2].map(|()| share(Plain::default()));
        let _units = counts.map(|count| {
            lane.add(move || {
                for _ in 0..2 {
                    count.increment();
                    yield_as_c_does();
                }
            })
        });
        let thief = spawn_on(1, || lane.drain());
        lane.drain();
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
        let (lane, data) = (share(Lane::default()), share(Plain::default()));
        lane.add(move || {
            let child = lane.add(move || data.set(7));
            let watched = child.clone();
            let other = Kind::Thread.spawn(move || watched.wait_until_done(None).then(|| data.get()));
            // SAFETY: we have a reference, and that is its body.
            assert!(unsafe { ext::join_in_lane::<Body>(&child, || ()) });
            drop(child);
            assert_eq!(other.join(), Some(7));
        });
        lane.drain();
    });
}
