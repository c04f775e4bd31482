//! `WaitSync`: what a waiter sees, when the object may be freed, which error wins, and the duty to poll.
#![allow(unsafe_code)]

use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Release};
use roving_loom_tests::{
    Freeable, Handle, Kind, Plain, Polled, deadline, model, model_each, model_each_with, model_with, race_deadlines,
    share,
};
use roving_sync::{Failures, OwnedCompleter, Progress, WaitSync, Waiting};

fn wait(kind: Kind, waiting: Waiting<'_>) -> Result<(), i32> {
    kind.wait(|| waiting.wait(), waiting.wait_async())
}

fn complete(sync: &WaitSync, status: i32) {
    sync.completers().next().unwrap().complete(status);
}

/// Completes as C does, through a pointer that the waiter may free as soon as the token is back.
fn complete_raw(sync: Freeable<WaitSync>, status: i32) {
    // SAFETY: the model frees the object only after a wait that shows every token to be back.
    assert!(unsafe { WaitSync::complete_raw(&*sync, status) });
}

#[test]
fn the_waiter_sees_status_and_payload_and_may_free_at_once() {
    model_each([Kind::ALL, Kind::BLOCKING], |[waiter, completer]| {
        let (sync, payload) = (Freeable::new(WaitSync::new(1)), Arc::new(Plain::default()));
        let written = payload.clone();
        let completer = completer.spawn(move || {
            written.set(7);
            complete_raw(sync, 15);
        });
        waiter.run(move || {
            assert_eq!((wait(waiter, sync.all()), payload.get()), (Err(15), 7));
            sync.free();
        });
        completer.join();
    });
}

#[test]
fn an_error_ends_the_wait_but_the_object_outlives_every_token() {
    model_each([Kind::ALL], |[waiter]| {
        let sync = Freeable::new(WaitSync::new(3));
        let failing = Kind::Thread.spawn(move || complete_raw(sync, 5));
        let late = Kind::Thread.spawn(move || {
            complete_raw(sync, 0);
            // SAFETY: as in `complete_raw`.
            assert!(unsafe { WaitSync::detach_raw(&*sync) });
        });
        waiter.run(move || {
            assert_eq!(wait(waiter, sync.all()), Err(5));
            assert_eq!(wait(waiter, sync.released()), Err(5));
            sync.free();
        });
        failing.join();
        late.join();
    });
}

#[test]
fn the_first_error_wins() {
    model_each([Kind::ALL], |[waiter]| {
        let sync = Arc::new(WaitSync::new(2));
        let completers = [(); 2].map(|()| {
            let sync = sync.clone();
            Kind::Thread.spawn(move || {
                let completer = sync.completers().next().unwrap();
                let status = 10 + completer.index() as i32;
                completer.complete(status);
            })
        });
        let seen = waiter.run({
            let sync = sync.clone();
            move || wait(waiter, sync.all())
        });
        completers.into_iter().for_each(|completer| completer.join());
        assert_eq!(seen, Err(10 + sync.first().unwrap() as i32));
        assert_eq!(sync.all().try_wait(), Some(seen));
    });
}

#[test]
fn completions_at_any_step_of_registering_end_waits_for_any_and_for_all() {
    model_each([Kind::ALL], |[waiter]| {
        let (sync, payloads) = (Arc::new(WaitSync::new(3)), Arc::new([(); 3].map(|()| Plain::default())));
        let completer = Kind::Thread.spawn({
            let (sync, payloads) = (sync.clone(), payloads.clone());
            move || {
                for completer in sync.completers() {
                    payloads[completer.index()].increment();
                    completer.complete(0);
                }
            }
        });
        waiter.run(move || {
            assert_eq!((wait(waiter, sync.any()), sync.first(), payloads[0].get()), (Ok(()), Some(0), 1));
            assert_eq!((wait(waiter, sync.all()), payloads[2].get()), (Ok(()), 1));
        });
        completer.join();
    });
}

#[test]
fn one_completion_of_several_wakes_a_waiter_for_any() {
    model_each([Kind::ALL], |[waiter]| {
        let sync = Arc::new(WaitSync::new(3));
        let completer = Kind::Thread.spawn({
            let sync = sync.clone();
            move || complete(&sync, 0)
        });
        assert_eq!(waiter.run(move || wait(waiter, sync.any())), Ok(()));
        completer.join();
    });
}

#[test]
fn a_failure_reaches_a_waiter_that_is_not_listed_yet() {
    loom::lazy_static! {
        static ref FAILURES: Failures = Failures::new();
    }
    model_each([Kind::ALL], |[waiter]| {
        let sync = WaitSync::watching(1, &FAILURES);
        let raiser = Kind::Thread.spawn(|| FAILURES.raise(75));
        waiter.run(move || {
            assert_eq!(wait(waiter, sync.all()), Err(75));
            assert_eq!(WaitSync::watching(1, &FAILURES).all().try_wait(), None);
        });
        raiser.join();
    });
}

#[test]
fn a_dropped_future_leaves_the_completion_to_the_next_wait() {
    model(|| {
        let sync = Freeable::new(WaitSync::new(1));
        let completer = Kind::Thread.spawn(move || complete_raw(sync, 0));
        let _ = Polled::new(sync.all().wait_async()).poll();
        assert_eq!(sync.all().wait(), Ok(()));
        sync.free();
        completer.join();
    });
}

/// Two waits, and a domain that completes the first, and the second only once the first's waiter has left.
struct Relay {
    syncs: Arc<[WaitSync; 2]>,
    first_has_left: Arc<AtomicBool>,
    progress: Progress,
}

impl Relay {
    fn new(completes_first: bool) -> Arc<Self> {
        let (syncs, first_has_left) = (Arc::new([(); 2].map(|()| WaitSync::new(1))), Arc::new(AtomicBool::new(false)));
        let (polled, has_left, rounds) = (syncs.clone(), first_has_left.clone(), Plain::default());
        let progress = Progress::new(move || {
            // Two pollers at once would race on this.
            rounds.increment();
            let ready = has_left.load(Acquire).then_some(&polled[1]).or(completes_first.then_some(&polled[0]));
            ready.and_then(|sync| sync.completers().next()).map_or(0, |completer| {
                completer.complete(0);
                1
            })
        });
        Arc::new(Self { syncs, first_has_left, progress })
    }

    fn waiting(&self, index: usize) -> Waiting<'_> {
        self.syncs[index].all().polling(&self.progress)
    }

    fn spawn_second(self: Arc<Self>, kind: Kind) -> Handle<()> {
        kind.spawn(move || assert_eq!(self.waiting(1).wait(), Ok(())))
    }

    /// Races `first`, which makes the first wait, against a second waiter that must not be left without a poller.
    fn run(self: Arc<Self>, [first_kind, second_kind]: [Kind; 2], first: fn(Waiting<'_>)) {
        let second = self.clone().spawn_second(second_kind);
        first_kind.run(move || {
            first(self.waiting(0));
            self.first_has_left.store(true, Release);
        });
        second.join();
    }
}

#[test]
fn a_poller_that_finishes_first_hands_the_duty_on() {
    model_each([Kind::BLOCKING, Kind::BLOCKING], |kinds| {
        Relay::new(true).run(kinds, |waiting| assert_eq!(waiting.wait(), Ok(())));
    });
}

#[test]
fn a_poller_that_times_out_hands_the_duty_on() {
    model_each_with(1, [Kind::BLOCKING, Kind::BLOCKING], |kinds| {
        let relay = Relay::new(false);
        let second = relay.clone().spawn_second(kinds[1]);
        let (deadline, clock) = (deadline(), race_deadlines());
        kinds[0].run(move || {
            assert_eq!(relay.waiting(0).wait_until(deadline), None);
            relay.first_has_left.store(true, Release);
        });
        second.join();
        clock.join();
    });
}

#[test]
fn a_task_that_is_never_polled_again_keeps_no_duty() {
    model_each([&[Kind::Task], Kind::BLOCKING], |kinds| {
        Relay::new(false).run(kinds, |waiting| assert!(Polled::new(waiting.wait_async()).poll().is_pending()));
    });
}

#[test]
fn a_waiter_that_stalls_its_worker_polls_without_the_duty() {
    model_each([&[Kind::Stalling], Kind::BLOCKING], |kinds| {
        Relay::new(true).run(kinds, |waiting| assert_eq!(waiting.wait(), Ok(())));
    });
}

#[test]
fn a_successor_that_has_finished_passes_the_duty_further() {
    model_with(1, || {
        let syncs = Arc::new([(); 2].map(|()| WaitSync::new(1)));
        let (polled, mut rounds) = (syncs.clone(), 0);
        // The first round is empty, which lets the others stand by. The second ends two of the waits together.
        let progress = Arc::new(Progress::new(move || {
            rounds += 1;
            if let 2 | 3 = rounds {
                complete(&polled[rounds - 2], 0);
            }
            0
        }));
        let others = [1, 0].map(|index| {
            let (syncs, progress) = (syncs.clone(), progress.clone());
            Kind::Thread.spawn(move || assert_eq!(syncs[index].all().polling(&*progress).wait(), Ok(())))
        });
        assert_eq!(syncs[0].all().polling(&*progress).wait(), Ok(()));
        others.into_iter().for_each(|other| other.join());
    });
}

#[test]
fn a_failed_waiter_sees_what_the_raiser_wrote() {
    model(|| {
        let (failures, cause) = (share(Failures::new()), share(Plain::default()));
        let sync = WaitSync::watching(1, failures);
        let raiser = Kind::Thread.spawn(|| {
            cause.set(1);
            failures.raise(75);
        });
        while sync.all().try_wait().is_none() {
            loom::thread::yield_now();
        }
        assert_eq!(cause.get(), 1);
        raiser.join();
    });
}

#[test]
fn an_owned_completer_publishes_however_it_ends() {
    let endings: [(fn(OwnedCompleter), _); 3] = [
        (|completer| completer.complete(15), (Err(15), Some(1))),
        (OwnedCompleter::detach, (Ok(()), None)),
        (drop, (Err(WaitSync::ABANDONED), Some(1))),
    ];
    for (end, expected) in endings {
        model_each([Kind::ALL], move |[waiter]| {
            let (sync, payload) = (Arc::new(WaitSync::new(2)), share(Plain::default()));
            sync.completers().next().unwrap().detach();
            let completer = sync.owned_completers().next().unwrap();
            let ender = Kind::Thread.spawn(move || {
                payload.set(7);
                end(completer);
            });
            waiter.run(|| assert_eq!(((wait(waiter, sync.all()), sync.first()), payload.get()), (expected, 7)));
            ender.join();
        });
    }
}

#[test]
fn an_owned_completer_outlives_a_waiter_that_times_out_and_then_frees_the_object() {
    model_each([Kind::BLOCKING], |[waiter]| {
        let sync = Arc::new(WaitSync::new(1));
        let (completer, watched) = (sync.owned_completers().next().unwrap(), Arc::downgrade(&sync));
        let (deadline, clock) = (deadline(), race_deadlines());
        let late = Kind::Thread.spawn(move || completer.complete(15));
        waiter.run(move || assert!(matches!(sync.all().wait_until(deadline), None | Some(Err(15)))));
        late.join();
        clock.join();
        assert_eq!(watched.strong_count(), 0);
    });
}

#[test]
fn two_threads_never_take_the_same_token() {
    model(|| {
        let sync = Arc::new(WaitSync::new(2));
        let lent = sync.clone();
        let other = Kind::Thread.spawn(move || lent.owned_completers().next().unwrap());
        let (borrowed, owned) = (sync.completers().next().unwrap(), other.join());
        assert_eq!((borrowed.index() + owned.index(), sync.owned_completers().count()), (1, 0));
    });
}
