//! The turns of small sends, of which a model has one. The shipped file is compiled in here, as its crate needs an MPI.

#[path = "../../../mpi/src/engine/pace.rs"]
#[expect(dead_code, reason = "no time passes here")]
mod shipped;

use std::sync::atomic::Ordering::Relaxed;

use roving_loom_tests::{Handle, Kind, Plain, model, share};
use roving_pthread::shim::atomic::AtomicBool;
use roving_sync::wait::{Reason, WaitClass, WaitKind};
use shipped::Pace;

static SEND: WaitKind = WaitKind::plain("send", WaitClass::Other);
const REASON: Reason = SEND.with([0; 3]);

#[test]
fn every_sender_gets_the_turn_and_none_shares_it() {
    model(|| {
        let (pace, sent) = (share(Pace::default()), share(Plain::default()));
        let send = move || {
            let _turn = pace.take_turn(&REASON);
            sent.increment();
        };
        let others = [(); 2].map(|()| Kind::Thread.spawn(send));
        send();
        others.into_iter().for_each(Handle::join);
        assert_eq!(sent.get(), 3);
    });
}

#[test]
fn a_stuck_send_lets_the_others_through_until_it_ends() {
    model(|| {
        let pace = share(Pace::default());
        let stuck = pace.take_turn(&REASON);
        let others = [(); 2].map(|()| Kind::Thread.spawn(move || drop(pace.take_turn(&REASON))));
        stuck.lift();
        others.into_iter().for_each(Handle::join);
        drop(stuck);

        let (turn, is_free) = (pace.take_turn(&REASON), share(AtomicBool::new(false)));
        let next = Kind::Thread.spawn(move || (pace.take_turn(&REASON), is_free.load(Relaxed)).1);
        is_free.store(true, Relaxed);
        drop(turn);
        assert!(next.join());
    });
}
