//! Runs a body as each kind of waiter, and fails if it hangs.
//!
//! Bodies are `async` so that one text serves all. Only a task ever awaits anything: the others call blocking forms.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::sync::{LazyLock, mpsc};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use roving_ult::{Builder, Config, Scheduler};

/// Only a hang takes this long.
pub const DEADLINE: Duration = Duration::from_secs(60);
/// A timeout that is meant to run out.
pub const BRIEF: Duration = Duration::from_millis(2);

static TOKIO: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap());

/// Unless the process has a runtime already, starts two workers that last as long as it does.
static WORKERS: LazyLock<()> = LazyLock::new(|| {
    if Builder::new().spawn(|| ()).is_ok() {
        return;
    }
    let (started, published) = mpsc::channel();
    thread::spawn(move || {
        let scheduler = Scheduler::start(Config { workers: 2, ..Config::default() }).unwrap();
        scheduler.spawner().publish();
        started.send(()).unwrap();
        roving_sync::Event::new().wait();
    });
    published.recv().unwrap();
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Thread,
    Ult,
    Task,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Thread, Kind::Ult, Kind::Task];
    pub const BLOCKING: [Kind; 2] = [Kind::Thread, Kind::Ult];

    /// `each` of every kind.
    pub fn mix(each: usize) -> impl Iterator<Item = Kind> {
        Self::ALL.into_iter().cycle().take(3 * each)
    }

    pub fn spawn<T: Send + 'static>(self, body: impl Future<Output = T> + Send + 'static) -> Running<T> {
        let (done, result) = mpsc::channel();
        let body = async move { drop(done.send(catching(body).await)) };
        let blocking = |body| assert!(poll_once(pin!(body)).is_ready(), "only a task may await");
        match self {
            Kind::Thread => drop(thread::spawn(move || blocking(body))),
            Kind::Ult => drop(ults().spawn(move || blocking(body)).unwrap()),
            Kind::Task => drop(TOKIO.spawn(body)),
        }
        Running(result)
    }

    /// Waits as this kind does: by calling `blocking`, or by awaiting `future`.
    pub async fn wait<T>(self, blocking: impl FnOnce() -> T, future: impl Future<Output = T>) -> T {
        if self == Kind::Task { future.await } else { blocking() }
    }

    pub async fn yield_now(self) {
        self.wait(roving_ult::yield_now, tokio::task::yield_now()).await;
    }
}

/// A body's result, which comes by none of the primitives under test.
pub struct Running<T>(mpsc::Receiver<thread::Result<T>>);

impl<T> Running<T> {
    /// Blocks the OS thread, and passes on a panic.
    pub fn join(self) -> T {
        self.0.recv_timeout(DEADLINE).expect("it hung").unwrap_or_else(|panic| resume_unwind(panic))
    }
}

pub fn join_all<T>(running: impl IntoIterator<Item = Running<T>>) -> Vec<T> {
    running.into_iter().collect::<Vec<_>>().into_iter().map(Running::join).collect()
}

/// Spawns on the shared workers. It is not for use inside [`on_one_worker`].
pub fn ults() -> Builder {
    LazyLock::force(&WORKERS);
    Builder::new()
}

/// Runs `test` as the only ULT of a worker of its own, where ULTs take turns in a known order.
pub fn on_one_worker(test: impl FnOnce() + Send + 'static) {
    let alone = async {
        let _scheduler = Scheduler::start(Config { workers: 1, ..Config::default() }).unwrap();
        test();
    };
    Kind::Thread.spawn(alone).join();
}

pub fn share<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Polls a future once, which must leave it waiting. Nothing will poll it again unless the test does.
pub fn pending<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(poll_once(future.as_mut()).is_pending(), "the future did not have to wait");
    future
}

/// Checks that each blocking kind gives up, and not early. `gave_up` waits for [`BRIEF`].
pub fn assert_times_out(gave_up: impl Fn() -> bool + Copy + Send + 'static) {
    join_all(Kind::BLOCKING.map(|kind| {
        kind.spawn(async move {
            let start = Instant::now();
            assert!(gave_up() && start.elapsed() >= BRIEF, "{kind:?}");
        })
    }));
}

pub async fn catching<T>(future: impl Future<Output = T>) -> thread::Result<T> {
    let mut future = pin!(future);
    poll_fn(|context| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context))) {
        Ok(poll) => poll.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}
