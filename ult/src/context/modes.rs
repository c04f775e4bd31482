//! The floating-point modes, such as the rounding direction, which C expects each ULT to keep for itself.
//!
//! Reading them is slow, and writing them slower. So a switch reads and compares, and writes only if they differ.

use std::arch::asm;
use std::cell::Cell;

use roving_pthread::likely;

/// One ULT's modes.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Modes {
    /// MXCSR, or FPCR.
    vector: Cell<u32>,
    /// The x87 control word.
    scalar: Cell<u16>,
}

impl Modes {
    /// MXCSR's record of exceptions, which no call is bound to preserve.
    const STATUS: u32 = if cfg!(target_arch = "x86_64") { 0x3f } else { 0 };

    #[inline(always)]
    pub fn copy(&self, from: &Self) {
        self.vector.set(from.vector.get());
        self.scalar.set(from.scalar.get());
    }

    /// Records the modes that are in force.
    #[inline(always)]
    pub fn save(&self) {
        // SAFETY: the instructions fill the two cells.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            asm!("stmxcsr [{0}]", "fnstcw [{0} + 4]", in(reg) self, options(nostack, preserves_flags));
        }
        // SAFETY: the instructions fill the first cell.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            asm!("mrs {0}, fpcr", "str {0:w}, [{1}]", out(reg) _, in(reg) self, options(nostack, preserves_flags));
        }
    }

    /// Puts these modes in force, in place of `current`.
    #[inline(always)]
    pub fn restore_after(&self, current: &Self) {
        if !likely((self.vector.get() ^ current.vector.get()) & !Self::STATUS == 0)
            || !likely(self.scalar == current.scalar)
        {
            self.restore();
        }
    }

    #[cold]
    fn restore(&self) {
        // SAFETY: these modes were in force before, for the code that is about to resume.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            asm!("ldmxcsr [{0}]", "fldcw [{0} + 4]", in(reg) self, options(nostack, readonly));
        }
        // SAFETY: as above.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            asm!("msr fpcr, {}", in(reg) u64::from(self.vector.get()), options(nomem, nostack, preserves_flags));
        }
    }
}
