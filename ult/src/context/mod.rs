//! A symmetric switch between stacks. Nothing outside this module depends on who resumes whom.
#![allow(unsafe_code)]

/// The address of a function, or zero if the process has none of that name.
macro_rules! weak {
    ($name:literal) => {{
        let address: usize;
        // SAFETY: reads an entry of the global offset table, which the loader has filled.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!(concat!(".weak ", $name), concat!("mov {0}, qword ptr [rip + ", $name, "@GOTPCREL]"),
                out(reg) address, options(pure, nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!(concat!(".weak ", $name), concat!("adrp {0}, :got:", $name),
                concat!("ldr {0}, [{0}, :got_lo12:", $name, "]"),
                out(reg) address, options(pure, nomem, nostack, preserves_flags));
        }
        address
    }};
}

pub(crate) use weak;

mod asan;
pub(crate) mod exceptions;
#[cfg(target_arch = "x86_64")]
mod jump;
pub(crate) mod modes;
mod portable;
mod registers;

use std::cell::Cell;
use std::ops::Range;

pub use registers::Registers;

/// How a worker gets from one stack to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Switch {
    /// One indirect jump, which keeps the processor's return predictor in step. For x86-64.
    Jump,
    /// corosensei's coroutines, on any processor, and under AddressSanitizer.
    Corosensei,
}

impl Switch {
    /// Whether this switch works here, or else why not.
    pub fn probe(self) -> Result<(), String> {
        match self {
            Self::Jump if !cfg!(target_arch = "x86_64") => Err("it is written for x86-64 only".to_owned()),
            Self::Jump if asan::is_present() => Err("it does not tell AddressSanitizer of its switches".to_owned()),
            _ => Ok(()),
        }
    }
}

impl Default for Switch {
    /// The fastest that works here.
    fn default() -> Self {
        if Self::Jump.probe().is_ok() { Self::Jump } else { Self::Corosensei }
    }
}

/// The first function on a new stack. It leaves by switching away for good.
pub(crate) type Entry = unsafe extern "C" fn() -> !;

/// Where a suspended stack resumes, in a form that each [`Switch`] defines. All zero stands for an OS thread's own stack.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Context([Cell<usize>; 4]);

impl Context {
    /// Makes this the context of the calling OS thread's own stack.
    pub fn adopt_os_stack(&self) {
        self.0[0].set(0);
    }

    /// About where a suspended context's stack ends. It is only a hint.
    #[inline(always)]
    pub fn stack_pointer(&self) -> usize {
        let [pointer, _, mark, registers] = &self.0;
        if mark.get() == Registers::ON_STACK { registers.get() } else { pointer.get() }
    }

    /// Arranges that the first switch to this context calls `entry` on `stack`.
    ///
    /// # Safety
    ///
    /// `stack` must be writable and unused, end on a multiple of 16, and stay so until the context has left for good.
    #[inline]
    pub unsafe fn prepare(&self, how: Switch, stack: Range<usize>, entry: Entry) {
        // SAFETY: the caller's promise.
        unsafe {
            match how {
                #[cfg(target_arch = "x86_64")]
                Switch::Jump => jump::prepare(self, stack.end, entry),
                _ => portable::prepare(self, stack, entry),
            }
        }
    }

    /// Saves the running stack in `self` and resumes `to`. Returns when something switches back, on any OS thread.
    ///
    /// # Safety
    ///
    /// `self` must be the running context. `to` must be prepared or suspended, with the same `how`, and resumed by
    /// nobody else. An OS thread's own stack may be resumed only on that thread.
    #[inline(always)]
    pub unsafe fn switch(&self, how: Switch, to: &Context) {
        // SAFETY: the caller's promise.
        unsafe {
            match how {
                #[cfg(target_arch = "x86_64")]
                Switch::Jump => jump::switch(self, to),
                _ => {
                    unlikely_beside_jump();
                    portable::switch(self, to);
                }
            }
        }
    }

    /// Prepares `to` and switches to it, in one step.
    ///
    /// # Safety
    ///
    /// As for [`prepare`](Self::prepare) and [`switch`](Self::switch).
    #[inline(always)]
    pub unsafe fn enter(&self, how: Switch, to: &Context, stack: Range<usize>, entry: Entry) {
        // SAFETY: the caller's promise.
        unsafe {
            match how {
                #[cfg(target_arch = "x86_64")]
                Switch::Jump => jump::enter(self, stack.end, entry),
                _ => {
                    unlikely_beside_jump();
                    to.prepare(how, stack, entry);
                    self.switch(how, to);
                }
            }
        }
    }

    /// Makes this the running context, in place of `ended`, whose stack it takes over where that stands.
    #[inline(always)]
    pub fn inherit(&self, ended: &Context) {
        self.0[0].set(ended.0[0].get());
        self.0[1].set(ended.0[1].get());
    }

    /// Switches away for good, which needs nothing saved.
    ///
    /// # Safety
    ///
    /// As for [`switch`](Self::switch). `self` must not be an OS thread's own stack, and nothing may resume it.
    #[inline(always)]
    pub unsafe fn leave(&self, how: Switch, to: &Context) -> ! {
        // SAFETY: the caller's promise.
        unsafe {
            match how {
                #[cfg(target_arch = "x86_64")]
                Switch::Jump => jump::leave(to),
                _ => {
                    unlikely_beside_jump();
                    portable::leave(self, to);
                }
            }
            std::hint::unreachable_unchecked()
        }
    }
}

#[inline(always)]
fn unlikely_beside_jump() {
    #[cfg(target_arch = "x86_64")]
    roving_pthread::cold_path();
}
