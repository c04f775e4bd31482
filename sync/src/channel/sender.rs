//! The sending end of a channel.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use roving_pthread::shim::deadline_after;

use super::protocol::{Channel, Sending, Slot};
use super::{SendError, TrySendError};
use crate::operation::{Operation, Wait};
use crate::wait::{WaitClass, WaitKind, WaitQueue};

static SENDING: WaitKind = WaitKind::on_object("channel, to send", WaitClass::Other);

/// The sending end of a channel. Clone it for more senders.
pub struct Sender<T>(pub(super) Arc<WaitQueue<Channel<T>>>);

impl<T> Sender<T> {
    /// Sends, waiting while the channel is full. It fails if there is no receiver left.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.send_with(message, None).map_err(|error| SendError(error.into_inner()))
    }

    /// Sends if there is room, or a receiver is waiting.
    ///
    /// If that receiver is a future and is then dropped, the message stays for the next, even with a capacity of 0.
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.0.lock().try_send(message)
    }

    /// Sends, waiting at most `timeout`.
    pub fn send_timeout(&self, message: T, timeout: Duration) -> Result<(), SendTimeoutError<T>> {
        self.send_with(message, deadline_after(timeout))
    }

    /// Sends, waiting no later than `deadline`.
    pub fn send_deadline(&self, message: T, deadline: Instant) -> Result<(), SendTimeoutError<T>> {
        self.send_with(message, Some(deadline))
    }

    /// Sends from an async task.
    ///
    /// Once the future has been polled, the channel accepts the message in its turn, with no further poll. Dropping the
    /// future before that withdraws the message and drops it; dropping it afterwards does not undo the send.
    pub async fn send_async(&self, message: T) -> Result<(), SendError<T>> {
        let slot = Slot::new(Some(message));
        Wait::new(&self.0, Sending(&slot)).await
    }

    fn send_with(&self, message: T, deadline: Option<Instant>) -> Result<(), SendTimeoutError<T>> {
        let Err(TrySendError::Full(message) | TrySendError::Disconnected(message)) = self.0.lock().offer(message)
        else {
            return Ok(());
        };
        let slot = Slot::new(Some(message));
        match Sending(&slot).block(&self.0, SENDING.on(&*self.0), deadline) {
            Some(sent) => sent.map_err(|SendError(message)| SendTimeoutError::Disconnected(message)),
            None => Err(SendTimeoutError::Timeout(slot.unsent())),
        }
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.lock().drop_sender();
    }
}

/// Why a timed send failed, with the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendTimeoutError<T> {
    /// The channel stayed full.
    Timeout(T),
    /// There is no receiver left.
    Disconnected(T),
}

impl<T> SendTimeoutError<T> {
    /// The message that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Timeout(message) | Self::Disconnected(message)) = self;
        message
    }
}

impl<T> fmt::Debug for SendTimeoutError<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Timeout(_) => "Timeout(..)",
            Self::Disconnected(_) => "Disconnected(..)",
        })
    }
}

impl<T> fmt::Display for SendTimeoutError<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Timeout(_) => "timed out sending on a full channel",
            Self::Disconnected(_) => "sending on a channel that has no receiver",
        })
    }
}

impl<T> std::error::Error for SendTimeoutError<T> {}
