//! What an unwinder needs of a stack's state.

use std::arch::asm;

/// The registers from which a backtrace starts. Zero stands for one that is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Registers {
    /// The stack pointer.
    pub sp: usize,
    /// The address of the next instruction.
    pub pc: usize,
    /// The frame pointer.
    pub fp: usize,
    /// The link register, on a processor that has one.
    pub lr: usize,
}

impl Registers {
    /// The caller's. They are good for as long as its frame lasts.
    #[inline(always)]
    pub fn here() -> Self {
        let mut here = Self::default();
        // SAFETY: only copies registers, to scratch ones.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("mov rax, rsp", "lea rcx, [rip]", "mov rdx, rbp",
                out("rax") here.sp, out("rcx") here.pc, out("rdx") here.fp);
            #[cfg(target_arch = "aarch64")]
            asm!("mov x9, sp", "adr x10, .", "mov x11, x29", "mov x12, x30",
                out("x9") here.sp, out("x10") here.pc, out("x11") here.fp, out("x12") here.lr);
        }
        here
    }

    /// Decodes a copy of a suspended context, of either switch. `roving_gdb.py` does the same.
    pub(crate) fn of_context(words: [usize; 4], read: impl FnOnce(usize) -> Option<[usize; 4]>) -> Option<Self> {
        match words {
            [_, _, Self::ON_STACK, address] => read(address).map(|[sp, pc, fp, lr]| Self { sp, pc, fp, lr }),
            [sp, pc, fp, _] => Some(Self { sp, pc, fp, lr: 0 }),
        }
    }

    /// In a context's third word: the fourth is the address of its `Registers`.
    pub(crate) const ON_STACK: usize = 0x5a5a_5a5a_5a5a_5a5b;
}
