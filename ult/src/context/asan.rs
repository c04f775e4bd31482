//! Tells AddressSanitizer of each change of stack, in a program that has its runtime.
//!
//! Untold, it misreads where a stack ends, keeps the poison of frames that never returned, and mixes up the *fake
//! frames* in which it keeps locals to catch a use after return. Its functions are weak references, so the ordinary
//! build serves a sanitized program too.

use std::cell::Cell;
use std::ops::Range;
use std::{mem, ptr};

/// The runtime's functions, from `sanitizer/common_interface_defs.h` and `sanitizer/asan_interface.h`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Hooks {
    /// With nowhere to save the fake frames, it frees them.
    start_switch: unsafe extern "C" fn(save_fakes: *mut usize, bottom: usize, size: usize),
    finish_switch: unsafe extern "C" fn(fakes: usize, old_bottom: *mut usize, old_size: *mut usize),
    unpoison: unsafe extern "C" fn(start: usize, size: usize),
}

impl Hooks {
    #[inline(always)]
    fn get() -> Option<Self> {
        let start_switch = Some(weak!("__sanitizer_start_switch_fiber")).filter(|&address| address != 0)?;
        let all = [start_switch, weak!("__sanitizer_finish_switch_fiber"), weak!("__asan_unpoison_memory_region")];
        // SAFETY: these are the three functions, in order.
        (!all.contains(&0)).then(|| unsafe { mem::transmute::<[usize; 3], Self>(all) })
    }
}

/// Whether the process has AddressSanitizer's runtime.
pub(super) fn is_present() -> bool {
    Hooks::get().is_some()
}

/// What AddressSanitizer has to be told about one coroutine. Without it, each method does nothing of its own.
#[derive(Default)]
pub(super) struct Fiber {
    stack: Range<usize>,
    /// Its fake frames, while it is suspended.
    fakes: Cell<usize>,
    /// The stack of the OS thread that last resumed it.
    resumer_bottom: Cell<usize>,
    resumer_size: Cell<usize>,
    has_ended: Cell<bool>,
}

impl Fiber {
    /// # Safety
    ///
    /// The stack must be unused.
    #[inline]
    pub unsafe fn new(stack: Range<usize>) -> Self {
        if let Some(hooks) = Hooks::get() {
            // SAFETY: whatever is poisoned there belongs to frames that are gone.
            unsafe { (hooks.unpoison)(stack.start, stack.len()) };
        }
        Self { stack, ..Self::default() }
    }

    /// # Safety
    ///
    /// The caller must be on an OS thread's own stack, and `resume` must run this coroutine until it suspends.
    #[inline(always)]
    pub unsafe fn around_resume<R>(&self, resume: impl FnOnce() -> R) -> R {
        let Some(hooks) = Hooks::get() else { return resume() };
        let mut own_fakes = 0;
        // SAFETY: each start is finished on the stack that it names, but for the pair that stays here.
        unsafe {
            (hooks.start_switch)(&raw mut own_fakes, self.stack.start, self.stack.len());
            let result = resume();
            if self.has_ended.get() {
                // It could not free its fake frames while it stood on them. So we take them up, and leave for good.
                (hooks.finish_switch)(self.fakes.get(), ptr::null_mut(), ptr::null_mut());
                (hooks.start_switch)(ptr::null_mut(), self.resumer_bottom.get(), self.resumer_size.get());
                (hooks.unpoison)(self.stack.start, self.stack.len());
            }
            (hooks.finish_switch)(own_fakes, ptr::null_mut(), ptr::null_mut());
            result
        }
    }

    /// # Safety
    ///
    /// The caller must be this coroutine, about to suspend.
    #[inline(always)]
    pub unsafe fn depart(&self) {
        if let Some(hooks) = Hooks::get() {
            // SAFETY: `around_resume` finishes it.
            unsafe { (hooks.start_switch)(self.fakes.as_ptr(), self.resumer_bottom.get(), self.resumer_size.get()) };
        }
    }

    /// # Safety
    ///
    /// The caller must be this coroutine, which has just been started or resumed.
    #[inline(always)]
    pub unsafe fn arrive(&self) {
        if let Some(hooks) = Hooks::get() {
            // SAFETY: `around_resume` started it.
            unsafe {
                (hooks.finish_switch)(self.fakes.get(), self.resumer_bottom.as_ptr(), self.resumer_size.as_ptr())
            };
        }
    }

    /// Notes that its next departure is its last.
    #[inline]
    pub fn end(&self) {
        self.has_ended.set(true);
    }
}
