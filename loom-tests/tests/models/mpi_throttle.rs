//! The windows of blocking sends, which in a model hold one. The shipped file is compiled in here, as its crate needs an
//! MPI.

#[path = "../../../mpi/src/engine/throttle.rs"]
mod shipped;

use std::sync::atomic::Ordering::Relaxed;

use roving_loom_tests::{Handle, Kind, Plain, model, share};
use roving_pthread::shim::atomic::AtomicUsize;
use roving_sync::wait::{Reason, WaitClass, WaitKind};
use shipped::{Admission, Peer, Throttle};

static SEND: WaitKind = WaitKind::plain("send", WaitClass::Other);
const REASON: Reason = SEND.with([0; 3]);
const PEER: Peer = Peer { comm: 1, rank: 0, is_small: true };

#[test]
fn every_sender_starts_and_no_two_share_the_turn() {
    model(|| {
        let (throttle, sent) = (share(Throttle::default()), share(Plain::default()));
        let first = throttle.join(PEER);
        let send = move || {
            if let Admission::Turn(_turn) = throttle.admit(&REASON, PEER, true) {
                sent.increment();
            }
        };
        let others = [(); 2].map(|()| Kind::Thread.spawn(send));
        sent.increment();
        drop(first);
        others.into_iter().for_each(Handle::join);
        assert!(!throttle.is_in_use());
    });
}

#[test]
fn a_stuck_send_lets_the_others_through() {
    model(|| {
        let throttle = share(Throttle::default());
        let stuck = throttle.join(PEER);
        let started = share(AtomicUsize::new(0));
        let send = move || {
            assert!(matches!(throttle.admit(&REASON, PEER, true), Admission::Turn(_)));
            started.fetch_add(1, Relaxed);
        };
        let others = [(); 2].map(|()| Kind::Thread.spawn_to_wait(send));
        while started.load(Relaxed) < 2 {
            stuck.widen_if_still();
            loom::thread::yield_now();
        }
        others.into_iter().for_each(Handle::join);
        drop(stuck);
        assert!(!throttle.is_in_use());
    });
}

#[test]
fn a_full_window_holds_back_no_other_kind_of_send() {
    model(|| {
        let (throttle, large) = (Throttle::default(), Peer { is_small: false, ..PEER });
        let _stuck = [throttle.join(PEER), throttle.join(large)];
        for other in [Peer { comm: 2, ..PEER }, Peer { rank: 1, ..PEER }] {
            assert!(matches!(throttle.admit(&REASON, other, true), Admission::Free));
        }
        assert!(matches!(throttle.admit(&REASON, large, true), Admission::Beyond));
        assert!(matches!(throttle.admit(&REASON, PEER, false), Admission::Beyond));
    });
}

#[test]
fn every_sender_can_be_let_through_at_once() {
    model(|| {
        let throttle = share(Throttle::default());
        let stuck = throttle.join(PEER);
        let sender = Kind::Thread.spawn_to_wait(move || drop(throttle.admit(&REASON, PEER, true)));
        while !throttle.let_all_start() {
            loom::thread::yield_now();
        }
        sender.join();
        drop(stuck);
        assert!(!throttle.is_in_use());
    });
}
