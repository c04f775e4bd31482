//! The receiving end of a channel.

use std::sync::Arc;
use std::time::{Duration, Instant};

use roving_pthread::shim::deadline_after;

use super::protocol::{Channel, Receiving, Slot};
use super::{RecvError, RecvTimeoutError, TryRecvError};
use crate::operation::{Operation, Wait};
use crate::wait::{WaitClass, WaitKind, WaitQueue};

static RECEIVING: WaitKind = WaitKind::on_object("channel, to receive", WaitClass::Other);

/// The receiving end of a channel. Clone it for more receivers.
pub struct Receiver<T>(pub(super) Arc<WaitQueue<Channel<T>>>);

impl<T> Receiver<T> {
    /// Waits for a message. It fails once the channel is empty and there is no sender left.
    pub fn recv(&self) -> Result<T, RecvError> {
        self.recv_with(None).map_err(|_| RecvError)
    }

    /// Takes a message if the channel, or a waiting sender, has one.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.lock().try_recv()
    }

    /// Waits for a message, for at most `timeout`.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.recv_with(deadline_after(timeout))
    }

    /// Waits for a message, no later than `deadline`.
    pub fn recv_deadline(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        self.recv_with(Some(deadline))
    }

    /// Receives from an async task. A message leaves the channel only as the future completes, so none is ever lost.
    pub async fn recv_async(&self) -> Result<T, RecvError> {
        if let Ok(message) = self.try_recv() {
            return Ok(message);
        }
        Wait::new(&self.0, Receiving(None)).await
    }

    /// Waits for each message in turn, until there is no sender left.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// Takes the messages that need no wait.
    pub fn try_iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.try_recv().ok())
    }

    fn recv_with(&self, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
        self.try_recv().or_else(|_| {
            let slot = Slot::new(None);
            let received = Receiving(Some(&slot)).block(&self.0, RECEIVING.on(&*self.0), deadline);
            Ok(received.ok_or(RecvTimeoutError::Timeout)??)
        })
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let _unreceived = self.0.lock().drop_receiver();
    }
}

/// Waits for each message of a borrowed [`Receiver`].
#[derive(Debug)]
pub struct Iter<'a, T>(&'a Receiver<T>);

/// Waits for each message of a [`Receiver`] that it owns.
#[derive(Debug)]
pub struct IntoIter<T>(Receiver<T>);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.recv().ok()
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.recv().ok()
    }
}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}
