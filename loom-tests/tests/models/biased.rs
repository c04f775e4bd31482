//! The biased lock. In a model one request earns the bias.
#![allow(unsafe_code)]

use std::sync::Arc;

use roving_loom_tests::{Kind, model_with};
use roving_pthread::BiasedLock;

fn count(lock: &BiasedLock<u32>, me: usize, seek_bias: bool) -> u32 {
    // SAFETY: each thread of a model has a name of its own, and the closure only counts.
    unsafe { lock.with(me, seek_bias, |count| std::mem::replace(count, *count + 1)) }
}

#[test]
fn a_withdrawal_excludes_the_thread_that_had_the_bias() {
    model_with(3, || {
        let lock = Arc::new(BiasedLock::new(0));
        count(&lock, 1, true);
        let other = lock.clone();
        let visitor = Kind::Thread.spawn(move || count(&other, 2, false));
        count(&lock, 1, true);
        count(&lock, 1, true);
        visitor.join();
        assert_eq!(count(&lock, 1, true), 4);
    });
}

/// The first visitor may hear a knock, and the second must not take it for a new one.
#[test]
fn a_knock_serves_one_withdrawal() {
    model_with(3, || {
        let lock = Arc::new(BiasedLock::new(0));
        count(&lock, 1, true);
        let other = lock.clone();
        let visitor = Kind::Thread.spawn(move || [count(&other, 2, false), count(&other, 2, false)]);
        (0..3).for_each(|_| _ = count(&lock, 1, true));
        visitor.join();
        assert_eq!(count(&lock, 1, true), 6);
    });
}

#[test]
fn a_visit_that_needs_the_bias_is_refused_or_excludes() {
    model_with(3, || {
        let lock = Arc::new(BiasedLock::new(0));
        count(&lock, 1, true);
        let other = lock.clone();
        let visitor = Kind::Thread.spawn(move || count(&other, 2, false));
        // SAFETY: as in `count`.
        let entered = unsafe { lock.with_bias(1, |count| *count += 1) }.is_some();
        visitor.join();
        assert_eq!(count(&lock, 1, true), 2 + u32::from(entered));
    });
}

#[test]
fn threads_that_all_seek_the_bias_exclude_each_other() {
    model_with(3, || {
        let lock = Arc::new(BiasedLock::new(0));
        let other = lock.clone();
        let rival = Kind::Thread.spawn(move || [count(&other, 2, true), count(&other, 2, true)]);
        count(&lock, 1, true);
        count(&lock, 1, true);
        rival.join();
        assert_eq!(count(&lock, 1, true), 4);
    });
}
