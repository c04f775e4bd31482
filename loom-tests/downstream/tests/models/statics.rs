//! Primitives that are built at compile time.

use roving::sync::{Barrier, Condvar, Event, Failures, Mutex, ReentrantMutex, RwLock, Semaphore, WaitSync};
use roving_loom_downstream::{fails, finds, plain};

use crate::twice;

const _: () = {
    std::mem::forget((Mutex::new(0), ReentrantMutex::new(0), RwLock::new(0), Semaphore::new(1), Condvar::new()));
    std::mem::forget((Event::new(), Barrier::new(2), WaitSync::new(1), Failures::new()));
};

#[test]
fn a_static_mutex_is_modelled_in_every_execution() {
    static TOTALS: [Mutex<u32>; 2] = [const { Mutex::new(0) }; 2];

    finds(plain, "lost update", |is_faulty| {
        let total = &TOTALS[usize::from(is_faulty)];
        *total.lock() = 0;
        twice((), move |()| {
            let mut guard = total.lock();
            let seen = *guard;
            if is_faulty {
                drop(guard);
                guard = total.lock();
            }
            *guard = seen + 1;
        });
        assert_eq!(*total.lock(), 2, "lost update");
    });
}

#[test]
fn a_static_that_a_failed_model_has_left_is_refused() {
    static NEVER: Event = Event::new();

    fails(plain, "deadlock", || NEVER.wait());
    fails(plain, "left by one that failed", || _ = NEVER.set());
}
