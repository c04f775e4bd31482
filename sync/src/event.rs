//! A one-shot event.

use std::fmt;
use std::time::{Duration, Instant};

use roving_pthread::shim::atomic::AtomicU8;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use roving_pthread::shim::deadline_after;
use roving_pthread::{Backoff, const_fn};

use crate::operation::{Operation, Step, Wait};
use crate::wait::{CallerKind, Locked, WaitClass, WaitKind, WaitQueue};

/// Left only under the queue's lock, so a waiter that sees it there will be found.
const UNSET: u8 = 0;
/// The setter has yet to unlock the queue. No wait may return, since its caller could free the event.
const SETTING: u8 = 1;
const SET: u8 = 2;

static WAITING: WaitKind = WaitKind::on_object("event", WaitClass::Other);

/// Something that happens once, and that any number of ULTs, OS threads and async tasks can wait for.
///
/// What the setter wrote before [`set`](Self::set) is visible to whoever finds the event set.
///
/// ```
/// static READY: roving_sync::Event = roving_sync::Event::new();
///
/// std::thread::spawn(|| READY.set());
/// READY.wait();
/// assert!(READY.is_set());
/// ```
#[doc(alias = "latch", alias = "oneshot")]
#[derive(Default)]
pub struct Event {
    state: AtomicU8,
    queue: WaitQueue,
}

impl Event {
    const_fn! {
        /// An event that has not happened.
        pub fn new() -> Self {
            Self { state: AtomicU8::new(UNSET), queue: WaitQueue::new(()) }
        }
    }

    /// Releases every waiter, now and later. Returns `false` if the event was set already.
    pub fn set(&self) -> bool {
        self.set_after(|| ())
    }

    /// Like [`set`](Self::set), but the setter that wins first runs `publish`, under the queue's lock.
    #[doc(hidden)]
    pub fn set_after(&self, publish: impl FnOnce()) -> bool {
        let mut queue = self.queue.lock();
        if self.state.load(Relaxed) != UNSET {
            drop(queue);
            self.settle();
            return false;
        }
        publish();
        self.state.store(SETTING, Relaxed);
        queue.claim_all();
        let _claimed = queue.unlock();
        // Release: pairs with the acquire in `settle`.
        self.state.store(SET, Release);
        true
    }

    /// Whether the event has happened.
    #[inline]
    pub fn is_set(&self) -> bool {
        self.settle() == SET
    }

    /// Waits until the event is set.
    #[inline]
    pub fn wait(&self) {
        self.wait_with(None);
    }

    /// Waits at most `timeout`. Returns whether the event was set.
    #[must_use]
    pub fn wait_for(&self, timeout: Duration) -> bool {
        self.wait_with(deadline_after(timeout))
    }

    /// Waits no later than `deadline`. Returns whether the event was set.
    #[must_use]
    pub fn wait_until(&self, deadline: Instant) -> bool {
        self.wait_with(Some(deadline))
    }

    /// Waits from an async task.
    pub async fn wait_async(&self) {
        if !self.is_set() && Wait::new(&self.queue, Await(self)).await == Found::Setter {
            self.settle();
        }
    }

    /// Makes a set event unset again. Waits that it has released still return.
    #[doc(hidden)]
    pub fn reset(&self) {
        let _ = self.state.compare_exchange(SET, UNSET, Relaxed, Relaxed);
    }

    #[inline]
    fn wait_with(&self, deadline: Option<Instant>) -> bool {
        if self.is_set() {
            return true;
        }
        let found = Await(self).block(&self.queue, WAITING.on(self), deadline);
        if found == Some(Found::Setter) {
            self.settle();
        }
        found.is_some()
    }

    /// The state, once no setter is part-way through.
    #[inline]
    fn settle(&self) -> u8 {
        let mut backoff = Backoff::default();
        loop {
            // Acquire: pairs with the release in `set`.
            match self.state.load(Acquire) {
                SETTING => backoff.snooze(),
                settled => return settled,
            }
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Event").field("is_set", &self.is_set()).finish()
    }
}

/// How a wait learnt that the event is set.
#[derive(PartialEq)]
enum Found {
    /// It came too late to queue, perhaps while the setter was still inside.
    Setter,
    Notification,
}

struct Await<'e>(&'e Event);

impl Operation<()> for Await<'_> {
    type Output = Found;

    fn attempt(&mut self, _: &mut Locked<'_>, _: CallerKind) -> Step<Found> {
        if self.0.state.load(Relaxed) == UNSET { Step::WaitLast } else { Step::Done(Found::Setter) }
    }

    fn notified(&mut self) -> Option<Found> {
        Some(Found::Notification)
    }
}
