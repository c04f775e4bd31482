//! The ways to spawn.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{mem, thread};

use roving_pthread::fork;

use super::error::SpawnError;
use super::join::JoinHandle;
use super::local;
use super::request::{Place, Request};
use super::spawner::{Spawner, launch};
use crate::task::{Payload, Runnable, Ult};

/// Spawns a ULT with a name or a stack size, and returns an error where the free functions panic.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default())?;
/// # use roving_ult::Builder;
/// let solver = Builder::new().name("solver").stack_size(1 << 20).spawn(|| 6 * 7)?;
/// assert_eq!(solver.join().unwrap(), 42);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use = "a builder does nothing until it spawns"]
pub struct Builder {
    name: Option<Box<str>>,
    stack_size: Option<usize>,
    spawner: Option<Spawner>,
}

impl Builder {
    /// A builder for an unnamed ULT with the runtime's stack size.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the ULT, for overflow reports and dumps.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into().into());
        self
    }

    /// Sets the size of its stack in bytes. It is rounded up by at most a quarter, and to at least 32 KiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Spawns in this runtime, not in the caller's.
    #[doc(hidden)]
    pub fn spawner(mut self, spawner: Spawner) -> Self {
        self.spawner = Some(spawner);
        self
    }

    /// See [`spawn`].
    #[inline]
    pub fn spawn<F, T>(self, f: F) -> Result<JoinHandle<T>, SpawnError>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: the closure and its result may go to any thread, and borrow nothing.
        unsafe { self.launch(Place::FirstWorker, f, ()) }
    }

    /// See [`spawn_local`].
    pub fn spawn_local<F, T>(self, f: F) -> Result<JoinHandle<T>, SpawnError>
    where
        F: FnOnce() -> T + 'static,
        T: 'static,
    {
        // SAFETY: the closure stays on this thread, the handle is `Send` only if the result is, and neither borrows.
        unsafe { self.launch(Place::ThisWorker, f, ()) }
    }

    /// See [`spawn_on`].
    pub fn spawn_on<F, T>(self, worker: usize, f: F) -> Result<JoinHandle<T>, SpawnError>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: as in `spawn`.
        unsafe { self.launch(Place::Worker(worker), f, ()) }
    }

    /// See [`spawn_migrating`].
    ///
    /// # Safety
    ///
    /// As for [`spawn_migrating`].
    pub unsafe fn spawn_migrating<F, T>(self, f: F) -> Result<JoinHandle<T>, SpawnError>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: as in `spawn`, and the caller answers for the migration.
        unsafe { self.launch(Place::Anywhere, f, ()) }
    }

    /// # Safety
    ///
    /// `f` and its result must be sound to use wherever `place` allows, until `witness` is dropped.
    #[inline(always)]
    pub(super) unsafe fn launch<F, T, W>(self, place: Place, f: F, witness: W) -> Result<JoinHandle<T>, SpawnError>
    where
        F: FnOnce() -> T,
        W: Witness,
    {
        let Self { name, stack_size, spawner } = self;
        let request = Request { body: run::<F, T, W>, place, stack_size, name, scope: witness.scope() };
        // SAFETY: `run` takes this pair and leaves a `T`, and the caller vouches for the place.
        unsafe { launch(spawner, request, (f, witness)).map(|ult| JoinHandle::new(ult)) }
    }
}

/// Travels with a closure, and is dropped once the ULT has no more use for the closure or its result.
pub(super) trait Witness {
    /// The address of the ULT's scope, or zero.
    fn scope(&self) -> usize {
        0
    }

    /// The closure panicked.
    fn saw_panic(&self) {}
}

impl Witness for () {}

/// # Safety
///
/// The payload must hold an `(F, W)`.
unsafe fn run<F: FnOnce() -> T, T, W: Witness>(ult: &Ult) -> Option<Runnable> {
    // SAFETY: the caller's promise. The handle touches the payload only once there is a result.
    let (f, witness) = unsafe { ult.payload().take::<(F, W)>() };
    let result = catch_unwind(AssertUnwindSafe(|| roving_pthread::shim::or_fail_model(f)));
    if fork::is_stranded() {
        abort_after_fork();
    }
    if result.is_err() {
        witness.saw_panic();
    }
    local::clear(ult);
    let needs_drop = result.is_err() || mem::needs_drop::<T>() || !Payload::fits::<thread::Result<T>>();
    // SAFETY: as above, and with the handle gone the result is ours again.
    unsafe {
        ult.payload().put(result);
        if needs_drop && ult.state.offer_result() {
            super::unjoinable::discard::<T>(ult, ult.payload().take());
        }
    }
    drop(witness);
    None
}

/// The worker would go on to run its parent's ULTs a second time.
#[cold]
fn abort_after_fork() -> ! {
    eprintln!("roving: a ULT forked, and then ended in the child. {}", fork::REFUSAL);
    std::process::abort();
}

#[inline(always)]
#[track_caller]
pub(super) fn or_panic<H>(spawned: Result<H, SpawnError>) -> H {
    match spawned {
        Ok(handle) => handle,
        Err(error) => panic!("{error}"),
    }
}

/// Runs `f` as a new ULT. Any worker may start it, and it then stays on that worker's OS thread.
///
/// Any thread may call this. It panics if the ULT cannot be made, where [`Builder::spawn`] returns the error.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::spawn;
/// let squares: Vec<_> = (1..=1000_u64).map(|n| spawn(move || n * n)).collect();
/// assert_eq!(squares.into_iter().map(|ult| ult.join().unwrap()).sum::<u64>(), 333_833_500);
/// ```
#[inline]
#[track_caller]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    or_panic(Builder::new().spawn(f))
}

/// Runs `f` as a new ULT on the caller's worker, so it need not be `Send`.
///
/// It panics if the caller is not a ULT or the new one cannot be made, where [`Builder::spawn_local`] returns an error.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::spawn_local;
/// let shared = std::rc::Rc::new(5);
/// assert_eq!(spawn_local(move || *shared + 1).join().unwrap(), 6);
/// ```
///
/// A handle whose result is not `Send` cannot leave the thread:
///
/// ```compile_fail,E0277
/// # use roving_ult::spawn_local;
/// let handle = spawn_local(|| std::rc::Rc::new(5));
/// std::thread::spawn(move || drop(handle));
/// ```
#[track_caller]
pub fn spawn_local<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + 'static,
    T: 'static,
{
    or_panic(Builder::new().spawn_local(f))
}

/// Runs `f` as a new ULT on the given worker, counted from 0. The `pthread` backend ignores the worker.
///
/// It panics if there is no such worker or the ULT cannot be made, where [`Builder::spawn_on`] returns the error.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::{current_worker, spawn_on};
/// assert_eq!(spawn_on(0, current_worker).join().unwrap(), Some(0));
/// ```
#[track_caller]
pub fn spawn_on<F, T>(worker: usize, f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    or_panic(Builder::new().spawn_on(worker, f))
}

/// Like [`spawn`], but the ULT may resume on another worker each time that it yields or waits.
///
/// # Safety
///
/// Nothing that `f` holds across a yield or a wait may be tied to an OS thread: no value that is not `Send`, and no
/// thread-local. The compiler may keep a thread-local's address, `errno`'s too, for a whole function and whatever it
/// inlines, so `f` may use those only inside `#[inline(never)]` functions that do not suspend.
#[track_caller]
pub unsafe fn spawn_migrating<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: the caller's promise.
    or_panic(unsafe { Builder::new().spawn_migrating(f) })
}
