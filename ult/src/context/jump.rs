//! The x86-64 switch with no call and no return.
//!
//! A switch that calls or returns leaves the return predictor out of step, and every return on the way out of the
//! library then mispredicts. With a jump, two ULTs that suspended through the same calls predict each other's returns.
//!
//! A context is `rsp`, `rip`, `rbp` and `rbx`. The compiler saves whichever other registers are live. Nothing is pushed,
//! so the unwind tables of the suspended function hold at the saved `rip`.

use std::arch::asm;
use std::ptr;

use super::{Context, Entry};

/// Saves the running context at `rdi`, to be resumed at the label `2`. It overwrites `rax`.
macro_rules! save {
    () => {
        "lea rax, [rip + 2f]
         mov [rdi], rsp
         mov [rdi + 8], rax
         mov [rdi + 16], rbp
         mov [rdi + 24], rbx"
    };
}

/// Resumes the context at `rsi`.
macro_rules! resume {
    () => {
        "mov rsp, [rsi]
         mov rbp, [rsi + 16]
         mov rbx, [rsi + 24]
         jmp qword ptr [rsi + 8]"
    };
}

/// # Safety
///
/// As for [`Context::prepare`].
#[inline]
pub(super) unsafe fn prepare(context: &Context, top: usize, entry: Entry) {
    let [rsp, rip, rbp, _] = &context.0;
    rsp.set(top - 8);
    rip.set(entry as usize);
    rbp.set(0);
    // A null return address, as if `entry` had been called. It ends a backtrace.
    // SAFETY: the caller lends the stack below `top`.
    unsafe { ptr::with_exposed_provenance_mut::<usize>(top - 8).write(0) };
}

/// # Safety
///
/// As for [`Context::enter`].
#[inline(always)]
pub(super) unsafe fn enter(from: &Context, top: usize, entry: Entry) {
    // SAFETY: as in `prepare` and `switch`.
    unsafe {
        asm!(
            save!(),
            "mov rsp, rsi",
            "xor ebp, ebp",
            "push rbp",
            "jmp rdx",
            "2:",
            in("rdi") from,
            in("rsi") top,
            in("rdx") entry,
            out("rax") _, out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("sysv64"),
        );
    }
}

/// # Safety
///
/// As for [`Context::leave`].
#[inline(always)]
pub(super) unsafe fn leave(to: &Context) -> ! {
    // SAFETY: the caller promises that `to` holds a saved state.
    unsafe {
        asm!(
            resume!(),
            in("rsi") to,
            options(noreturn),
        );
    }
}

/// # Safety
///
/// As for [`Context::switch`].
#[inline(always)]
pub(super) unsafe fn switch(from: &Context, to: &Context) {
    // SAFETY: whoever resumes `from` restores the three registers that are not declared clobbered, and the caller
    // promises that `to` holds such a saved state.
    unsafe {
        asm!(
            save!(),
            resume!(),
            "2:",
            in("rdi") from,
            in("rsi") to,
            out("rax") _, out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("sysv64"),
        );
    }
}
