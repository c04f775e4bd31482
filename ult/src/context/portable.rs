//! The symmetric switch on corosensei's asymmetric coroutines.
//!
//! Only an OS thread's own stack ever resumes a coroutine. A coroutine switches by suspending with its target, and the
//! OS stack, which is itself waiting in `switch`, relays to that target.
//!
//! A context is the address of its coroutine, which lives at the top of its own stack, that of its yielder, and
//! where it left its [`Registers`] for a dump. A coroutine is never dropped: it owns nothing, and its last act
//! is a switch like any other.

use std::ops::Range;
use std::ptr;

use corosensei::stack::StackPointer;
use corosensei::{CoroutineResult, Yielder};

use super::{Context, Entry, Registers};

type Coroutine = corosensei::Coroutine<(), *const Context, (), Borrowed>;

struct Borrowed {
    limit: StackPointer,
    base: StackPointer,
}

// SAFETY: the bounds are those that the caller of `prepare` lends, which keeps them guarded or answers for them.
unsafe impl corosensei::stack::Stack for Borrowed {
    fn base(&self) -> StackPointer {
        self.base
    }

    fn limit(&self) -> StackPointer {
        self.limit
    }
}

/// # Safety
///
/// As for [`Context::prepare`].
pub(super) unsafe fn prepare(context: &Context, stack: Range<usize>, entry: Entry) {
    let home = stack.end - size_of::<Coroutine>().next_multiple_of(16);
    let bound = |address| StackPointer::new(address).expect("a stack is not at address zero");
    let stack = Borrowed { limit: bound(stack.start), base: bound(home) };
    let [coroutine, yielder, ..] = &context.0;
    let yielder = ptr::from_ref(yielder);
    let body = move |own: &Yielder<(), *const Context>, ()| {
        // SAFETY: the context outlives its stack, and `entry` is meant to be the first function on it.
        unsafe {
            (*yielder).set(ptr::from_ref(own).expose_provenance());
            entry()
        }
    };
    // SAFETY: `home` is aligned, inside the lent stack and above the part that the coroutine uses.
    unsafe { ptr::with_exposed_provenance_mut::<Coroutine>(home).write(Coroutine::with_stack(stack, body)) };
    coroutine.set(home);
}

/// # Safety
///
/// As for [`Context::switch`].
#[inline(never)]
pub(super) unsafe fn switch(from: &Context, to: &Context) {
    let [coroutine, yielder, mark, registers] = &from.0;
    let here = Registers::here();
    mark.set(Registers::ON_STACK);
    registers.set(ptr::from_ref(&here).expose_provenance());
    if coroutine.get() != 0 {
        // SAFETY: `from` is running, so its yielder is set and alive.
        return unsafe { &*ptr::with_exposed_provenance::<Yielder<(), *const Context>>(yielder.get()) }.suspend(to);
    }
    let mut target = ptr::from_ref(to);
    while !ptr::eq(target, from) {
        // SAFETY: every target is a suspended coroutine that is ours alone to resume, or else this very stack.
        let resumed = unsafe { (*ptr::with_exposed_provenance_mut::<Coroutine>((*target).0[0].get())).resume(()) };
        match resumed {
            CoroutineResult::Yield(next) => target = next,
            CoroutineResult::Return(()) => unreachable!("an entry function does not return"),
        }
    }
}
