//! How messages move between a channel's buffer and its waiters.
//!
//! One queue holds either senders, while the buffer is full, or receivers, while it is empty. A waiting sender shows its
//! message in a [`Slot`], and a blocking receiver shows an empty one. The other side finishes their operation for them,
//! in order, so neither can starve. A receiving task shows no slot: it is only woken, and the message stays in the
//! channel for whoever comes first.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::mpsc::{RecvError, SendError, TryRecvError, TrySendError};
use std::{mem, ptr};

use roving_pthread::shim::Cell;

use crate::operation::{Operation, Step};
use crate::wait::{CallerKind, Locked};

/// A channel's state.
pub(super) struct Channel<T> {
    pub buffer: VecDeque<T>,
    pub capacity: Option<usize>,
    pub senders: usize,
    pub receivers: usize,
    /// Which side is in the queue, if anybody is.
    senders_wait: bool,
}

impl<T> Channel<T> {
    pub fn new(capacity: Option<usize>) -> Self {
        Self { buffer: VecDeque::new(), capacity, senders: 1, receivers: 1, senders_wait: false }
    }

    fn has_room(&self) -> bool {
        self.capacity.is_none_or(|capacity| self.buffer.len() < capacity)
    }
}

/// A place for one message in a waiter's frame. While the waiter is queued, it belongs to the holder of the lock.
pub(super) struct Slot<T>(Cell<Option<T>>);

// SAFETY: one thread at a time has the slot, as above, which amounts to sending the message.
unsafe impl<T: Send> Sync for Slot<T> {}

impl<T> Slot<T> {
    pub fn new(message: Option<T>) -> Self {
        Self(Cell::new(message))
    }

    /// Takes back the message of a send that has timed out.
    pub fn unsent(&self) -> T {
        self.0.take().expect("an unfinished send keeps its message")
    }

    fn token(&self) -> usize {
        ptr::from_ref(self).expose_provenance()
    }
}

impl<T> Locked<'_, Channel<T>> {
    /// Claims the first waiter, and returns its slot if it has one.
    fn claim_slot(&mut self) -> Option<&Slot<T>> {
        let token = self.first_token()?;
        self.claim_one();
        // SAFETY: a token in this queue is null or a slot that outlives the wait, which cannot end before we unlock.
        unsafe { ptr::with_exposed_provenance::<Slot<T>>(token).as_ref() }
    }

    /// Sends if that needs no wait.
    pub(super) fn try_send(&mut self, message: T) -> Result<(), TrySendError<T>> {
        let receiver_waits = !self.senders_wait && !self.is_empty();
        match self.offer(message) {
            // With no capacity and only tasks receiving, this would otherwise never succeed.
            Err(TrySendError::Full(message)) if receiver_waits => {
                self.buffer.push_back(message);
                Ok(())
            }
            result => result,
        }
    }

    /// Gives the message to the first blocking receiver, or else to the buffer. Tasks on the way are woken.
    pub(super) fn offer(&mut self, message: T) -> Result<(), TrySendError<T>> {
        if self.receivers == 0 {
            return Err(TrySendError::Disconnected(message));
        }
        while !self.senders_wait && !self.is_empty() {
            if let Some(slot) = self.claim_slot() {
                slot.0.set(Some(message));
                return Ok(());
            }
        }
        if !self.has_room() {
            return Err(TrySendError::Full(message));
        }
        self.buffer.push_back(message);
        Ok(())
    }

    /// Takes the oldest message, and lets the first waiting sender's into the room that this makes.
    pub(super) fn try_recv(&mut self) -> Result<T, TryRecvError> {
        let Some(message) = self.buffer.pop_front().or_else(|| self.take_from_sender()) else {
            return Err(if self.senders == 0 { TryRecvError::Disconnected } else { TryRecvError::Empty });
        };
        if self.has_room()
            && let Some(next) = self.take_from_sender()
        {
            self.buffer.push_back(next);
        }
        Ok(message)
    }

    fn take_from_sender(&mut self) -> Option<T> {
        if self.senders_wait { self.claim_slot()?.0.take() } else { None }
    }

    pub(super) fn drop_sender(&mut self) {
        self.senders -= 1;
        if self.senders == 0 && !self.senders_wait {
            self.claim_all();
        }
    }

    /// Returns the messages that nobody can receive any more, to be dropped outside the lock.
    pub(super) fn drop_receiver(&mut self) -> VecDeque<T> {
        self.receivers -= 1;
        if self.receivers > 0 {
            return VecDeque::new();
        }
        self.claim_all();
        mem::take(&mut self.buffer)
    }
}

/// A wait to send the message in the slot.
pub(super) struct Sending<'s, T>(pub &'s Slot<T>);

impl<T> Operation<Channel<T>> for Sending<'_, T> {
    type Output = Result<(), SendError<T>>;

    fn token(&self) -> usize {
        self.0.token()
    }

    fn attempt(&mut self, channel: &mut Locked<'_, Channel<T>>, _: CallerKind) -> Step<Self::Output> {
        match channel.offer(self.0.unsent()) {
            Ok(()) => Step::Done(Ok(())),
            Err(TrySendError::Disconnected(message)) => Step::Done(Err(SendError(message))),
            Err(TrySendError::Full(message)) => {
                self.0.0.set(Some(message));
                channel.senders_wait = true;
                Step::WaitLast
            }
        }
    }

    /// Only the last receiver's leaving wakes a sender without taking its message.
    fn notified(&mut self) -> Option<Self::Output> {
        Some(self.0.0.take().map_or(Ok(()), |message| Err(SendError(message))))
    }
}

/// A wait to receive: into the slot for a blocking caller, and with none for a task.
pub(super) struct Receiving<'s, T>(pub Option<&'s Slot<T>>);

impl<T> Operation<Channel<T>> for Receiving<'_, T> {
    type Output = Result<T, RecvError>;

    fn token(&self) -> usize {
        self.0.map_or(0, Slot::token)
    }

    fn attempt(&mut self, channel: &mut Locked<'_, Channel<T>>, _: CallerKind) -> Step<Self::Output> {
        match channel.try_recv() {
            Ok(message) => Step::Done(Ok(message)),
            Err(TryRecvError::Disconnected) => Step::Done(Err(RecvError)),
            Err(TryRecvError::Empty) => {
                channel.senders_wait = false;
                Step::WaitLast
            }
        }
    }

    /// Only the last sender's leaving wakes a blocking receiver without filling its slot.
    fn notified(&mut self) -> Option<Self::Output> {
        self.0.map(|slot| slot.0.take().ok_or(RecvError))
    }
}
