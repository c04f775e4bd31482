//! One wait over several futures.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, future};

use pin_project_lite::pin_project;
use roving_pthread::shim::deadline_after;

use super::{block_on, block_on_until};

/// Starts a wait for the first of several futures. Add each with [`or`](First::or), then wait.
///
/// The futures are polled in the order given, and none is polled once one is ready. The losers are dropped before the
/// wait returns, which cancels them. To keep a loser for later, pin it and pass `future.as_mut()`.
///
/// ```
/// use std::os::unix::net::UnixStream;
/// use std::time::Duration;
/// use roving::io::{self, Interest};
///
/// let (quiet, _peer) = UnixStream::pair()?;
/// let turn = roving::sync::Mutex::new("locked");
/// let winner = roving::first()
///     .or(io::ready(&quiet, Interest::READ), |_| "readable")
///     .or(turn.lock_async(), |guard| *guard)
///     .wait_for(Duration::from_secs(10));
/// assert_eq!(winner, Some("locked"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias = "select", alias = "race", alias = "timeout")]
pub fn first<T>() -> First<future::Pending<T>> {
    First(future::pending())
}

/// A wait for the first of several futures, made by [`first`]. A task can `.await` it.
#[must_use = "nothing happens until you wait for it"]
pub struct First<F>(F);

impl<F: Future> First<F> {
    /// Adds a future. If it wins, `outcome` turns its result into that of the wait. Like any part of a poll, `outcome`
    /// must not block.
    pub fn or<G: IntoFuture>(
        self,
        future: G,
        outcome: impl FnOnce(G::Output) -> F::Output,
    ) -> First<impl Future<Output = F::Output>> {
        First(Or { earlier: self.0, future: future.into_future(), outcome: Some(outcome) })
    }

    /// Waits for the first future.
    pub fn wait(self) -> F::Output {
        block_on(self.0)
    }

    /// Waits at most `timeout` for the first future.
    pub fn wait_for(self, timeout: Duration) -> Option<F::Output> {
        block_on_until(self.0, deadline_after(timeout))
    }

    /// Waits no later than `deadline` for the first future. One that is ready wins even if the deadline has passed.
    pub fn wait_until(self, deadline: Instant) -> Option<F::Output> {
        block_on_until(self.0, Some(deadline))
    }
}

impl<F: Future> IntoFuture for First<F> {
    type Output = F::Output;
    type IntoFuture = F;

    fn into_future(self) -> F {
        self.0
    }
}

impl<F> fmt::Debug for First<F> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("First").finish_non_exhaustive()
    }
}

pin_project! {
    struct Or<E, F, O> {
        #[pin]
        earlier: E,
        #[pin]
        future: F,
        outcome: Option<O>,
    }
}

impl<E: Future, F: Future, O: FnOnce(F::Output) -> E::Output> Future for Or<E, F, O> {
    type Output = E::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<E::Output> {
        let this = self.project();
        match this.earlier.poll(context) {
            Poll::Pending => this.future.poll(context).map(|result| {
                let outcome = this.outcome.take().expect("a finished wait was polled again");
                outcome(result)
            }),
            ready => ready,
        }
    }
}
