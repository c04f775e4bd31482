//! What a spawn asks for, on either backend.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use crate::task::{Body, Ult};

/// Where a new ULT may run.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    FirstWorker,
    ThisWorker,
    Worker(usize),
    Anywhere,
}

/// Everything about a new ULT but its closure.
pub(crate) struct Request {
    pub body: Body,
    pub place: Place,
    pub stack_size: Option<usize>,
    pub name: Option<Box<str>>,
    /// The address of its scope, or zero.
    pub scope: usize,
}

impl Request {
    /// Gives a descriptor that is being assigned its name, scope and closure.
    #[inline(always)]
    pub fn fill<F>(self, ult: &Ult, closure: F) {
        if self.name.is_some() {
            ult.set_name(self.name);
        }
        ult.scope.store(self.scope, Relaxed);
        // SAFETY: nobody else has the descriptor yet.
        unsafe { ult.payload().put(closure) };
    }
}
