//! The biased lock. In a model one request earns the bias.
#![allow(unsafe_code)]

use roving_loom_tests::{Handle, Kind, model_with, share};

use crate::ready::biased::BiasedLock;

fn count(lock: &BiasedLock<u32>, me: usize, seek_bias: bool) -> u32 {
    // SAFETY: each thread of a model has a name of its own, and the closure only counts.
    unsafe { lock.with(me, seek_bias, |count| std::mem::replace(count, *count + 1)) }
}

/// A lock whose bias thread 1 has earned by counting once, and a thread 2 that counts `visits` times without seeking it.
fn biased_and_visited(visits: u32) -> (&'static BiasedLock<u32>, Handle<()>) {
    let lock = share(BiasedLock::new(0));
    count(lock, 1, true);
    (lock, Kind::Thread.spawn(move || (0..visits).for_each(|_| _ = count(lock, 2, false))))
}

/// Thread 1 counts `own` times more, beside the visits, and no count may be lost.
fn assert_exclusion(own: u32, visits: u32) {
    model_with(3, move || {
        let (lock, visitor) = biased_and_visited(visits);
        (0..own).for_each(|_| _ = count(lock, 1, true));
        visitor.join();
        assert_eq!(count(lock, 1, true), 1 + own + visits);
    });
}

#[test]
fn a_withdrawal_excludes_the_thread_that_had_the_bias() {
    assert_exclusion(2, 1);
}

/// The first visit may hear a knock, and the second must not take it for a new one.
#[test]
fn a_knock_serves_one_withdrawal() {
    assert_exclusion(3, 2);
}

#[test]
fn threads_that_all_seek_the_bias_exclude_each_other() {
    model_with(3, || {
        let lock = share(BiasedLock::new(0));
        let rival = Kind::Thread.spawn(move || [count(lock, 2, true), count(lock, 2, true)]);
        count(lock, 1, true);
        count(lock, 1, true);
        rival.join();
        assert_eq!(count(lock, 1, true), 4);
    });
}
