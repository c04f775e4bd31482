//! Decides what becomes of the child of a fork, which copies the runtime's state and none of its threads.
//!
//! A C program's runtime goes on there if all of it was on the forking thread, as a daemon needs. Any other is stranded.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Once, RwLockWriteGuard};

use roving_pthread::fork::{REFUSAL, hold_services, is_stranded, strand};
use roving_ult::ext;

use crate::{Error, ErrorKind, diagnosis};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static RUNTIME_MAY_GO_ON: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Held across a fork whose child can go on.
    static HELD: Cell<Option<ManuallyDrop<RwLockWriteGuard<'static, ()>>>> = const { Cell::new(None) };
}

/// Held by whatever a child may not inherit in working order: a runtime, the reactor, a thread of the offload pool.
#[derive(Debug)]
pub(crate) struct Uninheritable(());

impl Uninheritable {
    pub fn new() -> Self {
        static WATCHING: Once = Once::new();
        // SAFETY: none of the handlers unwinds, and the child's takes only locks that nobody can have held.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) });
        LIVE.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Uninheritable {
    fn drop(&mut self) {
        LIVE.fetch_sub(1, Relaxed);
    }
}

/// Says whether the runtime that is running may go on in a child.
pub(crate) fn let_runtime_go_on(may_go_on: bool) {
    RUNTIME_MAY_GO_ON.store(may_go_on, Relaxed);
}

extern "C" fn before() {
    if RUNTIME_MAY_GO_ON.load(Relaxed) && !is_stranded() && LIVE.load(Relaxed) == 1 && ext::is_on_only_worker() {
        HELD.set(hold_services().map(ManuallyDrop::new));
    }
}

/// Returns whether they were held.
fn release_services() -> bool {
    HELD.take().map(ManuallyDrop::into_inner).is_some()
}

extern "C" fn in_parent() {
    release_services();
}

extern "C" fn in_child() {
    let live = LIVE.load(Relaxed);
    if release_services() && live == 1 {
        ext::go_on_after_fork();
        diagnosis::go_on_after_fork();
    } else if live > 0 {
        strand();
        // The other ULTs of this worker are the parent's, and must not run a second time here.
        std::mem::forget(roving_ult::no_suspend());
    }
}

/// Fails in a stranded child. Call it before taking a global lock, whose holder may not exist here.
#[inline]
pub(crate) fn check() -> Result<(), Error> {
    if is_stranded() { Err(Error::new(ErrorKind::Forked, REFUSAL)) } else { Ok(()) }
}
