//! The check on a stack that has no guard.
//!
//! The guard's place is then ordinary memory that nobody writes, so it reads as zero and takes no page. An overflow
//! leaves return addresses in it. It harms no other stack until it has crossed all of that place.
#![allow(unsafe_code)]

use std::{ptr, slice};

use super::bounds::Stack;
use super::guard::GUARD_SIZE;

/// How much of it a switch reads. That catches any recursion whose frames are no larger.
const CHECKED_AT_SWITCH: usize = 4 << 10;

/// Whether stacks may go without guards, once those have taken their share of the process's mappings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Canaries {
    /// No: the spawn fails.
    #[default]
    Refused,
    /// Yes, with one notice on standard error.
    Announced,
    /// Yes.
    Allowed,
}

/// # Safety
///
/// The stack must be one of ours that has no guard, and be in use by the caller.
unsafe fn is_touched(stack: Stack, bytes: usize) -> bool {
    // SAFETY: the guard's place is mapped, aligned and readable, and only this stack's overflow writes to it.
    let words = unsafe { slice::from_raw_parts(ptr::with_exposed_provenance::<u64>(stack.bottom - bytes), bytes / 8) };
    words.iter().fold(0, |all, word| all | word) != 0
}

/// Whether the stack has overflowed, as far as a quick look tells.
///
/// # Safety
///
/// As for [`is_touched`].
pub(crate) unsafe fn shows_overflow(stack: Stack, stack_pointer: usize) -> bool {
    // SAFETY: the caller's promise.
    stack.guard().contains(&stack_pointer) || unsafe { is_touched(stack, CHECKED_AT_SWITCH) }
}

/// Whether an overflow has run through the guard's place, and so may have caused a fault further on.
///
/// # Safety
///
/// As for [`is_touched`].
pub(crate) unsafe fn explains_fault(stack: Stack) -> bool {
    // SAFETY: the caller's promise.
    unsafe { is_touched(stack, GUARD_SIZE) }
}
