//! Channels with many senders and many receivers, from any mix of ULTs, OS threads and async tasks.
//!
//! Each message goes to one receiver, in the order sent. When the last sender is dropped, receivers get what is left
//! and then an error. When the last receiver is dropped, what is left is dropped, and each send returns its message.
//!
//! ```
//! let (sender, receiver) = roving_sync::channel::bounded(2);
//! std::thread::spawn(move || (1..=10).try_for_each(|number| sender.send(number)));
//! assert_eq!(receiver.iter().sum::<u32>(), 55);
//! ```

mod protocol;
mod receiver;
mod sender;

use std::sync::Arc;

use crate::wait::WaitQueue;
use protocol::Channel;

pub use receiver::{IntoIter, Iter, Receiver};
pub use sender::{SendTimeoutError, Sender};
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};

/// A channel that holds at most `capacity` messages. With a capacity of 0, each send waits for a receiver.
///
/// ```
/// use roving_sync::channel::{TrySendError, bounded};
///
/// let (sender, _receiver) = bounded(1);
/// assert_eq!(sender.try_send('a'), Ok(()));
/// assert_eq!(sender.try_send('b'), Err(TrySendError::Full('b')));
/// ```
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    with_capacity(Some(capacity))
}

/// A channel that grows as needed, so that a send never waits.
///
/// ```
/// let (sender, receiver) = roving_sync::channel::unbounded();
/// sender.send("hello")?;
/// assert_eq!(receiver.recv(), Ok("hello"));
/// # Ok::<(), roving_sync::channel::SendError<&str>>(())
/// ```
pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    with_capacity(None)
}

fn with_capacity<T>(capacity: Option<usize>) -> (Sender<T>, Receiver<T>) {
    let channel = Arc::new(WaitQueue::new(Channel::new(capacity)));
    (Sender(channel.clone()), Receiver(channel))
}

/// What both ends have in common. `$count` is the field that counts ends of this kind.
macro_rules! ends {
    ($($end:ident: $count:ident),*) => {$(
        impl<T> $end<T> {
            /// How many messages the channel holds at this instant.
            pub fn len(&self) -> usize {
                self.0.lock().buffer.len()
            }

            /// Whether the channel holds no message at this instant.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// How many messages the channel can hold, or `None` if it is unbounded.
            pub fn capacity(&self) -> Option<usize> {
                self.0.lock().capacity
            }
        }

        impl<T> Clone for $end<T> {
            fn clone(&self) -> Self {
                self.0.lock().$count += 1;
                Self(self.0.clone())
            }
        }

        impl<T> std::fmt::Debug for $end<T> {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.debug_struct(stringify!($end)).field("len", &self.len()).finish_non_exhaustive()
            }
        }
    )*};
}

ends!(Sender: senders, Receiver: receivers);
