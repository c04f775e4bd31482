//! Conditions that no blocking waiter polls for: those of async tasks, and of operations that were dropped.
//!
//! A task may never be polled again, so a service thread tests them. It starts on first use and sleeps while there
//! are none. Where the thread level allows no such thread, each future tests them whenever it is polled, and asks to
//! be polled again.
//!
//! With `ROVING_PROGRESS=thread` the same thread also drives MPI's progress whether or not anybody waits.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use roving::ThreadLevel;
use roving_pthread::{lock, spawn_service};
use roving_sync::{Idle, WaitSync};

use super::bell::Bell;
use super::board::Board;
use super::table::Condition;
use crate::reason::Reason;
use crate::{Error, ErrorKind, Result, gate, reason};

/// How long finalising waits for operations that are still under way. After that their buffers are leaked.
const GRACE: Duration = Duration::from_secs(10);

/// The pause of a thread that drives progress for a program that computes, perhaps on the same core.
const DRIVING_PAUSE: Duration = Duration::from_micros(100);

/// Threads beyond this many share desks.
const DESK_COUNT: usize = 128;

static DESKS: [OnceLock<Box<Desk>>; DESK_COUNT] = [const { OnceLock::new() }; _];
/// How many threads have taken one, in order.
static SEATED: AtomicUsize = AtomicUsize::new(0);
/// `None` if the thread could not be started. `stop` takes the handle.
static SERVICE: OnceLock<Option<Mutex<Option<JoinHandle<()>>>>> = OnceLock::new();
static BELL: LazyLock<Bell> = LazyLock::new(Bell::default);
static DRIVES_PROGRESS: AtomicBool = AtomicBool::new(false);
static STOPPING: AtomicBool = AtomicBool::new(false);
/// Set once MPI may be called no more. Whatever is tested after that fails.
static STOPPED: AtomicBool = AtomicBool::new(false);

/// Where one thread leaves its conditions, so that threads do not contend.
#[derive(Default)]
#[repr(align(128))]
struct Desk {
    board: Board<Box<dyn Test>>,
    /// How many conditions on the board have yet to hold.
    unfinished: AtomicUsize,
}

// Not inlined, so that a migrating ULT cannot keep the address of another thread's number.
#[inline(never)]
fn own_desk() -> &'static Desk {
    thread_local!(static NUMBER: usize = SEATED.fetch_add(1, Relaxed) % DESK_COUNT);
    DESKS[NUMBER.with(|number| *number)].get_or_init(Box::default)
}

/// The desks at which a condition has yet to hold.
fn busy_desks() -> impl Iterator<Item = &'static Desk> {
    let used = DESKS.iter().take(SEATED.load(Relaxed)).filter_map(OnceLock::get);
    // Acquire: pairs with the release in `Task::test`, for `stop`.
    used.map(|desk| &**desk).filter(|desk| desk.unfinished.load(Acquire) > 0)
}

/// Makes a round at each, and returns the number of events.
fn poll_desks() -> usize {
    let busy = busy_desks().count().max(1);
    busy_desks().map(|desk| desk.board.poll_as_one_of(busy)).sum()
}

/// Has `test` called until it gives a value, whether or not anybody awaits it.
///
/// Its argument is whether it is no longer wanted, because the result has been dropped. It should then cancel what it
/// can. It runs on a thread that the level admits, while MPI is initialised, and otherwise
/// as for [`wait_until`](super::wait_until). If MPI is finalised first it is leaked, with any buffer that it owns.
pub(crate) fn submit<T, F>(call: Reason, test: F) -> Submitted<T>
where
    T: Send + 'static,
    F: FnMut(bool) -> Option<T> + Send + 'static,
{
    let shared = Arc::new(Shared { sync: WaitSync::new(1), result: Mutex::new(None), abandoned: false.into() });
    let desk = own_desk();
    let task = Task { shared: shared.clone(), unfinished: &desk.unfinished, test: Some(test) };
    // A pass, though only to order this against `stop`: the level need not admit this thread.
    let pass = gate::hold();
    let is_served = pass.is_some() && {
        desk.unfinished.fetch_add(1, Relaxed);
        desk.board.post(Box::new(task));
        wake_service()
    };
    // Or operations that are only ever dropped would pile up.
    if !is_served && pass.is_some() {
        poll_desks();
    }
    Submitted { call, shared, is_served }
}

/// The result of [`submit`]. Await it, or drop it to abandon the operation.
pub(crate) struct Submitted<T> {
    call: Reason,
    shared: Arc<Shared<T>>,
    is_served: bool,
}

struct Shared<T> {
    sync: WaitSync,
    result: Mutex<Option<T>>,
    abandoned: AtomicBool,
}

impl<T: Send + 'static> IntoFuture for Submitted<T> {
    type Output = Result<T>;
    type IntoFuture = std::pin::Pin<Box<dyn Future<Output = Result<T>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            if self.is_served {
                let _ = self.shared.sync.all().wait_async().await;
            } else {
                std::future::poll_fn(|context| self.poll_unserved(context)).await?;
            }
            let result = lock(&self.shared.result).take();
            result.ok_or_else(|| Error::new(ErrorKind::Lifecycle, self.call, "MPI was finalised before it completed"))
        })
    }
}

impl<T> Submitted<T> {
    fn poll_unserved(&self, context: &mut std::task::Context<'_>) -> std::task::Poll<Result<()>> {
        if self.shared.sync.pending() > 0 {
            let _pass = gate::enter(&self.call)?;
            poll_desks();
            if self.shared.sync.pending() > 0 {
                context.waker().wake_by_ref();
                return std::task::Poll::Pending;
            }
        }
        std::task::Poll::Ready(Ok(()))
    }
}

impl<T> Drop for Submitted<T> {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, Relaxed);
    }
}

/// The board's side of a [`Submitted`].
struct Task<T, F> {
    shared: Arc<Shared<T>>,
    unfinished: &'static AtomicUsize,
    /// Taken when it has given its value. Until then it may own what MPI points into.
    test: Option<F>,
}

trait Test: Send {
    fn test(&mut self) -> bool;
}

impl<T: Send, F: FnMut(bool) -> Option<T> + Send> Test for Task<T, F> {
    fn test(&mut self) -> bool {
        if let Some(test) = self.test.as_mut().filter(|_| !STOPPED.load(Relaxed)) {
            // A buffer's destructor is the user's code, and everybody else's waits depend on this thread.
            match catch_unwind(AssertUnwindSafe(|| test(self.shared.abandoned.load(Relaxed)))) {
                Ok(None) => return false,
                Ok(result) => {
                    *lock(&self.shared.result) = result;
                    self.test = None;
                }
                Err(_) => {}
            }
        }
        // Release: pairs with the acquire in `busy_desks`.
        self.unfinished.fetch_sub(1, Release);
        true
    }
}

impl<T, F> Drop for Task<T, F> {
    fn drop(&mut self) {
        std::mem::forget(self.test.take());
        self.shared.sync.completers().for_each(|completer| completer.complete(0));
    }
}

impl Condition for Box<dyn Test> {
    fn test(&mut self) -> bool {
        (**self).test()
    }

    /// Dropping the task does it, which runs the user's code too: a waker, or the destructor of a result.
    fn wake(self) {
        let _ = catch_unwind(AssertUnwindSafe(|| drop(self)));
    }
}

/// Has the service thread drive MPI's progress from now on. Returns whether there can be one.
pub(super) fn drive_progress_always() -> bool {
    DRIVES_PROGRESS.store(true, Relaxed);
    wake_service()
}

/// Wakes or starts the service thread, and returns whether there is one.
fn wake_service() -> bool {
    let start = || Some(Mutex::new(Some(spawn_service("roving-mpi", serve).ok()?)));
    let runs = gate::level() >= ThreadLevel::Serialized && SERVICE.get_or_init(start).is_some();
    BELL.ring();
    runs
}

fn serve() {
    let (reason, mut idle) = (reason!("MPI progress"), Idle::default());
    while !STOPPING.load(Relaxed) {
        let events = poll_desks();
        let mut wake_at = None;
        if busy_desks().next().is_some() {
            let Some(nap_end) = idle.pause(events, &reason) else { continue };
            wake_at = Some(nap_end);
        }
        if DRIVES_PROGRESS.load(Relaxed) {
            // SAFETY: this thread ends before MPI is finalised, and exists only at a level that admits it.
            unsafe { super::drive_progress() };
            wake_at = Some(Instant::now() + DRIVING_PAUSE);
        }
        BELL.sleep(wake_at);
    }
}

/// Ends the service thread, and sees the remaining conditions out. No pass is held, and none can be taken.
pub(super) fn stop() {
    STOPPING.store(true, Relaxed);
    BELL.ring();
    if let Some(Some(service)) = SERVICE.get() {
        let _ = lock(service).take().map(JoinHandle::join);
    }
    let end = Instant::now() + GRACE;
    super::poll_alone(&reason!("MPI_Finalize"), &mut || {
        STOPPED.store(Instant::now() >= end, Relaxed);
        while poll_desks() > 0 {}
        busy_desks().next().is_none()
    });
}
