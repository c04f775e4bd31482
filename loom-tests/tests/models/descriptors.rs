//! What threads that only refer to a ULT may rely on. A descriptor's last reference frees it, as `Freeable` does.
#![allow(unsafe_code)]

use std::ptr;
use std::task::{Poll, Waker};

use roving_loom_tests::{Kind, Plain, model, model_each, share};
use roving_sync::wait::{self, WaitClass, WaitKind};
use roving_ult::ext::UltRef;
use roving_ult::spawn_local;

use crate::abt_queue::{discard, unit};

fn own_waker() -> Waker {
    static NOTHING: WaitKind = WaitKind::plain("nothing", WaitClass::Other);
    wait::block_on(&NOTHING.with([0; 3]), None, |caller| Poll::Ready(caller.waker.clone())).unwrap()
}

#[test]
fn the_last_reference_frees_it_after_every_use() {
    for let_go in [Waker::wake, drop] {
        model(move || {
            let wakers = Kind::Ult.run(|| spawn_local(|| [own_waker(), own_waker()]).join().unwrap());
            let holders = wakers.map(|waker| Kind::Thread.spawn(move || let_go(waker)));
            holders.into_iter().for_each(|holder| holder.join());
        });
    }
}

#[test]
fn a_unit_that_ends_last_frees_it_after_every_use() {
    model(|| {
        let unit = unit();
        let reference = UltRef::to(&unit);
        let holder = Kind::Thread.spawn(move || drop(reference));
        discard(unit);
        holder.join();
    });
}

#[test]
fn a_joiner_that_races_the_end_sees_what_the_unit_did() {
    model_each([Kind::BLOCKING], |[kind]| {
        let (unit, data) = (unit(), share(Plain::default()));
        let reference = UltRef::to(&unit);
        let joiner = kind.spawn(move || (reference.wait_until_done(None), data.get()));
        data.set(1);
        discard(unit);
        assert_eq!(joiner.join(), (true, 1));
    });
}

#[test]
fn a_guest_is_seen_whole() {
    model(|| {
        let (unit, data) = (unit(), share(Plain::default()));
        let reference = UltRef::to(&unit);
        let reader = Kind::Thread.spawn(move || assert!(reference.guest().is_null() || data.get() == 1));
        data.set(1);
        // SAFETY: nobody follows it.
        unsafe { unit.set_guest(ptr::dangling_mut()) };
        reader.join();
        discard(unit);
    });
}
