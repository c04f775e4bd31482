//! What an OS thread holds, and each ULT must have for itself: `errno`, C++ exceptions and floating-point modes.
//!
//! A switch that attends to more than `errno` also checks the canary of a stack that has no guard.

use std::cell::Cell;

use roving_pthread::Errno;

use super::overflow;
use crate::context::exceptions::Exceptions;
use crate::context::modes::Modes;
use crate::task::{StackKind, Ult};

/// The bits of [`Belongings::kept`]. All are clear in a program that is all Rust, whose switch then tests one byte.
const MODES: u8 = 1;
const EXCEPTIONS: u8 = 2;
const CANARIES: u8 = 4;

/// One worker's.
pub(crate) struct Belongings {
    pub errno: Errno,
    kept: Cell<u8>,
    exceptions: Option<Exceptions>,
    /// The modes of all the worker's ULTs, until it keeps theirs apart.
    common_modes: Modes,
}

impl Belongings {
    /// The calling thread's.
    pub fn of_thread() -> Self {
        let (exceptions, common_modes) = (Exceptions::of_thread(), Modes::default());
        common_modes.save();
        let kept = Cell::new(if exceptions.is_some() { EXCEPTIONS } else { 0 });
        Self { errno: Errno::of_thread(), kept, exceptions, common_modes }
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

    /// Puts the modes of `to` in force. Returns the exceptions of `from` if it has any, which must be set aside.
    #[inline(always)]
    pub fn exchange(&self, from: &Ult, to: &Ult) -> Option<Exceptions> {
        let kept = self.kept.get();
        if kept == 0 {
            return None;
        }
        if kept & MODES != 0 {
            from.modes.save();
            to.modes.restore_after(&from.modes);
        }
        if kept == MODES {
            return None;
        }
        if from.stack_kind.get() == StackKind::Unguarded {
            overflow::check_canary(from);
        }
        self.exceptions.filter(|exceptions| !exceptions.is_empty())
    }
}
