//! What loom sees of one object.
//!
//! Every access holds the site's mutex, which is the one thing in loom that a thread can make late and another can use
//! without being ordered after that. So all accesses to an object conflict, and each acquires and releases.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use super::execution::{Execution, per_execution};
use super::failure::{has_given_up, or_fail_model};
use crate::lock;

/// loom's objects, which are made at the first access in each execution.
#[derive(Default)]
pub(super) struct Site(Mutex<Option<Arc<Objects>>>);

pub(super) struct Objects {
    execution: Arc<Execution>,
    turn: loom::sync::Mutex<()>,
    /// The thread that sleeps on a futex here.
    pub sleeper: Mutex<Option<loom::thread::Thread>>,
}

impl Site {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// This execution's objects, unless loom has given up.
    pub fn objects(&self) -> Option<Arc<Objects>> {
        if has_given_up() {
            return None;
        }
        let execution = Execution::current();
        let mut objects = lock(&self.0);
        if let Some(stale) = objects.as_ref().filter(|objects| !Arc::ptr_eq(&objects.execution, &execution)) {
            assert!(
                stale.execution.has_ended_well(),
                "a static of `roving::sync` is in use by another model, or was left by one that failed: declare it with \
                 `loom::lazy_static!`, which gives each execution its own"
            );
            *objects = None;
        }
        let make = || Arc::new(Objects { execution, turn: Default::default(), sleeper: Default::default() });
        Some(objects.get_or_insert_with(make).clone())
    }

    /// Lets loom run other threads. The caller then makes its access, before any other call to loom.
    pub fn step(&self) {
        if let Some(objects) = self.objects() {
            drop(objects.take_turn());
        }
    }
}

impl Objects {
    pub fn take_turn(&self) -> loom::sync::MutexGuard<'_, ()> {
        or_fail_model(|| self.turn.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Site")
    }
}

/// While one lives, loom does not preempt its thread, which must not block.
///
/// A section under a spin lock looks the same to the program wherever it is interrupted, and trying each place would
/// make even a model of two threads too large.
#[derive(Debug)]
pub struct Uninterrupted(());

/// How many there are. A holder is never preempted, so they are all one thread's.
static UNINTERRUPTED: AtomicUsize = AtomicUsize::new(0);

impl Uninterrupted {
    /// Begins the section.
    pub fn begin() -> Self {
        if !has_given_up() && per_execution(&UNINTERRUPTED).fetch_add(1, Relaxed) == 0 {
            loom::stop_exploring();
        }
        Self(())
    }
}

impl Drop for Uninterrupted {
    fn drop(&mut self) {
        if !has_given_up() && per_execution(&UNINTERRUPTED).fetch_sub(1, Relaxed) == 1 {
            loom::explore();
        }
    }
}
