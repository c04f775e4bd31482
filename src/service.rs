//! Service threads that a ULT can join without holding up its worker.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use roving_pthread::shim;
use roving_pthread::shim::thread::{self, Thread};
use roving_sync::wait::{WaitClass, WaitKind};

use crate::fork;
use crate::latch::Latch;

static JOINING: WaitKind = WaitKind::plain("service thread", WaitClass::Other);

/// Runs `body` on a new, named OS thread, whoever calls this and whether or not a runtime is running.
///
/// The body may block in the kernel without holding up any ULT, and may share [`sync`](crate::sync)'s primitives with
/// ULTs. It starts with every signal blocked but those that a fault raises. The runtime does not wait for it at
/// shutdown: join it.
///
/// ```
/// let service = roving::spawn_service("answer", || 6 * 7)?;
/// assert_eq!(service.join().unwrap(), 42);
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn spawn_service<T, F>(name: &str, body: F) -> io::Result<ServiceHandle<T>>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    shim::thread_local!(static ON_EXIT: Cell<Option<OpenOnDrop>> = Cell::new(None));

    fork::check()?;
    let ended = Arc::new(Latch::default());
    let (on_exit, own_name) = (OpenOnDrop(ended.clone()), name.to_owned());
    let handle = shim::spawn_service(name, move || {
        // The first thread-local is dropped last, so a joiner still yields while the body's own are dropped.
        ON_EXIT.with(|slot| slot.set(Some(on_exit)));
        Outcome { name: own_name, result: Some(catch_unwind(AssertUnwindSafe(|| shim::or_fail_model(body)))) }
    })?;
    Ok(ServiceHandle { thread: handle.thread().clone(), handle: Some(handle), ended })
}

/// What the thread leaves. It is dropped with the result still in it if nobody can join the thread.
struct Outcome<T> {
    name: String,
    result: Option<thread::Result<T>>,
}

impl<T> Drop for Outcome<T> {
    fn drop(&mut self) {
        if let Some(Err(panic)) = &self.result {
            roving_ult::ext::report_unjoinable_panic("service thread", Some(self.name.clone()), &**panic);
        }
    }
}

struct OpenOnDrop(Arc<Latch>);

impl Drop for OpenOnDrop {
    fn drop(&mut self) {
        self.0.open();
    }
}

/// The right to join a service thread. A task awaits it instead. Dropping it detaches the thread.
pub struct ServiceHandle<T> {
    thread: Thread,
    handle: Option<thread::JoinHandle<Outcome<T>>>,
    ended: Arc<Latch>,
}

impl<T> ServiceHandle<T> {
    /// Waits for the thread to end, and returns its result or its panic. A ULT yields meanwhile.
    ///
    /// # Panics
    ///
    /// If the thread would be waiting for itself.
    pub fn join(mut self) -> thread::Result<T> {
        assert!(self.thread.id() != thread::current().id(), "a service thread cannot join itself");
        self.ended.wait(&JOINING.with([0; 3]));
        self.reap()
    }

    /// Whether the thread has ended, so that [`join`](Self::join) would not wait.
    pub fn is_finished(&self) -> bool {
        self.ended.is_open()
    }

    /// The thread.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// All that the thread has left to do is to exit, so this is brief.
    fn reap(&mut self) -> thread::Result<T> {
        let handle = self.handle.take().expect("the service thread's result was already taken");
        handle.join()?.result.take().expect("only this takes it")
    }
}

impl<T> Future for ServiceHandle<T> {
    type Output = thread::Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(self.ended.poll(context.waker()));
        Poll::Ready(self.reap())
    }
}

impl<T> fmt::Debug for ServiceHandle<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("ServiceHandle").field(&self.thread).finish()
    }
}
