//! Waiting for futures from blocking code.

mod first;
pub(crate) mod idle;

use std::ops::ControlFlow;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Instant;
use std::{mem, ptr};

pub use first::{First, first};
use roving_sync::wait::{self, WaitClass, WaitKind};

use crate::fairness::take_turns;

static FUTURE: WaitKind = WaitKind::plain("future", WaitClass::Other);

/// Waits for a future. A ULT yields meanwhile, and an OS thread sleeps.
///
/// A future that needs tokio's timers or sockets goes through `roving::tokio` instead.
///
/// ```
/// let total = roving::sync::Mutex::new(41);
/// roving::block_on(async { *total.lock_async().await += 1 });
/// assert_eq!(total.into_inner(), 42);
/// ```
///
/// # Panics
///
/// If the future makes a blocking call that has to wait, which would hold up whatever else it is polling.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    block_on_until(future, None).expect("a wait with no deadline does not time out")
}

fn block_on_until<F: IntoFuture>(future: F, deadline: Option<Instant>) -> Option<F::Output> {
    let unknown = FUTURE.with([0; 3]);
    let mut future = pin!(future.into_future());
    // A wait has one reason, so a new one begins when the future's changes. Its first poll keeps it.
    let (mut reason, mut is_fresh) = (unknown, false);
    loop {
        let step = wait::block_on(&reason, deadline, |caller| {
            // Before the poll and not after it, so that a wake-up which the yield uses up is not missed.
            take_turns(&reason);
            let poll = || future.as_mut().poll(&mut Context::from_waker(caller.waker));
            let (progress, noted) = idle::noted_by(|| wait::polling(poll));
            let latest = noted.unwrap_or(unknown);
            let has_changed = !ptr::eq(latest.kind, reason.kind) || latest.details != reason.details;
            match (progress, mem::take(&mut is_fresh)) {
                (Poll::Ready(output), _) => Poll::Ready(ControlFlow::Break(output)),
                (_, false) if has_changed && roving_ult::is_ult() => Poll::Ready(ControlFlow::Continue(latest)),
                _ => Poll::Pending,
            }
        });
        match step? {
            ControlFlow::Break(output) => return Some(output),
            ControlFlow::Continue(latest) => (reason, is_fresh) = (latest, true),
        }
    }
}
