//! Names the ULT whose stack has overflowed.

use std::io::{self, Write};

use crate::context::Registers;
use crate::stack::canary;
use crate::task::{StackKind, Ult};

/// For the handler of a fault at `address`. It returns unless one of the stacks that are `in_use` has overflowed.
pub(super) fn report_if_in_guard<'u>(address: usize, in_use: impl Iterator<Item = &'u Ult>) {
    for ult in in_use {
        let has_overflowed = match ult.stack_kind.get() {
            StackKind::Pooled => ult.stack().guard().contains(&address),
            // SAFETY: the stack has no guard, and is in use on this thread.
            StackKind::Unguarded => unsafe { canary::explains_fault(ult.stack()) },
            _ => false,
        };
        if has_overflowed {
            report(ult);
        }
    }
}

/// For a ULT that is leaving a stack which has no guard. It returns unless that has overflowed.
#[inline(never)]
pub(super) fn check_canary(ult: &Ult) {
    // SAFETY: the stack has no guard, and the caller is on it.
    if unsafe { canary::shows_overflow(ult.stack(), Registers::here().sp) } {
        report(ult);
    }
}

/// Neither allocates nor waits for a lock, since the ULT may have been inside either.
fn report(ult: &Ult) -> ! {
    let mut text = io::Cursor::new([0; 512]);
    let size = ult.stack().size;
    let _ = ult.try_with_name(|name| match name {
        Some(name) => write!(text, "\nroving: stack overflow in ULT \"{name:.64}\""),
        None => write!(text, "\nroving: stack overflow in an unnamed ULT"),
    });
    let setting = if ult.counted.get() || ult.guest().is_null() {
        "ROVING_STACK_SIZE"
    } else {
        "ABT_THREAD_STACKSIZE, which overrides ROVING_STACK_SIZE (for a scheduler and its tasklets, ABT_SCHED_STACKSIZE)"
    };
    let _ = writeln!(
        text,
        ", whose stack is {size} bytes ({} KiB). Raise {setting}, or the stack size given for this ULT.",
        size >> 10
    );
    // SAFETY: writes the filled part of the buffer.
    unsafe { libc::write(libc::STDERR_FILENO, text.get_ref().as_ptr().cast(), text.position() as usize) };
    std::process::abort()
}
