//! Makes a new ULT and hands it to a runtime, from a worker or from any other thread.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::error::SpawnError;
use super::os_threads::{self, OsThreads, Threads};
use super::request::{Place, Request};
use crate::stack::bounds::Stack;
use crate::task::observe::Event;
use crate::task::placement::Why;
use crate::task::{Placement, Runnable, StackKind, Ult, UltRef};
use crate::worker::scheduler::Scheduler;
use crate::worker::shared::{self, Shared};
use crate::worker::{Worker, nearest_runtime};

/// A handle to a runtime, for threads that are not its workers.
#[derive(Clone)]
pub struct Spawner(Backend);

#[derive(Clone)]
enum Backend {
    Workers(Arc<Shared>),
    OsThreads(Arc<Threads>),
}

impl Spawner {
    /// Makes this the runtime in which every thread that is not a worker spawns, until it shuts down.
    pub fn publish(self) {
        let (shared, threads) = match self.0 {
            Backend::Workers(shared) => (Some(shared), None),
            Backend::OsThreads(threads) => (None, Some(threads)),
        };
        shared::PUBLISHED.set(shared);
        os_threads::PUBLISHED.set(threads);
    }
}

impl Scheduler {
    /// A handle by which other threads can spawn here.
    pub fn spawner(&self) -> Spawner {
        Spawner(Backend::Workers(self.shared().clone()))
    }
}

impl OsThreads {
    /// A handle by which threads can spawn here.
    pub fn spawner(&self) -> Spawner {
        Spawner(Backend::OsThreads(self.0.clone()))
    }
}

impl std::fmt::Debug for Spawner {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Spawner").finish_non_exhaustive()
    }
}

/// Spawns a ULT whose payload is `closure`, in the given runtime or else the caller's.
///
/// # Safety
///
/// The request's body must take an `F` from the payload, and be sound to run wherever the request allows.
#[inline(always)]
pub(crate) unsafe fn launch<F>(spawner: Option<Spawner>, request: Request, closure: F) -> Result<UltRef, SpawnError> {
    match Worker::current() {
        _ if roving_pthread::fork::is_stranded() => Err(SpawnError::Forked),
        Some(worker) if spawner.is_none() && (worker.queue.is_member || matches!(request.place, Place::ThisWorker)) => {
            let placement = placement(worker.shared(), Some(worker), request.place)?;
            let size = worker.shared().stack_size_for(request.stack_size);
            worker.stacks.promise(size).map_err(SpawnError::Resources)?;
            let (ult, runnable) = create(Some(worker), worker.shared(), request, placement, size, closure)?;
            worker.remote().tally.count_spawn();
            match placement {
                Placement::On(_) => runnable.schedule(Why::Woken),
                _ => worker.queue.offer(runnable),
            }
            Ok(ult)
        }
        _ => launch_from_outside(spawner, request, closure),
    }
}

#[inline(never)]
fn launch_from_outside<F>(spawner: Option<Spawner>, request: Request, closure: F) -> Result<UltRef, SpawnError> {
    let nearest =
        || nearest_runtime().map(Backend::Workers).or_else(|| os_threads::PUBLISHED.get().map(Backend::OsThreads));
    let shared = match spawner.map(|spawner| spawner.0).or_else(nearest).ok_or(SpawnError::NoRuntime)? {
        Backend::Workers(shared) => shared,
        Backend::OsThreads(threads) => return threads.launch(request, closure),
    };
    let placement = placement(&shared, None, request.place)?;
    let size = shared.stack_size_for(request.stack_size);
    shared.stacks.promise(size, 1).map_err(SpawnError::Resources)?;
    let (ult, runnable) = create(None, &shared, request, placement, size, closure)?;
    if !shared.admit() {
        shared.stacks.release(size, 1);
        // SAFETY: `create` stored the closure, and nobody else has the ULT.
        drop(unsafe { runnable.payload().take::<F>() });
        runnable.finish();
        return Err(SpawnError::NoRuntime);
    }
    match placement {
        Placement::On(_) => runnable.schedule(Why::Woken),
        _ => shared.inject(runnable),
    }
    Ok(ult)
}

#[inline(always)]
fn placement(shared: &Shared, spawner: Option<&Worker>, place: Place) -> Result<Placement, SpawnError> {
    let remote = match place {
        Place::FirstWorker => return Ok(Placement::FirstWorker),
        Place::Anywhere => return Ok(Placement::Anywhere),
        Place::ThisWorker => spawner.ok_or(SpawnError::NotOnWorker)?.remote(),
        Place::Worker(worker) => {
            shared.members.get(worker).ok_or(SpawnError::NoSuchWorker { worker, workers: shared.members.len() })?
        }
    };
    Ok(Placement::On(remote.id()))
}

/// Makes the ULT for which a stack of `size` has been promised.
#[inline(always)]
fn create<F>(
    worker: Option<&Worker>,
    shared: &Shared,
    request: Request,
    placement: Placement,
    size: usize,
    closure: F,
) -> Result<(UltRef, Runnable), SpawnError> {
    let assign = |ult: &Ult| {
        ult.assign(request.body, StackKind::Pooled, Stack { bottom: 0, size }, placement);
        ult.counted.set(true);
        match worker {
            Some(worker) => worker.belongings.pass_modes_to(ult),
            None => ult.modes.save(),
        }
        // Only an entry that starts in a member's deque is sure to be cleared out at shutdown if it goes stale.
        ult.runtime.set(if worker.is_some() { shared.id } else { 0 });
        request.fill(ult, closure);
    };
    let created = UltRef::create(worker.map(|worker| &worker.current), assign).ok_or_else(|| {
        shared.stacks.release(size, 1);
        SpawnError::no_memory()
    })?;
    created.0.note(Event::Created);
    Ok(created)
}
