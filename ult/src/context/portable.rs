//! The symmetric switch on corosensei's asymmetric coroutines.
//!
//! Only an OS thread's own stack ever resumes a coroutine. A coroutine switches by suspending with its target, and the
//! OS stack, which is itself waiting in `switch`, relays to that target.
//!
//! A context is the address of its [`Head`], that of its yielder, and where it left its [`Registers`] for a dump. A
//! coroutine is never dropped: it owns nothing, and its last act is a switch like any other.

use std::ops::Range;
use std::ptr;

use corosensei::stack::StackPointer;
use corosensei::{CoroutineResult, Yielder};

use super::asan::Fiber;
use super::{Context, Entry, Registers};

type Coroutine = corosensei::Coroutine<(), *const Context, (), Borrowed>;

/// What lies at the top of a coroutine's own stack.
struct Head {
    coroutine: Coroutine,
    fiber: Fiber,
}

/// Null for an OS thread's own stack.
#[inline(always)]
fn head_of(context: &Context) -> *mut Head {
    ptr::with_exposed_provenance_mut(context.0[0].get())
}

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
    let head = stack.end - size_of::<Head>().next_multiple_of(16);
    let bound = |address| StackPointer::new(address).expect("a stack is not at address zero");
    let below_head = Borrowed { limit: bound(stack.start), base: bound(head) };
    context.0[0].set(head);
    let context = ptr::from_ref(context);
    let body = move |own: &Yielder<(), *const Context>, ()| {
        // SAFETY: the context outlives its stack, and `entry` is meant to be the first function on it.
        unsafe {
            (*head_of(&*context)).fiber.arrive();
            (*context).0[1].set(ptr::from_ref(own).expose_provenance());
            entry()
        }
    };
    // SAFETY: the stack is unused. The head is aligned, inside it, and above the part that the coroutine uses.
    unsafe {
        let fiber = Fiber::new(stack);
        head_of(&*context).write(Head { coroutine: Coroutine::with_stack(below_head, body), fiber });
    }
}

/// # Safety
///
/// As for [`Context::switch`].
#[inline(never)]
pub(super) unsafe fn switch(from: &Context, to: &Context) {
    let [_, yielder, mark, registers] = &from.0;
    let here = Registers::here();
    mark.set(Registers::ON_STACK);
    registers.set(ptr::from_ref(&here).expose_provenance());
    let own = head_of(from);
    if !own.is_null() {
        // SAFETY: `from` is running, so its head and its yielder are set and alive.
        return unsafe {
            (*own).fiber.depart();
            (*ptr::with_exposed_provenance::<Yielder<(), *const Context>>(yielder.get())).suspend(to);
            (*own).fiber.arrive();
        };
    }
    let mut target = ptr::from_ref(to);
    while !ptr::eq(target, from) {
        // SAFETY: every target is a suspended coroutine that is ours alone to resume, or else this very stack.
        let resumed = unsafe {
            let head = head_of(&*target);
            (*head).fiber.around_resume(|| (*head).coroutine.resume(()))
        };
        match resumed {
            CoroutineResult::Yield(next) => target = next,
            CoroutineResult::Return(()) => unreachable!("an entry function does not return"),
        }
    }
}

/// # Safety
///
/// As for [`Context::leave`].
#[inline(never)]
pub(super) unsafe fn leave(from: &Context, to: &Context) {
    // SAFETY: the caller's promise.
    unsafe {
        (*head_of(from)).fiber.end();
        switch(from, to);
    }
}
