//! A window's dirty flag. The shipped file is compiled in here, since the rest of its crate needs an MPI.

#[path = "../../../mpi/src/window/dirty.rs"]
mod shipped;

use std::sync::atomic::Ordering::Relaxed;

use roving_loom_tests::{Handle, Kind, model, model_each, share};
use roving_pthread::shim::atomic::AtomicU32;
use shipped::{Dirty, Ticket};

/// Stands in for MPI, and orders nothing itself. Each write is a bit, which a flush copies if it can see it.
#[derive(Default)]
struct Window {
    dirty: Dirty<()>,
    issued: AtomicU32,
    delivered: AtomicU32,
    flushes: AtomicU32,
}

impl Window {
    fn write(&self, bit: u32) -> Ticket {
        self.issued.fetch_or(bit, Relaxed);
        self.dirty.mark()
    }

    fn quiet(&self, ticket: Ticket) {
        let flush = |_: &()| {
            self.flushes.fetch_add(1, Relaxed);
            self.delivered.store(self.issued.load(Relaxed), Relaxed);
            Ok::<_, ()>(())
        };
        self.dirty.complete(ticket, flush).unwrap();
    }

    fn fence(&self) {
        self.quiet(self.dirty.latest());
    }

    fn has_delivered(&self, bits: u32) -> bool {
        self.delivered.load(Relaxed) & bits == bits
    }
}

#[test]
fn each_writers_fence_covers_its_write() {
    model_each([Kind::BLOCKING], |[kind]| {
        let window = share(Window::default());
        let write_and_fence = move |bit| {
            window.write(bit);
            window.fence();
            assert!(window.has_delivered(bit));
        };
        let other = kind.spawn(move || write_and_fence(1));
        write_and_fence(2);
        other.join();
    });
}

#[test]
fn a_second_fencer_waits_for_the_flush_and_makes_none() {
    model_each([Kind::BLOCKING], |[kind]| {
        let window = share(Window::default());
        window.write(1);
        let fence = move || {
            window.fence();
            assert!(window.has_delivered(1));
        };
        let other = kind.spawn(fence);
        fence();
        other.join();
        assert_eq!(window.flushes.load(Relaxed), 1);
    });
}

#[test]
fn writes_beside_a_flush_are_covered_by_it_or_by_the_next() {
    model(|| {
        let window = share(Window::default());
        window.write(1);
        let writers = [2, 4].map(|bit| Kind::Thread.spawn(move || window.write(bit)));
        window.fence();
        let [first, second] = writers.map(Handle::join);
        window.quiet(first);
        assert!(window.has_delivered(3));
        window.fence();
        assert!(window.has_delivered(7) && window.dirty.is_complete(second));
    });
}

#[test]
fn a_context_is_served_by_any_fencer() {
    model(|| {
        let window = share(Window::default());
        let fencers = [(); 2].map(|()| Kind::Thread.spawn(move || window.fence()));
        window.quiet(window.write(1));
        assert!(window.has_delivered(1));
        fencers.into_iter().for_each(Handle::join);
        assert_eq!(window.flushes.load(Relaxed), 1);
    });
}

#[test]
fn a_failed_flush_leaves_the_writes_owed() {
    model(|| {
        let window = share(Window::default());
        let ticket = window.write(1);
        let failing = Kind::Thread.spawn(move || window.dirty.complete(ticket, |()| Err(())));
        window.fence();
        assert!(window.has_delivered(1));
        let _ = failing.join();
    });
}

#[test]
fn holding_the_window_excludes_a_flush() {
    model(|| {
        let window = share(Window::default());
        window.write(1);
        let fencer = Kind::Thread.spawn(move || window.fence());
        let held = window.dirty.window();
        assert_eq!(window.flushes.load(Relaxed), window.delivered.load(Relaxed));
        drop(held);
        fencer.join();
    });
}
