//! Keeps worker 0's OS thread from ending under a ULT that has lent its data to another thread.
//!
//! What a suspended ULT has lent may be a `thread_local!`, which ends with the OS thread. Other workers outlive their
//! ULTs. Worker 0 does not if its runtime is forgotten, or abandoned by a panic, and then the process has to abort.

use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;
use std::sync::LazyLock;

use roving_pthread::shim::MODEL;

use super::Worker;
use crate::task::{Placement, StackKind};

thread_local!(static OPEN: Cell<usize> = const { Cell::new(0) });

/// Set on a thread while it has loans. Unlike a `thread_local!`'s, its destructor leaves `process::exit` alone.
static WATCH: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    unsafe extern "C" fn thread_ends(_: *mut c_void) {
        abort("its thread has ended without dropping the runtime");
    }
    let mut key = 0;
    // SAFETY: fills in `key`.
    let error = unsafe { libc::pthread_key_create(&mut key, Some(thread_ends)) };
    assert!(error == 0, "the process has no thread-specific key left");
    key
});

/// Held by a caller for as long as other threads may borrow from it.
#[derive(Debug)]
pub struct Loan {
    is_counted: bool,
    _thread: PhantomData<*const ()>,
}

impl Loan {
    /// Begins a loan.
    #[inline]
    pub fn open() -> Self {
        // The primary ULT ends its loans before its thread can end, and one that may migrate holds no thread-local.
        let is_counted = Worker::current().is_some_and(|worker| {
            let lender = worker.running();
            let is_pinned = matches!(lender.placement.get(), Placement::On(_));
            !MODEL && worker.remote().number == 0 && is_pinned && lender.stack_kind.get() != StackKind::OsStack
        });
        if is_counted {
            count(1);
        }
        Self { is_counted, _thread: PhantomData }
    }
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        if self.is_counted {
            count(-1);
        }
    }
}

#[inline(never)]
fn count(change: isize) {
    let earlier = OPEN.replace(OPEN.get().wrapping_add_signed(change));
    if earlier == 0 || OPEN.get() == 0 {
        // SAFETY: the key exists, and its value is never followed.
        unsafe { libc::pthread_setspecific(*WATCH, ptr::without_provenance(OPEN.get())) };
    }
}

/// For a primary ULT that is about to abandon the others.
pub(super) fn abort_if_any_is_open() {
    if OPEN.get() > 0 {
        abort("the primary ULT is panicking and cannot wait for it");
    }
}

#[cold]
fn abort(cause: &str) -> ! {
    eprintln!("roving: aborting, since a ULT of worker 0 is lending its data, in `scope` or `blocking`, and {cause}");
    std::process::abort();
}
