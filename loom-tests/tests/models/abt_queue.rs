//! What the C library's schedulers are made of: the shared queue, and the place for a direct successor.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use roving_loom_tests::{Kind, Plain, model_with};
use roving_sync::wait::{WaitClass, WaitKind};
use roving_ult::ext::{self, Home, Pools, Runnable, Spec, StackSpec, Why};

use crate::ready::{End, JoinSlot, Marks, Queue, Stage, wait_for_queues};

struct Nowhere;

impl Pools for Nowhere {
    fn push(_: Runnable, _: Why) {
        unreachable!("these units are never scheduled");
    }
}

pub fn unit() -> Runnable {
    let spec = Spec { body: |_| None, stack: StackSpec::None, home: Home::pools::<Nowhere>() };
    // SAFETY: the body does nothing.
    unsafe { ext::create(spec, Marks::new(ptr::null_mut(), Stage::Ready), false) }.unwrap()
}

pub fn discard(unit: Runnable) {
    // SAFETY: it is a raw unit that never started.
    unsafe { unit.abandon() };
}

fn wait<T>(queues: &[Queue], until_drained: bool, attempt: impl FnMut() -> Option<T>) -> T {
    static IDLE: WaitKind = WaitKind::plain("work", WaitClass::Idle);
    let queues = queues.iter().map(|queue| (queue, || !queue.is_empty()));
    wait_for_queues(queues, || until_drained, (&IDLE.with([0; 3]), None), attempt).unwrap()
}

/// Returns which queue it was from.
fn take_one(queues: &[Queue]) -> usize {
    wait(queues, false, || queues.iter().position(|queue| queue.pop(End::Front, false).map(discard).is_some()))
}

#[test]
fn a_scheduler_that_takes_from_another_queue_passes_its_wake_up_on() {
    model_with(1, || {
        let queues = Arc::new([Queue::default(), Queue::default()]);
        let (both, second) = (queues.clone(), queues.clone());
        let narrow = Kind::Thread.spawn(move || take_one(&second[1..]));
        let wide = Kind::Thread.spawn(move || take_one(&both[..]));
        queues[1].push(unit(), End::Back, false);
        queues[0].push(unit(), End::Back, false);
        if wide.join() == 1 {
            let spare = queues[0].pop(End::Front, false).unwrap();
            queues[1].push(spare, End::Back, false);
        }
        narrow.join();
    });
}

#[test]
fn a_scheduler_that_wants_to_stop_hears_of_the_last_blocked_ult() {
    model_with(3, || {
        let queue = Arc::new([Queue::default()]);
        queue[0].block();
        let watched = queue.clone();
        let scheduler = Kind::Thread.spawn(move || wait(&*watched, true, || (watched[0].blocked() == 0).then_some(())));
        queue[0].note(false, true);
        scheduler.join();
    });
}

#[test]
fn an_offered_successor_goes_to_exactly_one_side() {
    model_with(3, || {
        let shared = Arc::new((JoinSlot::default(), [Plain::default(), Plain::default()]));
        let joiners = [0, 1].map(|number| {
            let shared = shared.clone();
            Kind::Thread.spawn(move || {
                shared.1[number].set(1);
                let unit = unit();
                // SAFETY: the unit is ours alone.
                unsafe { unit.payload().put(number) };
                shared.0.offer(unit).map_err(discard).is_ok()
            })
        });
        let taken = shared.0.close().map(|unit| {
            // SAFETY: its joiner put a number there.
            assert_eq!(shared.1[unsafe { unit.payload().take::<usize>() }].get(), 1);
            discard(unit);
        });
        let accepted = joiners.map(|joiner| usize::from(joiner.join()));
        assert_eq!(accepted[0] + accepted[1], usize::from(taken.is_some()));
    });
}
