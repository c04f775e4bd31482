//! Workers, and how ULTs get to them.
//!
//! A [`Worker`] is private to its OS thread. Its [`Remote`] is what other threads see of it,
//! and the [`Shared`](shared::Shared) is what a runtime's workers share. `dispatch` is the mechanism, which suspends and
//! resumes, and `pick`, `search` and `spread` are the policy.
#![allow(unsafe_code)]

pub(crate) mod alone;
mod belongings;
mod budget;
pub(crate) mod extra;
mod helping;
mod idle;
pub(crate) mod life;
pub(crate) mod loan;
mod overflow;
mod queues;
pub(crate) mod remote;
mod residence;
mod residents;
mod run_queue;
pub(crate) mod scheduler;
mod search;
pub(crate) mod shared;
pub(crate) mod short_cuts;
mod spread;
pub(crate) mod switch;
mod timing;
mod waker;

use std::ptr;

use crate::pool::Why;
use crate::task::{Placement, Runnable};
use life::Worker;
use remote::Remote;

/// Queues a ULT that has become runnable, wherever its placement says. Any thread may call this, with no lock held.
#[inline]
pub(crate) fn schedule(ult: Runnable, why: Why) {
    match (ult.placement.get(), Worker::current()) {
        (Placement::On(remote), Some(worker)) if ptr::eq(remote.as_ptr(), worker.remote()) => worker.ready.push(ult),
        // SAFETY: whoever set the pool promised that it outlives the ULT.
        (Placement::Pool(pool), _) => unsafe { pool.as_ref() }.push(ult, why),
        _ => schedule_elsewhere(ult, why),
    }
}

#[inline(never)]
fn schedule_elsewhere(ult: Runnable, why: Why) {
    // SAFETY: a worker outlives the ULTs that are pinned to it or that its runtime counts, and whoever set a pool promised
    // the same for it.
    unsafe {
        match ult.placement.get() {
            Placement::On(remote) => Remote::send(remote.as_ptr(), ult),
            Placement::Pool(pool) => pool.as_ref().push(ult, why),
            Placement::FirstWorker | Placement::Anywhere => {
                let last = ult.resident_on.get();
                match Worker::current() {
                    Some(worker) if worker.is_member() && worker.shared.has_member(&*last) => worker.offer(ult),
                    _ => Remote::send(last, ult),
                }
            }
        }
    }
}
