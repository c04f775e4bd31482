//! Runs one body as each kind of waiter.

use std::mem::ManuallyDrop;

use roving_ult::{Config, Guard, Scheduler, Switch, no_suspend};

/// A kind of waiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An OS thread that uses the blocking forms.
    Thread,
    /// An async task, on a thread of its own.
    Task,
    /// A ULT, on a worker of its own. It may spawn more there.
    Ult,
    /// A ULT that may not suspend, and so blocks its whole worker.
    Stalling,
}

impl Kind {
    /// The kinds that every primitive must serve.
    pub const ALL: &[Kind] = &[Kind::Thread, Kind::Task, Kind::Ult];
    /// Those of [`ALL`](Self::ALL) that have forms with a deadline.
    pub const BLOCKING: &[Kind] = &[Kind::Thread, Kind::Ult];

    /// [`ALL`](Self::ALL), and a caller that stalls its worker, which locks treat apart.
    pub const LOCKERS: &[Kind] = &[Kind::Thread, Kind::Task, Kind::Ult, Kind::Stalling];
    /// The two ways to poll, for a model too large to run with every kind.
    pub const POLLERS: &[Kind] = &[Kind::Thread, Kind::Task];

    /// Runs `body` as this kind, on the calling thread.
    pub fn run<T>(self, body: impl FnOnce() -> T) -> T {
        match self {
            Kind::Thread | Kind::Task => body(),
            Kind::Ult => as_ult(body),
            Kind::Stalling => as_ult(|| {
                let _ban = no_suspend();
                body()
            }),
        }
    }

    /// Runs `body` as this kind, on a new thread. loom allows four besides the model's own.
    pub fn spawn<T: Send + 'static>(self, body: impl FnOnce() -> T + Send + 'static) -> Handle<T> {
        Handle(loom::thread::spawn(move || self.run(body)))
    }

    /// Like [`spawn`](Self::spawn), but runs `body` up to its first wait, in one order only.
    ///
    /// This puts waiters in a known order, and saves the model's preemptions for the race that follows.
    pub fn spawn_to_wait<T: Send + 'static>(self, body: impl FnOnce() -> T + Send + 'static) -> Handle<T> {
        loom::stop_exploring();
        let handle = self.spawn(body);
        // Unexplored, a thread is never preempted, so we are back only when the new one cannot go on.
        loom::thread::yield_now();
        loom::explore();
        handle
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

/// Starts a real scheduler, whose first worker is the calling thread.
pub fn start_scheduler(workers: usize) -> Scheduler {
    let config = Config {
        workers,
        stack_size: 256 << 10,
        guard: Guard::Mprotect,
        canaries: Default::default(),
        switch: Switch::Corosensei,
    };
    Scheduler::start(config).expect("the scheduler starts")
}

/// Runs `body` as the primary ULT of a real scheduler, whose one worker is the calling thread.
fn as_ult<T>(body: impl FnOnce() -> T) -> T {
    // A failing model must not drain, which would hide its failure behind another.
    let scheduler = ManuallyDrop::new(start_scheduler(1));
    let result = body();
    drop(ManuallyDrop::into_inner(scheduler));
    result
}
