//! Runs one body as each kind of waiter.
#![allow(unsafe_code)]

use std::ptr;
use std::task::RawWakerVTable;

use roving_sync::wait::host::{Host, HostOps};

/// A kind of waiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An OS thread that uses the blocking forms.
    Thread,
    /// An async task, on a thread of its own.
    Task,
    /// A ULT that may not suspend, and so blocks its whole worker.
    Stalling,
}

impl Kind {
    /// The kinds that every primitive must serve.
    pub const ALL: &[Kind] = &[Kind::Thread, Kind::Task];
    /// Those of [`ALL`](Self::ALL) that have forms with a deadline.
    pub const BLOCKING: &[Kind] = &[Kind::Thread];

    /// Runs `body` as this kind, on the calling thread.
    pub fn run<T>(self, body: impl FnOnce() -> T) -> T {
        match self {
            Kind::Thread | Kind::Task => body(),
            Kind::Stalling => stalling(body),
        }
    }

    /// Runs `body` as this kind, on a new thread. loom allows four besides the model's own.
    pub fn spawn<T: Send + 'static>(self, body: impl FnOnce() -> T + Send + 'static) -> Handle<T> {
        Handle(loom::thread::spawn(move || self.run(body)))
    }

    /// Waits as this kind does: by calling `blocking`, or by awaiting `future`.
    pub fn wait<T>(self, blocking: impl FnOnce() -> T, future: impl Future<Output = T>) -> T {
        if self == Kind::Task { crate::block_on(future) } else { blocking() }
    }
}

/// A thread of the model.
#[must_use = "a model must join its threads"]
pub struct Handle<T>(loom::thread::JoinHandle<T>);

impl<T> Handle<T> {
    /// Waits for the thread's result.
    pub fn join(self) -> T {
        self.0.join().expect("a thread of the model panicked")
    }
}

fn stalling<T>(body: impl FnOnce() -> T) -> T {
    fn suspended<T>() -> T {
        panic!("a ULT that may not suspend was treated as one that may")
    }
    static WAKER: RawWakerVTable = RawWakerVTable::new(|_| suspended(), |_| suspended(), |_| suspended(), |_| ());
    static OPS: HostOps = HostOps { waker: &WAKER, park: |_, _, _| suspended(), yield_waiting: |_, _| suspended() };

    let host = Box::new(Host::new(&OPS, 0));
    host.current.set(ptr::from_ref(&*host).cast());
    host.suspension_bans.set(1);
    // SAFETY: the host outlives its installation, and no function in `OPS` looks at `current`.
    unsafe { Host::install(&*host) };
    let result = body();
    // SAFETY: null removes the host.
    unsafe { Host::install(ptr::null()) };
    result
}
