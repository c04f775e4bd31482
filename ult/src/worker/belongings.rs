//! What an OS thread holds, and each ULT must have for itself: `errno`, panics, C++ exceptions and floating-point modes.
//!
//! A switch that attends to more than `errno` also checks the canary of a stack that has no guard.

use std::cell::Cell;
use std::thread;

use roving_pthread::{Errno, likely};

use super::overflow;
use crate::context::exceptions::Exceptions;
use crate::context::modes::Modes;
use crate::task::{StackKind, Ult};

/// The bits of [`Belongings::kept`]. All are clear in a program that is all Rust, whose switch then tests one byte.
const MODES: u8 = 1;
const EXCEPTIONS: u8 = 2;
const CANARIES: u8 = 4;
const PANIC: u8 = 8;

/// One worker's.
pub(crate) struct Belongings {
    pub errno: Errno,
    kept: Cell<u8>,
    exceptions: Option<Exceptions>,
    /// The modes of all the worker's ULTs, until it keeps theirs apart.
    common_modes: Modes,
    /// With [`PANIC`], the ULT that was first to suspend while the thread was panicking.
    unwinder: Cell<usize>,
}

impl Belongings {
    /// The calling thread's.
    pub fn of_thread() -> Self {
        let (exceptions, common_modes) = (Exceptions::of_thread(), Modes::default());
        common_modes.save();
        let kept = Cell::new(if exceptions.is_some() { EXCEPTIONS } else { 0 });
        Self { errno: Errno::of_thread(), kept, exceptions, common_modes, unwinder: Cell::new(0) }
    }

    /// Whether the thread's panic is this ULT's. Rust tells only that there is one, so of several the first counts.
    pub fn is_unwinding(&self, ult: &Ult) -> bool {
        thread::panicking() && (self.kept.get() & PANIC == 0 || self.unwinder.get() == ult.id())
    }

    pub fn keep_modes(&self) {
        self.kept.set(self.kept.get() | MODES);
    }

    /// Has every switch from a ULT whose stack has no guard check its canary, from now on.
    pub fn check_canaries(&self) {
        self.kept.set(self.kept.get() | CANARIES);
    }

    /// Gives the running ULT's modes to one that it is spawning.
    #[inline(always)]
    pub fn pass_modes_to(&self, child: &Ult) {
        if self.kept.get() & MODES == 0 { child.modes.copy(&self.common_modes) } else { child.modes.save() }
    }

    /// Puts the modes of `to` in force. Returns `false`, having done nothing, if a switch needs [`exchange_all`](Self::exchange_all).
    #[inline(always)]
    pub fn exchange(&self, from: &Ult, to: &Ult, has_ended: bool) -> bool {
        let kept = self.kept.get();
        if thread::panicking() {
            return false;
        } else if kept == 0 {
            return true;
        }
        if !likely(kept == MODES) {
            return false;
        }
        if has_ended {
            to.modes.restore();
        } else {
            from.modes.save();
            to.modes.restore_after(&from.modes);
        }
        true
    }

    /// Puts the belongings of `to` in force, and calls `switch`, which returns when `from` resumes.
    #[inline(always)]
    pub fn exchange_all(&self, from: &Ult, to: &Ult, switch: impl FnOnce()) {
        if !thread::panicking() {
            self.kept.set(self.kept.get() & !PANIC);
        } else if self.kept.replace(self.kept.get() | PANIC) & PANIC == 0 {
            self.unwinder.set(from.id());
        }
        if self.kept.get() & MODES != 0 {
            from.modes.save();
            to.modes.restore_after(&from.modes);
        }
        if from.stack_kind.get() == StackKind::Unguarded {
            overflow::check_canary(from);
        }
        match self.exceptions.filter(|exceptions| !exceptions.is_empty()) {
            None => switch(),
            Some(exceptions) => exceptions.set_aside_during(switch),
        }
    }
}
