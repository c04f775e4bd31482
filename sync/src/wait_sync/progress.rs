//! A progress domain, and the duty to poll it.
//!
//! A ULT can poll only when its worker lets it, and that worker may be stuck on something that a waiter elsewhere has
//! to do first. So each worker has a seat of its own, and all other threads share one. The waiter in a seat polls, and
//! the others stand by in its queue.
//!
//! While a seat is free and its queue is not empty, some waiter is sure to come back to it: one that was woken from
//! the queue, or one that left the seat for a nap. Every waiter keeps this true as it leaves, for whatever reason.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{Poll, ready};

use roving_pthread::OnDrop;
use roving_pthread::shim::atomic::AtomicBool;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use roving_pthread::shim::{self, UnsafeCell};

use crate::wait::{Caller, CallerKind, Cancelled, WaitQueue, Waiter, WorkerLocal, own_slot};

/// Something that must be polled for completions to happen, such as a network.
///
/// Of the waiters that are [`polling`](super::Waiting::polling) it, one on each worker does so, and one among all
/// other threads, while the rest sleep. A poller yields after each round, backs off while there are no events, and
/// hands the duty on when it leaves.
///
/// ```
/// use roving_sync::{Progress, WaitSync};
///
/// static ARRIVED: WaitSync = WaitSync::new(2);
///
/// let network = Progress::new(|| ARRIVED.completers().take(1).map(|message| message.complete(0)).count());
/// assert_eq!(ARRIVED.all().polling(&network).wait(), Ok(()));
/// ```
pub struct Progress {
    poll: UnsafeCell<Box<dyn FnMut() -> usize + Send>>,
    /// Whether somebody is inside `poll`.
    busy: AtomicBool,
    seats: WorkerLocal<WaitQueue<Seat>>,
}

struct Seat {
    taken: bool,
}

// SAFETY: `busy` lets one thread at a time reach the function, which is `Send`.
unsafe impl Sync for Progress {}
impl UnwindSafe for Progress {}
impl RefUnwindSafe for Progress {}

impl Progress {
    /// A domain that `poll` drives. It returns how many events it saw, and is never run twice at once, so it must not
    /// itself wait on this domain.
    pub fn new(poll: impl FnMut() -> usize + Send + 'static) -> Self {
        let progress =
            Self { poll: UnsafeCell::new(Box::new(poll)), busy: AtomicBool::new(false), seats: WorkerLocal::new() };
        // loom cannot see the order that a `OnceLock` gives, and a model may have several workers numbered 0.
        if shim::MODEL {
            progress.seat(0);
            progress.seat(1);
        }
        progress
    }

    #[inline]
    fn seat(&self, slot: usize) -> &WaitQueue<Seat> {
        self.seats.get_or_init(slot, || WaitQueue::new(Seat { taken: false }))
    }

    /// Polls once, unless somebody is doing so already. Returns the number of events.
    #[inline]
    pub fn poll(&self) -> usize {
        // Acquire: pairs with the release below.
        if self.busy.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            return 0;
        }
        // Release: pairs with the acquire above.
        let _busy = OnDrop(|| self.busy.store(false, Release));
        // SAFETY: we set `busy`.
        self.poll.with_mut(|poll| unsafe { (*poll)() })
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Progress").finish_non_exhaustive()
    }
}

/// One blocking waiter's share in the duty to poll. Dropping it passes the duty on.
pub(super) struct Duty<'p> {
    /// Its queue is the seat.
    standby: Waiter<'p, Seat>,
    seated: Cell<bool>,
}

impl<'p> Duty<'p> {
    #[inline]
    pub fn new(progress: &'p Progress) -> Self {
        Self { standby: Waiter::new(progress.seat(own_slot())), seated: Cell::new(false) }
    }

    /// Ready when the caller is to poll.
    #[inline]
    pub fn poll_turn(self: Pin<&Self>, caller: Caller<'_>) -> Poll<()> {
        // The ULT in the seat could not run while this caller waited for it.
        if caller.kind == CallerKind::Stalling {
            return Poll::Ready(());
        }
        // SAFETY: the field is pinned with its struct, which never moves it.
        let standby = unsafe { self.map_unchecked(|this| &this.standby) };
        if !standby.is_idle() {
            ready!(standby.poll_notified(caller));
        }
        standby.arm(caller);
        let mut seat = self.standby.queue.lock();
        if seat.taken {
            // The newest waiter is likely to finish last, so making it the successor saves hand-overs.
            seat.push_front(standby);
            return Poll::Pending;
        }
        seat.taken = true;
        self.seated.set(true);
        Poll::Ready(())
    }

    /// Frees the seat for a newcomer, and wakes nobody. The caller must come back, or drop this.
    pub fn rest(&self) {
        if self.seated.replace(false) {
            self.standby.queue.lock().taken = false;
        }
    }
}

impl Drop for Duty<'_> {
    #[inline]
    fn drop(&mut self) {
        // A waiter that was still queued owed the seat nothing.
        if self.standby.cancel() != Cancelled::Queued {
            let mut seat = self.standby.queue.lock();
            if self.seated.get() || !seat.taken {
                seat.taken = false;
                seat.claim_one();
            }
        }
    }
}
