//! The bell of MPI's service thread. The shipped file is compiled in here, as its crate needs an MPI.

#[path = "../../../mpi/src/engine/bell.rs"]
mod shipped;

use std::sync::atomic::Ordering::Relaxed;

use roving_loom_tests::{Handle, Kind, model_with, share};
use roving_pthread::shim::atomic::AtomicBool;
use shipped::Bell;

#[test]
fn the_thread_sleeps_through_no_post() {
    model_with(3, || {
        let (bell, posts) = (share(Bell::default()), share([(); 2].map(|()| AtomicBool::new(false))));
        let posters = posts.each_ref().map(|post| {
            Kind::Thread.spawn(move || {
                post.store(true, Relaxed);
                bell.ring();
            })
        });
        while !posts.iter().all(|post| post.load(Relaxed)) {
            bell.sleep(None);
        }
        posters.into_iter().for_each(Handle::join);
    });
}

#[test]
fn the_thread_stops_ticking_with_no_receiver_unseen() {
    model_with(3, || {
        let (bell, has_receivers) = (share(Bell::default()), share(AtomicBool::new(false)));
        // The last receiver has just left.
        assert!(bell.tick_if(|| true));
        let receiver = Kind::Thread.spawn(move || {
            has_receivers.store(true, Relaxed);
            bell.ring_unless_ticking();
        });
        while !bell.tick_if(|| has_receivers.load(Relaxed)) {
            bell.sleep(None);
        }
        receiver.join();
    });
}
