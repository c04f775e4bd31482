//! The `pthread` backend: the same handles and scopes, with an OS thread for each spawn.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io, thread};

use super::error::SpawnError;
use super::request::{Place, Request};
use crate::published::Published;
use crate::stack::bounds::Stack;
use crate::task::{Placement, Runnable, StackKind, UltRef};

pub(super) static PUBLISHED: Published<Threads> = Published::new();

/// A runtime that gives each spawn an OS thread. Dropping it waits for them all.
///
/// It has no workers, so nothing can spawn in it until its [spawner](Self::spawner) is published.
pub struct OsThreads(pub(super) Arc<Threads>);

pub(crate) struct Threads {
    stack_size: usize,
    /// `None` once it has shut down.
    started: Mutex<Option<Vec<thread::JoinHandle<()>>>>,
}

impl OsThreads {
    /// A runtime whose threads have stacks of `stack_size` bytes, unless they ask for another size.
    pub fn start(stack_size: usize) -> Self {
        Self(Arc::new(Threads { stack_size, started: Mutex::new(Some(Vec::new())) }))
    }
}

impl Drop for OsThreads {
    fn drop(&mut self) {
        // A panicking caller may never do what the threads wait for.
        while let Some(thread) = self.0.next_to_join().filter(|_| !thread::panicking()) {
            // A closure's panic goes to its handle.
            let _ = thread.join();
        }
        *self.0.started() = None;
        PUBLISHED.withdraw(&self.0);
    }
}

impl fmt::Debug for OsThreads {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("OsThreads").finish_non_exhaustive()
    }
}

impl Threads {
    fn started(&self) -> MutexGuard<'_, Option<Vec<thread::JoinHandle<()>>>> {
        roving_pthread::lock(&self.started)
    }

    /// With no thread left to join, it shuts down in the same step, so that none is started unseen.
    fn next_to_join(&self) -> Option<thread::JoinHandle<()>> {
        let mut started = self.started();
        started.as_mut()?.pop().or_else(|| started.take().and(None))
    }

    pub fn launch<F>(&self, request: Request, closure: F) -> Result<UltRef, SpawnError> {
        if matches!(request.place, Place::ThisWorker) {
            return Err(SpawnError::NotOnWorker);
        }
        let stack_size = request.stack_size.unwrap_or(self.stack_size);
        let name = request.name.as_ref().map(|name| name.replace('\0', "\\0"));
        let (ult, runnable) = UltRef::create(None, |ult| {
            ult.assign(request.body, StackKind::OsStack, Stack::default(), Placement::Anywhere);
            request.fill(ult, closure);
        })
        .ok_or_else(SpawnError::no_memory)?;
        let unit = runnable.into_raw();
        let start = || {
            // SAFETY: this `Runnable` is used only if its thread starts, and the one below only if none does.
            let runnable = unsafe { Runnable::from_raw(unit) };
            let builder =
                name.iter().cloned().fold(thread::Builder::new().stack_size(stack_size), thread::Builder::name);
            self.start(builder, move || live(runnable))
        };
        start().or_else(|error| if self.reclaim_stacks() { start() } else { Err(error) }).map(|()| ult).inspect_err(
            |_| {
                // SAFETY: the thread did not start, so the unit and the closure in it are still ours.
                unsafe {
                    drop(unit.as_ref().payload().take::<F>());
                    Runnable::from_raw(unit).finish();
                }
            },
        )
    }

    /// Joins the threads that have finished, and returns whether there were any.
    fn reclaim_stacks(&self) -> bool {
        let finished: Vec<_> =
            self.started().iter_mut().flat_map(|all| all.extract_if(.., |one| one.is_finished())).collect();
        let any = !finished.is_empty();
        finished.into_iter().for_each(|thread| _ = thread.join());
        any
    }

    fn start(&self, builder: thread::Builder, run: impl FnOnce() + Send + 'static) -> Result<(), SpawnError> {
        let mut started = self.started();
        let threads = started.as_mut().ok_or(SpawnError::NoRuntime)?;
        // A finished thread keeps its stack until its handle goes. Sweeping only when full keeps the cost constant.
        if threads.len() == threads.capacity() {
            threads.retain(|thread| !thread.is_finished());
            threads.reserve(threads.len() + 16);
        }
        threads.push(builder.spawn(run).map_err(|error| threads_exhausted(&error))?);
        Ok(())
    }
}

/// Being `extern "C"`, it aborts if the body unwinds, as a worker does. The joiners would wait for ever otherwise.
#[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
extern "C" fn live(unit: Runnable) {
    // SAFETY: whoever made the request vouched for its body.
    let _names_none = unsafe { unit.body.get()(&unit) };
    unit.finish();
}

fn threads_exhausted(error: &io::Error) -> SpawnError {
    let cause = format!("the system has no thread or address space left (see `ulimit -u` and `ulimit -v`): {error}");
    SpawnError::Resources(io::Error::new(error.kind(), cause))
}
