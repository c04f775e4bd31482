//! Waiting for tokio's futures from a ULT. This module needs the `tokio` feature.
//!
//! The other direction needs nothing special: a task awaits a [`JoinHandle`](crate::JoinHandle), or the `_async` form of
//! any wait. The feature also makes a blocking call that has to wait inside a task panic, and name the cure.
//!
//! Some thread must drive the tokio runtime. A multi-thread runtime has its own. A current-thread one needs an OS thread
//! in its `block_on`, and that must not be a worker: use [`spawn_service`](crate::spawn_service).
//!
//! ```
//! use std::time::Duration;
//!
//! let tokio = tokio::runtime::Runtime::new()?;
//! // The `async` block matters: tokio's timers must be made in its context, and not only polled there.
//! roving::tokio::block_on(tokio.handle(), async { tokio::time::sleep(Duration::from_millis(1)).await });
//! # Ok::<(), std::io::Error>(())
//! ```

use std::future::poll_fn;
use std::pin::pin;

use ::tokio::runtime::Handle;
use roving_sync::wait;

/// Like [`roving::block_on`](crate::block_on), for a future that needs the timers, sockets or tasks of `runtime`.
pub fn block_on<F: IntoFuture>(runtime: &Handle, future: F) -> F::Output {
    crate::block_on(within(runtime, future))
}

/// Wraps a future so that each of its polls is in the context of `runtime`, for use in [`first`](crate::first).
///
/// The context is left between polls, so other ULTs of the worker never see it.
///
/// ```
/// use std::time::Duration;
///
/// let tokio = tokio::runtime::Runtime::new()?;
/// let tick = roving::tokio::within(tokio.handle(), async { tokio::time::sleep(Duration::from_millis(1)).await });
/// assert_eq!(roving::first().or(tick, |()| "tick").wait(), "tick");
/// # Ok::<(), std::io::Error>(())
/// ```
pub async fn within<F: IntoFuture>(runtime: &Handle, future: F) -> F::Output {
    let mut future = pin!(async { future.await });
    poll_fn(|context| {
        if wait::is_inside_tokio_poll() {
            let _context = runtime.enter();
            return future.as_mut().poll(context);
        }
        // Unlike `enter`, this gives the poll a budget, so that a loop over always-ready futures comes back to yield.
        runtime.block_on(async { future.as_mut().poll(context) })
    })
    .await
}
