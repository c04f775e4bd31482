//! Replacing a main scheduler.
//!
//! On a running stream the old scheduler first runs out of work, while the ULT that asked waits. A later request
//! overrides one that is still waiting.

use std::ptr;
use std::sync::Arc;

use roving_pthread::lock;

use super::Stream;
use crate::caller;
use crate::ffi::{Error, Status};
use crate::sched::{Sched, Use, request};
use crate::thread::{Ready, Role, Thread};

pub(super) struct Replacement {
    sched: Arc<Sched>,
    waiter: Option<Ready>,
}

/// Moves a ULT from a pool of a scheduler that is going away to the first pool of the one that follows.
fn move_over(thread: &Thread, from: &Sched, to: &Sched) -> Status {
    if !from.pools.iter().any(|pool| thread.belongs_to(pool)) {
        return Ok(());
    }
    thread.associate(to.pools.first().ok_or(Error::INV_SCHED)?)
}

impl Stream {
    /// On an error `sched` is left unused.
    pub(super) fn set_main_sched(&self, sched: Arc<Sched>) -> Status {
        let (caller, is_own) = (caller::suspendable()?, ptr::eq(caller::stream()?, self));
        Error::XSTREAM_STATE.unless(is_own || !self.is_running())?;
        sched.begin_use(Use::Main)?;
        if !is_own {
            self.swap_main_sched(sched);
            return Ok(());
        }
        let old = self.main_sched();
        move_over(caller, &old, &sched).inspect_err(|_| sched.end_use())?;
        let pending = lock(&self.replacement).take();
        if let Some(Replacement { sched: overridden, waiter }) = pending {
            if let Some(waiter) = waiter {
                // If its pool cannot take it over, it stays in the one that it has.
                let _ = move_over(&waiter, &overridden, &sched);
                waiter.wake();
            }
            Sched::dismiss(overridden);
        }
        let ask = |waiter| {
            *lock(&self.replacement) = Some(Replacement { sched: sched.clone(), waiter });
            old.request(request::REPLACE);
        };
        if caller.role == Role::MainSched {
            ask(None);
        } else {
            caller.suspend_for_replacement(&|waiter| ask(Some(waiter)));
        }
        Ok(())
    }

    fn swap_main_sched(&self, sched: Arc<Sched>) {
        sched.thread.set(Some(self.thread()));
        self.note_first_pool(&sched);
        let old = std::mem::replace(&mut *lock(&self.main), sched);
        Sched::dismiss(old);
    }

    /// For the stream's own ULT, once the main scheduler has returned.
    pub(super) fn install_replacement(&self) {
        let Some(Replacement { sched, waiter }) = lock(&self.replacement).take() else { return };
        self.swap_main_sched(sched);
        if let Some(waiter) = waiter {
            waiter.wake();
        }
    }
}
