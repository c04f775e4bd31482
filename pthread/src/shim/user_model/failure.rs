//! Gets a panic to loom, and lets destructors run once loom has given up.
//!
//! A model fails when a panic reaches the bottom of one of loom's threads. A ULT's panic would stop at its joiner, if it
//! has one, and a deadlock that is found in a worker's loop could not unwind at all. So each thread of ours runs on a
//! stack of its own, and a failure switches straight back to loom's stack. What is left behind is leaked.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

type Panic = Box<dyn Any + Send>;
type Exit = NonNull<Yielder<(), Panic>>;

/// loom's own stacks have 32 KiB, which is too little for a worker in a build that is not optimised.
const STACK_SIZE: usize = 1 << 20;

std::thread_local! {
    static GIVEN_UP: Cell<bool> = const { Cell::new(false) };
}

loom::thread_local! {
    static EXIT: Cell<Option<Exit>> = Cell::new(None);
}

/// Whether the caller is unwinding from an execution that is over. A call to loom would then abort the process.
pub(super) fn has_given_up() -> bool {
    if !std::thread::panicking() {
        GIVEN_UP.set(false);
    } else if !GIVEN_UP.get() {
        GIVEN_UP.set(exit().is_err());
    }
    GIVEN_UP.get()
}

/// The calling thread's way back to loom's stack, if it is one of ours. It fails if loom runs no thread.
fn exit() -> Result<Option<Exit>, Panic> {
    catch_unwind(|| EXIT.try_with(Cell::get).ok().flatten())
}

/// Runs the body of a thread, so that [`or_fail_model`] works on every stack that the thread switches to.
pub(super) fn with_exit<T: 'static>(body: impl FnOnce() -> T + 'static) -> T {
    let stack = DefaultStack::new(STACK_SIZE).expect("there is memory for a thread's stack");
    let mut thread = ManuallyDrop::new(Coroutine::with_stack(stack, |exit: &Yielder<(), Panic>, ()| {
        EXIT.with(|slot| slot.set(Some(exit.into())));
        let outcome = catch_unwind(AssertUnwindSafe(body));
        if outcome.is_ok() {
            EXIT.with(Cell::take);
        }
        outcome
    }));
    match thread.resume(()) {
        CoroutineResult::Return(Ok(result)) => {
            drop(ManuallyDrop::into_inner(thread));
            result
        }
        CoroutineResult::Return(Err(panic)) | CoroutineResult::Yield(panic) => {
            GIVEN_UP.set(true);
            resume_unwind(panic)
        }
    }
}

/// Runs the body of a ULT or a scope, or a call to loom. A panic in it fails the model, whoever might catch that.
pub fn or_fail_model<T>(body: impl FnOnce() -> T) -> T {
    let before = exit().unwrap_or_else(|outside_any_model| resume_unwind(outside_any_model));
    let panic = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => return result,
        Err(panic) => panic,
    };
    // Asking loom after a deadlock would only print a second panic. So would asking while it unwinds the other threads
    // of a failed model, which it does with a payload that is no message.
    let is_over = match panic.downcast_ref::<String>() {
        Some(message) => message.starts_with("deadlock;"),
        None => std::thread::panicking() && !panic.is::<&str>(),
    };
    GIVEN_UP.set(is_over);
    // A ULT may have moved to another thread.
    if let Some(exit) = if is_over { before } else { exit().unwrap_or(before) } {
        // SAFETY: the slot is set only while its coroutine runs, and no thread runs again after a failure. The
        // coroutine is never resumed or freed, so the frames that are left stay valid.
        unsafe { exit.as_ref() }.suspend(panic);
        unreachable!("a failed thread is not resumed");
    }
    resume_unwind(panic)
}
