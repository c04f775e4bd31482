//! The floating-point modes, such as the rounding direction, which C expects each ULT to keep for itself.

use std::arch::asm;

/// The control bits, each relative to its default, so that zero stands for the default modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Modes(u32);

#[cfg(target_arch = "x86_64")]
impl Modes {
    /// The x87 control word above MXCSR.
    const DEFAULT: u32 = 0x037f_1f80;
    /// MXCSR's record of exceptions, which no call is bound to preserve.
    const STATUS: u32 = 0x3f;

    #[inline(always)]
    pub fn current() -> Self {
        let (mut sse, mut x87) = (std::mem::MaybeUninit::<u32>::uninit(), std::mem::MaybeUninit::<u16>::uninit());
        // SAFETY: each instruction fills one of the two variables.
        let (sse, x87) = unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &mut sse, in(reg) &mut x87, options(nostack, preserves_flags));
            (sse.assume_init(), x87.assume_init())
        };
        Self((u32::from(x87) << 16 | sse & !Self::STATUS) ^ Self::DEFAULT)
    }

    #[cold]
    pub fn restore(self) {
        let bits = self.0 ^ Self::DEFAULT;
        let (sse, x87) = (bits & 0xffff, (bits >> 16) as u16);
        // SAFETY: these modes were in force before, for the code that is about to resume.
        unsafe { asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &sse, in(reg) &x87, options(nostack, readonly)) };
    }
}

#[cfg(target_arch = "aarch64")]
impl Modes {
    #[inline(always)]
    pub fn current() -> Self {
        let control: u64;
        // SAFETY: only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) control, options(nomem, nostack, preserves_flags)) };
        Self(control as u32)
    }

    #[cold]
    pub fn restore(self) {
        // SAFETY: these modes were in force before, for the code that is about to resume.
        unsafe { asm!("msr fpcr, {}", in(reg) u64::from(self.0), options(nomem, nostack, preserves_flags)) };
    }
}
