//! ULTs that borrow from their spawner.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{fmt, thread};

use super::builder::{Builder, or_panic};
use super::error::SpawnError;
use super::join::JoinHandle;
use super::members::Members;
use super::request::Place;

/// Runs `f`, in which ULTs may borrow from the caller, and then waits for all of them, even those whose handles were
/// forgotten.
///
/// It panics if `f` did, or if a ULT panicked and was not joined.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::scope;
/// let mut rows = [[1, 2], [3, 4]];
/// scope(|scope| {
///     for row in &mut rows {
///         scope.spawn(move || row.reverse());
///     }
/// });
/// assert_eq!(rows, [[2, 1], [4, 3]]);
/// ```
///
/// A ULT cannot borrow what ends before the scope does:
///
/// ```compile_fail,E0373
/// # use roving_ult::scope;
/// scope(|scope| {
///     let brief = 1;
///     scope.spawn(|| println!("{brief}"));
/// });
/// ```
#[track_caller]
pub fn scope<'env, F, T>(f: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let scope = Scope { members: Members::new(), _scope: PhantomData, _env: PhantomData };
    let result = catch_unwind(AssertUnwindSafe(|| roving_pthread::shim::or_fail_model(|| f(&scope))));
    if let Err(panic) = &result
        && scope.members.is_any_running()
    {
        super::unjoinable::hold_up(&**panic);
    }
    let unseen_panics = scope.members.wait_for_all();
    let value = result.unwrap_or_else(|panic| resume_unwind(panic));
    assert!(unseen_panics == 0, "a scoped ULT panicked, and was not joined");
    value
}

/// Spawns ULTs that may borrow for `'env`. See [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    members: Members,
    _scope: PhantomData<&'scope mut &'scope ()>,
    _env: PhantomData<&'env mut &'env ()>,
}

impl<'scope> Scope<'scope, '_> {
    /// Like [`spawn`](crate::spawn), for a closure that borrows.
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        or_panic(Builder::new().spawn_scoped(self, f))
    }

    /// Like [`spawn_on`](crate::spawn_on), for a closure that borrows.
    #[track_caller]
    pub fn spawn_on<F, T>(&'scope self, worker: usize, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        or_panic(Builder::new().spawn_scoped_on(self, worker, f))
    }

    #[inline]
    fn launch<F, T>(
        &'scope self,
        builder: Builder,
        place: Place,
        f: F,
    ) -> Result<ScopedJoinHandle<'scope, T>, SpawnError>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        // SAFETY: the closure and its result are `Send`, and the scope does not end until the witness is dropped.
        let handle = unsafe { builder.launch(place, f, self.members.admit()) }?;
        Ok(ScopedJoinHandle { handle, members: &self.members })
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl Builder {
    /// See [`Scope::spawn`].
    pub fn spawn_scoped<'scope, F, T>(
        self,
        scope: &'scope Scope<'scope, '_>,
        f: F,
    ) -> Result<ScopedJoinHandle<'scope, T>, SpawnError>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        scope.launch(self, Place::FirstWorker, f)
    }

    /// See [`Scope::spawn_on`].
    pub fn spawn_scoped_on<'scope, F, T>(
        self,
        scope: &'scope Scope<'scope, '_>,
        worker: usize,
        f: F,
    ) -> Result<ScopedJoinHandle<'scope, T>, SpawnError>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        scope.launch(self, Place::Worker(worker), f)
    }
}

/// The right to a scoped ULT's result.
pub struct ScopedJoinHandle<'scope, T> {
    handle: JoinHandle<T>,
    members: &'scope Members,
}

impl<T> ScopedJoinHandle<'_, T> {
    /// Waits for the ULT to end, and returns its result, or else the payload of its panic.
    #[inline]
    pub fn join(self) -> thread::Result<T> {
        self.handle.join().inspect_err(|_| self.members.note_panic_seen())
    }

    /// Whether the ULT has ended, so that joining would not wait.
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.fmt(out)
    }
}
