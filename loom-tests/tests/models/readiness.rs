//! The reactor's record of one descriptor. The shipped file is compiled in here, since the rest needs a kernel.

#[path = "../../../src/io/readiness.rs"]
mod shipped;

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::pin;

use roving_loom_tests::{Kind, model, model_each, share};
use roving_pthread::shim::atomic::AtomicUsize;
use roving_pthread::shim::atomic::Ordering::Relaxed;
use roving_sync::wait::{Caller, WaitClass, WaitKind, block_on};
use shipped::{Operation, Readiness, StreamRead};

/// A thread of the model delivers the events.
mod reactor {
    pub fn ensure_running() -> std::io::Result<()> {
        Ok(())
    }
}

const ENDED: usize = 1 << 8;

/// Stands in for a TCP socket. Like the kernel it is always up to date, and here it orders nothing.
struct Socket {
    /// The bytes that are queued, and `ENDED`.
    state: AtomicUsize,
    readiness: Readiness,
}

impl Socket {
    fn new() -> &'static Self {
        share(Self { state: AtomicUsize::new(0), readiness: Readiness::new() })
    }

    /// One edge, for bytes, the end of the stream or both.
    fn arrive(&self, what: usize) {
        self.state.fetch_add(what, Relaxed);
        self.readiness.signal(what & ENDED != 0);
    }

    fn read_now(&self, capacity: usize) -> io::Result<usize> {
        let count = |state: usize| (state & !ENDED).min(capacity);
        // The first guess is wrong, so that the state comes from an exchange and is never stale.
        let mut state = usize::MAX;
        while let Err(found) = self.state.compare_exchange(state, state - count(state), Relaxed, Relaxed) {
            state = found;
        }
        if state == 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(count(state)) }
    }

    fn run(&self, kind: Kind, mut operation: impl Operation<usize>) -> usize {
        static READING: WaitKind = WaitKind::plain("descriptor", WaitClass::Idle);
        let waiter = pin!(self.readiness.waiter());
        let mut poll = |caller: Caller<'_>| self.readiness.poll(waiter.as_ref(), caller, &mut operation);
        match kind {
            Kind::Task => roving_loom_tests::block_on(poll_fn(|context| poll(Caller::task(context)))).unwrap(),
            _ => block_on(&READING.with([0; 3]), None, poll).unwrap().unwrap(),
        }
    }

    fn read(&self, kind: Kind, capacity: usize) -> usize {
        self.run(kind, StreamRead { capacity, read: || self.read_now(capacity) })
    }
}

#[test]
fn an_event_during_an_attempt_is_never_erased() {
    model_each([Kind::ALL], |[kind]| {
        let socket = Socket::new();
        let reactor = Kind::Thread.spawn(|| [1, 1].map(|bytes| socket.arrive(bytes)));
        kind.run(|| assert!(socket.read(kind, 4) == 2 || socket.read(kind, 4) == 1));
        reactor.join();
    });
}

#[test]
fn a_short_read_does_not_hide_the_end_of_the_stream() {
    for edges in [&[1 + ENDED][..], &[1, ENDED]] {
        model(move || {
            let socket = Socket::new();
            let reactor = Kind::Thread.spawn(move || edges.iter().for_each(|&what| socket.arrive(what)));
            assert_eq!([(); 2].map(|()| socket.read(Kind::Thread, 4)), [1, 0]);
            reactor.join();
        });
    }
}

#[test]
fn one_edge_serves_two_readers_whether_or_not_they_share_the_record() {
    for shares in [true, false] {
        model(move || {
            let socket = Socket::new();
            let other = Kind::Thread.spawn(move || match shares {
                true => socket.read(Kind::Thread, 1),
                false => socket.run(Kind::Task, || socket.read_now(1)),
            });
            let reactor = Kind::Thread.spawn(|| socket.arrive(2));
            assert_eq!((socket.read(Kind::Thread, 1), other.join()), (1, 1));
            reactor.join();
        });
    }
}
