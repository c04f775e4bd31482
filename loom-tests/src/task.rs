//! Drives futures, to the end or one poll at a time.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use roving_pthread::Parker;

/// Runs a future to its end, as an async task.
pub fn block_on<F: Future>(future: F) -> F::Output {
    Polled::new(future).finish()
}

/// A future that the model polls by hand, so that it can also be left unpolled or dropped at any point.
pub struct Polled<F> {
    future: Pin<Box<F>>,
    parker: Arc<Parker>,
}

impl<F: Future> Polled<F> {
    /// Wraps a future, without polling it.
    pub fn new(future: F) -> Self {
        Self { future: Box::pin(future), parker: Arc::default() }
    }

    /// Polls once.
    pub fn poll(&mut self) -> Poll<F::Output> {
        self.future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.parker.clone())))
    }

    /// Wraps a future and polls it once, which must leave it waiting.
    pub fn pending(future: F) -> Self {
        let mut polled = Self::new(future);
        assert!(polled.poll().is_pending(), "the future did not have to wait");
        polled
    }

    /// Moves the future to another task, which the earlier polls' waker does not wake.
    pub fn change_waker(&mut self) {
        self.parker = Arc::default();
    }

    /// Sleeps until the future is woken, and does not poll it.
    pub fn await_wake(&self) {
        self.parker.park(None);
    }

    /// Polls now, and then at each wake-up until there is a result.
    pub fn finish(mut self) -> F::Output {
        loop {
            if let Poll::Ready(result) = self.poll() {
                return result;
            }
            self.await_wake();
        }
    }
}
