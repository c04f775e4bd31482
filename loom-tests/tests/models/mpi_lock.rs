//! The lock that pollers share with receivers. The shipped file is compiled in here, as its crate needs an MPI.

#[path = "../../../mpi/src/engine/lock.rs"]
mod shipped;

use roving_loom_tests::{Kind, model_each, share};
use shipped::Lock;

#[test]
fn a_poller_and_a_receiver_are_never_inside_together() {
    model_each([Kind::BLOCKING], |[kind]| {
        let lock = share(Lock::new(0));
        let receiver = kind.spawn(move || {
            let mut count = lock.lock();
            assert!(lock.is_held_by_caller());
            *count += 1;
        });
        let rounds = (0..2).filter_map(|_| lock.lock_to_poll()).map(|mut count| *count += 1).count();
        assert!(!lock.is_held_by_caller());
        receiver.join();
        assert_eq!(*lock.lock(), 1 + rounds);
    });
}
