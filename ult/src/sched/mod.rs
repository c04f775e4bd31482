//! Workers, and how ULTs get to them.
//!
//! A [`Worker`] is private to its OS thread. Its [`Port`] is what other threads see of it,
//! and the [`Team`](team::Team) is what a runtime's workers share. `dispatch` is the mechanism, which suspends and
//! resumes, and `pick`, `search` and `spread` are the policy.
#![allow(unsafe_code)]

pub(crate) mod alone;
pub(crate) mod ban;
mod belongings;
mod budget;
pub(crate) mod dispatch;
pub(crate) mod extra;
mod helping;
mod idle;
pub(crate) mod loan;
mod overflow;
mod pick;
pub(crate) mod port;
mod queues;
mod residence;
mod residents;
pub(crate) mod scheduler;
mod search;
pub(crate) mod short_cuts;
mod spread;
pub(crate) mod team;
mod timing;
pub(crate) mod worker;

use std::ptr;

use crate::pool::Why;
use crate::unit::{Placement, Runnable};
use port::Port;
use worker::Worker;

/// Queues a ULT that has become runnable, wherever its placement says. Any thread may call this, with no lock held.
#[inline]
pub(crate) fn schedule(ult: Runnable, why: Why) {
    match (ult.placement.get(), Worker::current()) {
        (Placement::On(port), Some(worker)) if ptr::eq(port.as_ptr(), worker.port()) => worker.ready.push(ult),
        // SAFETY: whoever set the pool promised that it outlives the ULT.
        (Placement::Pool(pool), _) => unsafe { pool.as_ref() }.push(ult, why),
        _ => schedule_elsewhere(ult, why),
    }
}

#[inline(never)]
fn schedule_elsewhere(ult: Runnable, why: Why) {
    // SAFETY: a worker outlives the ULTs that are pinned to it or that its team counts, and whoever set a pool promised
    // the same for it.
    unsafe {
        match ult.placement.get() {
            Placement::On(port) => Port::send(port.as_ptr(), ult),
            Placement::Pool(pool) => pool.as_ref().push(ult, why),
            Placement::FirstWorker | Placement::Anywhere => {
                let last = ult.resident_on.get();
                match Worker::current() {
                    Some(worker) if worker.is_member() && worker.team.has_member(&*last) => worker.offer(ult),
                    _ => Port::send(last, ult),
                }
            }
        }
    }
}
