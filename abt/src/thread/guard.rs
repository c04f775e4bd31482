//! The guard that `ABT_STACK_OVERFLOW_CHECK` asks for: the lowest whole page inside a ULT's stack, whoever owns that.

use std::ffi::c_int;
use std::{io, ptr};

use roving_ult::ext::Stack;

use crate::env::StackGuard;
use crate::ffi::Error;
use crate::runtime;

/// Where the guard of `stack` is, if there is room for one and a page above it.
pub fn page_of(stack: Stack) -> Option<std::ops::Range<usize>> {
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let start = stack.bottom.next_multiple_of(page);
    (start + 2 * page <= stack.bottom + stack.size).then_some(start..start + page)
}

#[cold]
pub fn install(stack: Stack) {
    protect(stack, libc::PROT_NONE);
}

#[cold]
pub fn remove(stack: Stack) {
    protect(stack, libc::PROT_READ | libc::PROT_WRITE);
}

fn protect(stack: Stack, protection: c_int) {
    let Some(page) = page_of(stack) else { return };
    // SAFETY: the page is part of the calling ULT's stack, far below its frames.
    let failed = unsafe { libc::mprotect(ptr::with_exposed_provenance_mut(page.start), page.len(), protection) } != 0;
    if failed && runtime::globals().is_ok_and(|globals| globals.settings.stack_guard == StackGuard::MprotectStrict) {
        let cause = io::Error::last_os_error();
        runtime::report(Error::SYS, format_args!("ABT_STACK_OVERFLOW_CHECK is strict, and mprotect failed: {cause}"));
        std::process::abort();
    }
}
