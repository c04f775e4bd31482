//! ULTs that borrow from their spawner.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::{fmt, thread};

use roving_sync::operation::{Operation, Step};
use roving_sync::wait::{CallerKind, Locked, WaitClass, WaitKind, WaitQueue};

use super::builder::{Builder, Witness, or_panic};
use super::error::SpawnError;
use super::join::JoinHandle;
use super::spawner::Place;
use crate::sched::loan::Loan;
use crate::sched::worker::Worker;
use crate::unit::awaited::Group;

static ENDING: WaitKind = WaitKind::on_object("the ULTs of scope", WaitClass::JoinAll);

#[derive(Default)]
struct Counts {
    running: usize,
    /// Panics that no `join` has returned.
    unseen_panics: usize,
}

/// What a scope shares with its ULTs.
struct Members {
    counts: WaitQueue<Counts>,
    group: Group,
}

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
    let _loan = Loan::open();
    // SAFETY: the scope is dropped here.
    let members = Members { counts: WaitQueue::new(Counts::default()), group: unsafe { Group::of_caller() } };
    let scope = Scope { members, _scope: PhantomData, _env: PhantomData };
    let result = catch_unwind(AssertUnwindSafe(|| f(&scope)));
    let unseen_panics = wait_for_all(&scope.members);
    let value = result.unwrap_or_else(|panic| resume_unwind(panic));
    assert!(unseen_panics == 0, "a scoped ULT panicked, and was not joined");
    value
}

/// Being `extern "C"`, it aborts if a wait is refused with a panic, which must not unwind past what the ULTs borrow.
#[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
extern "C" fn wait_for_all(Members { counts, group }: &Members) -> usize {
    // SAFETY: the worker is ours, and is looked up anew after each ULT.
    while Worker::suspendable().is_some_and(|worker| unsafe { worker.help_group(group) }) {}
    AllEnded.block(counts, ENDING.on(group), None).expect("there is no deadline")
}

/// The wait for a scope's ULTs, which gives the number of unseen panics.
struct AllEnded;

impl Operation<Counts> for AllEnded {
    type Output = usize;

    fn attempt(&mut self, counts: &mut Locked<'_, Counts>, _: CallerKind) -> Step<usize> {
        if counts.running == 0 { Step::Done(counts.unseen_panics) } else { Step::WaitLast }
    }

    fn notified(&mut self) -> Option<usize> {
        None
    }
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
        self.members.counts.lock().running += 1;
        // SAFETY: the closure and its result are `Send`, and the scope does not end until the witness is dropped.
        let handle = unsafe { builder.launch(place, f, Membership(NonNull::from(&self.members))) }?;
        Ok(ScopedJoinHandle { handle, counts: &self.members.counts })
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

/// One ULT's count in its scope. It is a pointer because the scope may end before `drop` has returned.
struct Membership(NonNull<Members>);

impl Witness for Membership {
    #[inline]
    fn group(&self) -> *const Group {
        // SAFETY: the scope waits for this membership.
        &unsafe { self.0.as_ref() }.group
    }

    fn saw_panic(&self) {
        // SAFETY: the scope waits for this membership.
        unsafe { self.0.as_ref() }.counts.lock().unseen_panics += 1;
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // SAFETY: the scope reads the count under this lock, and unlocking is our last access.
        let mut counts = unsafe { &(*self.0.as_ptr()).counts }.lock();
        counts.running -= 1;
        if counts.running == 0 {
            counts.claim_one();
        }
    }
}

/// The right to a scoped ULT's result.
pub struct ScopedJoinHandle<'scope, T> {
    handle: JoinHandle<T>,
    counts: &'scope WaitQueue<Counts>,
}

impl<T> ScopedJoinHandle<'_, T> {
    /// Waits for the ULT to end, and returns its result, or else the payload of its panic.
    #[inline]
    pub fn join(self) -> thread::Result<T> {
        self.handle.join().inspect_err(|_| self.counts.lock().unseen_panics -= 1)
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
