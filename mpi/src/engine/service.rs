//! The service thread, which polls for what no blocking waiter does. It starts on first use, and sleeps when it can.
//!
//! | While there is | It polls |
//! |---|---|
//! | An async task that waits | As a waiter would, since a task may never be polled again |
//! | An operation that was dropped | Between naps |
//! | A receiver that nobody else polls for, at `MPI_THREAD_MULTIPLE` | Now and then, in case its worker is held in MPI |
//! | `ROVING_PROGRESS=thread` | Often, whether or not anybody waits |
//!
//! Where the thread level allows no such thread, a future polls whenever it is polled, and asks to be polled again.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use roving::ThreadLevel;
use roving::diagnosis::Noted;
use roving_pthread::{OnDrop, lock, spawn_service};
use roving_sync::{PollBackoff, WaitSync};

use super::bell::Bell;
use super::lane::Lane;
use super::line::Task;
use super::lock::Lock;
use super::{matching, nap};
use crate::reason::Reason;
use crate::{Error, Result, gate, reason};

/// How long finalising waits for operations that are still under way. After that their buffers are leaked.
const GRACE: Duration = Duration::from_secs(10);
/// The pause of a thread that drives progress for a program that computes, perhaps on the same core.
const DRIVING_PAUSE: Duration = Duration::from_micros(100);
/// How often it checks that somebody polls for the receivers, and how often it polls for them if nobody does.
const WATCHING_PAUSE: Duration = Duration::from_millis(10);
const STANDING_IN_PAUSE: Duration = Duration::from_millis(1);

static LANE: LazyLock<Lane> = LazyLock::new(|| Lane::new(1, deliver_if_awaited));
/// How many of its conditions have yet to hold, and how many tasks wait.
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
static AWAITED: AtomicUsize = AtomicUsize::new(0);
/// `None` if the thread could not be started. `stop` takes the handle.
static SERVICE: OnceLock<Option<Mutex<Option<JoinHandle<()>>>>> = OnceLock::new();
static BELL: LazyLock<Bell> = LazyLock::new(Bell::default);
/// Held while it calls MPI with nobody having asked it to.
static UNASKED: Lock<()> = Lock::new(());
static DRIVES_PROGRESS: AtomicBool = AtomicBool::new(false);
static STOPPING: AtomicBool = AtomicBool::new(false);
/// Set once MPI may be called no more. Whatever is tested after that fails.
static STOPPED: AtomicBool = AtomicBool::new(false);

unsafe fn deliver_if_awaited() -> usize {
    // SAFETY: a round's caller may call MPI.
    if AWAITED.load(Relaxed) > 0 { unsafe { matching::poll() } } else { 0 }
}

/// Has `test` called until it gives a value, whether or not anybody awaits it.
///
/// It runs on a thread that the level admits, while MPI is initialised, and otherwise as for
/// [`wait_until`](super::wait_until). If MPI is finalised first it is leaked, with any buffer that it owns.
pub(crate) fn submit<T, F>(call: Reason, test: F) -> Submitted<T>
where
    T: Send + 'static,
    F: FnMut() -> Option<T> + Send + 'static,
{
    let shared = Arc::new(Shared { sync: WaitSync::new(1), result: Mutex::new(None) });
    let task = Submission { shared: shared.clone(), test: Some(test) };
    // A pass, though only to order this against `stop`: the level need not admit this thread.
    if let Some(_pass) = gate::hold().filter(|_| !STOPPING.load(Relaxed)) {
        UNFINISHED.fetch_add(1, Relaxed);
        LANE.add(Box::new(task));
        // Or operations that are only ever dropped would pile up. Under the interposer, the caller is the watchdog.
        if !wake() && !cfg!(feature = "pmpi") {
            stand_in();
        }
    }
    Submitted { call, shared }
}

/// The result of [`submit`].
pub(crate) struct Submitted<T> {
    call: Reason,
    shared: Arc<Shared<T>>,
}

struct Shared<T> {
    sync: WaitSync,
    result: Mutex<Option<T>>,
}

impl<T> Submitted<T> {
    pub async fn wait(self) -> Result<T> {
        await_sync(&self.call, &self.shared.sync).await?;
        self.try_take().expect("its `sync` is complete")
    }

    /// Gives the result if there is one by now. It must not be called again after that.
    pub fn try_take(&self) -> Option<Result<T>> {
        let take = || lock(&self.shared.result).take().ok_or_else(|| Error::cut_short(self.call));
        (self.shared.sync.pending() == 0).then(take)
    }
}

/// Waits, in an async task, for something that the service thread's rounds complete.
pub(crate) async fn await_sync(call: &Reason, sync: &WaitSync) -> Result<()> {
    if sync.pending() == 0 {
        return Ok(());
    }
    AWAITED.fetch_add(1, Relaxed);
    let _awaiting = (OnDrop(|| _ = AWAITED.fetch_sub(1, Relaxed)), Noted::task(call));
    if wake() {
        let _ = sync.all().wait_async().await;
        return Ok(());
    }
    std::future::poll_fn(|context| {
        if sync.pending() > 0 {
            let _pass = gate::enter(call)?;
            LANE.progress.poll();
            if sync.pending() > 0 {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(()))
    })
    .await
}

/// The line's side of a [`Submitted`].
struct Submission<T, F> {
    shared: Arc<Shared<T>>,
    /// Taken when it has given its value. Until then it may own what MPI points into.
    test: Option<F>,
}

impl<T: Send, F: FnMut() -> Option<T> + Send> Task for Submission<T, F> {
    fn test(&mut self) -> bool {
        if let Some(test) = self.test.as_mut().filter(|_| !STOPPED.load(Relaxed)) {
            // A buffer's destructor is the user's code, and everybody else's waits depend on this thread.
            match catch_unwind(AssertUnwindSafe(test)) {
                Ok(None) => return false,
                Ok(result) => {
                    *lock(&self.shared.result) = result;
                    self.test = None;
                }
                Err(_) => {}
            }
        }
        // Release: pairs with the acquire in `stop`.
        UNFINISHED.fetch_sub(1, Release);
        true
    }
}

impl<T, F> Drop for Submission<T, F> {
    fn drop(&mut self) {
        std::mem::forget(self.test.take());
        self.shared.sync.completers().for_each(|completer| completer.complete(0));
    }
}

/// Polls in the service thread's place, if the level allows none. Returns how many conditions held.
#[inline]
pub(super) fn stand_in() -> usize {
    if UNFINISHED.load(Relaxed) > 0 && !matches!(SERVICE.get(), Some(Some(_))) { LANE.progress.poll() } else { 0 }
}

/// Has the service thread drive MPI's progress from now on. Returns whether there can be one.
pub(super) fn drive_progress_always() -> bool {
    DRIVES_PROGRESS.store(true, Relaxed);
    wake()
}

/// Has it see to it that the receivers are polled for, and returns whether it does.
pub(super) fn watch_receivers() -> bool {
    let watches = gate::level() == ThreadLevel::Multiple && start();
    if watches {
        BELL.ring_unless_ticking();
    }
    watches
}

/// Whether there is a service thread, and it has no task to wake.
pub(crate) fn is_quiet() -> bool {
    matches!(SERVICE.get(), Some(Some(_))) && !STOPPING.load(Relaxed) && AWAITED.load(Relaxed) == 0
}

/// Makes a call that Open MPI gets wrong if another thread drives progress meanwhile, as `MPI_Cancel` is.
pub fn without_service_thread<R>(call: impl FnOnce() -> R) -> R {
    gate::exclusive(|| {
        let _apart = (!UNASKED.is_held_by_caller()).then(|| UNASKED.lock());
        call()
    })
}

/// Starts the thread unless that has been done, and returns whether there is one.
fn start() -> bool {
    let spawn = || Some(Mutex::new(Some(spawn_service("roving-mpi", serve).ok()?)));
    // A C program makes calls that the interposer does not see, and so cannot keep apart from that thread's.
    let needed = if cfg!(feature = "pmpi") { ThreadLevel::Multiple } else { ThreadLevel::Serialized };
    gate::level() >= needed && !STOPPING.load(Relaxed) && SERVICE.get_or_init(spawn).is_some()
}

fn wake() -> bool {
    let runs = start();
    BELL.ring();
    runs
}

fn serve() {
    let (reason, mut idle) = (reason!("MPI progress"), PollBackoff::new(PollBackoff::NAP));
    while !STOPPING.load(Relaxed) {
        let mut nap_end = None;
        let is_awaited = AWAITED.load(Relaxed) > 0;
        if is_awaited || UNFINISHED.load(Relaxed) > 0 {
            idle.set_longest_nap(if is_awaited { nap() } else { PollBackoff::NAP });
            nap_end = idle.pause(LANE.progress.poll(), &reason);
            if nap_end.is_none() && is_awaited {
                continue;
            }
            nap_end = nap_end.or(Some(Instant::now()));
        }
        // SAFETY: this thread ends before MPI is finalised, and exists only at a level that admits it.
        let pause = unsafe { poll_unasked() };
        BELL.sleep(nap_end.into_iter().chain(pause.map(|pause| Instant::now() + pause)).min());
    }
}

/// Returns how soon it is to be called again.
unsafe fn poll_unasked() -> Option<Duration> {
    let drives = DRIVES_PROGRESS.load(Relaxed);
    let watches = BELL.tick_if(matching::has_receivers) && (drives || gate::level() == ThreadLevel::Multiple);
    // SAFETY: the caller's promise.
    let poll = || unsafe {
        if drives {
            super::drive_progress();
        }
        if watches { matching::poll_neglected() } else { None }
    };
    match (drives || watches).then(|| without_service_thread(poll)).flatten() {
        Some(1..) => Some(Duration::ZERO),
        _ if drives => Some(DRIVING_PAUSE),
        Some(0) => Some(STANDING_IN_PAUSE),
        None => watches.then_some(WATCHING_PAUSE),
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
    super::poll_alone(&reason!("MPI_Finalize"), PollBackoff::NAP, &mut || {
        STOPPED.store(Instant::now() >= end, Relaxed);
        while LANE.progress.poll() > 0 {}
        // Acquire: pairs with the release in `Submission::test`.
        UNFINISHED.load(Acquire) == 0
    });
    matching::withdraw_all();
}
