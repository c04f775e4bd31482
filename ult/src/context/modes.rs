//! The floating-point modes, such as the rounding direction, which C expects each ULT to keep for itself.
//!
//! Reading them is slow, and on some processors writing them is too. So a switch that has to read them compares, and
//! writes only if they differ. One from a ULT that has ended only writes.

use std::arch::asm;
use std::cell::Cell;

use roving_pthread::{OnDrop, cold_path, likely};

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
            cold_path();
            self.restore();
        }
    }

    /// Puts these modes in force, whichever are now.
    #[inline(always)]
    pub fn restore(&self) {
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

/// Those of the modes that change a result: the rounding direction, the precision, and whether tiny numbers become zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounding(u32);

impl Rounding {
    /// Its bits in each of the registers. They do not overlap.
    const VECTOR: u32 = if cfg!(target_arch = "x86_64") { 0xe040 } else { 0x03c8_0000 };
    const SCALAR: u16 = if cfg!(target_arch = "x86_64") { 0x0f00 } else { 0 };

    /// What is in force.
    #[inline(always)]
    pub fn current() -> Self {
        let modes = Modes::default();
        modes.save();
        Self(modes.vector.get() & Self::VECTOR | u32::from(modes.scalar.get() & Self::SCALAR))
    }

    /// A number for it, whose top bit is clear.
    #[inline]
    pub fn bits(self) -> u32 {
        self.0
    }

    /// The inverse of [`bits`](Self::bits).
    #[inline]
    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// Puts it in force until the result is dropped.
    #[inline]
    pub fn impose(self) -> impl Sized {
        let earlier = Self::current();
        (earlier != self).then(|| {
            self.set();
            OnDrop(move || earlier.set())
        })
    }

    #[cold]
    fn set(self) {
        let modes = Modes::default();
        modes.save();
        modes.vector.update(|bits| bits & !Self::VECTOR | self.0 & Self::VECTOR);
        modes.scalar.update(|bits| bits & !Self::SCALAR | self.0 as u16 & Self::SCALAR);
        modes.restore();
    }
}
