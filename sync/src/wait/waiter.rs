//! One place in a wait queue.
//!
//! | State | Who may touch the links and the waker | Left by |
//! |---|---|---|
//! | `IDLE` | The owner | The owner, queueing |
//! | `QUEUED` | Whoever holds the queue's lock | A notifier claiming it, or the owner cancelling |
//! | `LEAVING` | The same | The owner, once it has that lock, or a notifier that has it |
//! | `DETAINED` | That notifier | The owner, which stops trying for the lock and becomes `CLAIMED` |
//! | `CLAIMED` | The notifier that claimed it | That notifier, once it is done with the primitive |
//! | `NOTIFIED` | The owner | The owner, taking the notification |
//!
//! A waiter cannot leave while it is `CLAIMED`. So by the time its wait returns, the notifier has made its last access
//! to the primitive, and the primitive may be freed at once.
//!
//! The notifier may free it too, as C does after a broadcast, while a waiter that has timed out is trying for the lock.
//! So a timed waiter first says that it is `LEAVING`, and a notifier that finds it so waits for it to turn back. Other
//! waiters spare their notifier that exchange: they leave only by a panic or a drop, which a borrow makes safe.
#![allow(unsafe_code)]

use std::marker::PhantomPinned;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Poll, Waker};

use roving_pthread::Backoff;
use roving_pthread::shim::Cell;
use roving_pthread::shim::atomic::AtomicU8;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Caller, CallerKind, WaitQueue};

const IDLE: u8 = 0;
const QUEUED: u8 = 1;
const CLAIMED: u8 = 2;
const NOTIFIED: u8 = 3;
const LEAVING: u8 = 4;
const DETAINED: u8 = 5;

pub(super) type Link = Option<NonNull<Node>>;

/// The part of a waiter that the queue sees.
pub(super) struct Node {
    pub next: Cell<Link>,
    pub previous: Cell<Link>,
    pub kind: Cell<CallerKind>,
    pub token: usize,
    timed: Cell<bool>,
    waker: Cell<Option<Waker>>,
    state: AtomicU8,
    _pinned: PhantomPinned,
}

impl Node {
    #[inline(always)]
    fn new(kind: CallerKind, token: usize, waker: Option<Waker>) -> Self {
        Self {
            next: Cell::new(None),
            previous: Cell::new(None),
            kind: Cell::new(kind),
            token,
            timed: Cell::new(false),
            waker: Cell::new(waker),
            state: AtomicU8::new(IDLE),
            _pinned: PhantomPinned,
        }
    }

    #[inline]
    pub fn mark_queued(&self) {
        self.state.store(QUEUED, Relaxed);
    }

    #[inline]
    pub fn mark_claimed(&self) {
        if !self.timed.get() {
            self.state.store(CLAIMED, Relaxed);
        } else if self.state.compare_exchange(QUEUED, CLAIMED, Relaxed, Relaxed).is_err() {
            self.detain();
        }
    }

    #[cold]
    fn detain(&self) {
        self.state.store(DETAINED, Relaxed);
        let mut backoff = Backoff::default();
        // Acquire: pairs with the release in `Waiter::lock_to_leave`.
        while self.state.load(Acquire) == DETAINED {
            backoff.snooze();
        }
    }

    /// Hands a claimed node back to its owner, who may free it during this call. Returns its waker and its successor.
    ///
    /// # Safety
    ///
    /// The caller must have claimed the node, and must not use it again.
    #[inline]
    pub unsafe fn notify(node: NonNull<Node>) -> (Option<Waker>, Link) {
        let node = node.as_ptr();
        // SAFETY: a claimed node stays alive, and ours, up to the store.
        unsafe {
            let taken = ((*node).waker.take(), (*node).next.get());
            // Release: pairs with the acquire in `Waiter::state`.
            (*node).state.store(NOTIFIED, Release);
            taken
        }
    }
}

/// Room for a waiter that can neither cancel nor be woken by anything else, and so never looks at its node again.
pub struct BlockedWaiter(MaybeUninit<Node>);

impl Default for BlockedWaiter {
    #[inline(always)]
    fn default() -> Self {
        Self(MaybeUninit::uninit())
    }
}

impl BlockedWaiter {
    #[inline(always)]
    pub(super) fn fill(&mut self, waker: Waker) -> &Node {
        self.0.write(Node::new(CallerKind::Blocking, 0, Some(waker)))
    }
}

/// What a waiter had become when it was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancelled {
    /// It was not waiting.
    Idle,
    /// It was still queued.
    Queued,
    /// It had been notified. The notification must be used or passed on.
    Notified,
}

/// A pinned place in one [`WaitQueue`]. Dropping it takes it out of the queue.
pub struct Waiter<'q, S = ()> {
    pub(crate) queue: &'q WaitQueue<S>,
    pub(super) node: Node,
}

// SAFETY: other threads reach the node only as the table above allows, whichever thread its owner is on. It is not
// `Sync`, so it has one owner at a time.
unsafe impl<S: Send> Send for Waiter<'_, S> {}

impl<'q, S> Waiter<'q, S> {
    /// A waiter that is not yet queued.
    #[inline]
    pub fn new(queue: &'q WaitQueue<S>) -> Self {
        Self::with_token(queue, 0)
    }

    /// A waiter that shows notifiers `token`, such as how many permits it wants.
    #[inline]
    pub fn with_token(queue: &'q WaitQueue<S>, token: usize) -> Self {
        Self { queue, node: Node::new(CallerKind::Task, token, None) }
    }

    #[inline]
    fn state(&self) -> u8 {
        // Acquire: pairs with the release in `Node::notify`.
        self.node.state.load(Acquire)
    }

    /// Whether it is neither queued nor holding a notification.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.node.state.load(Relaxed) == IDLE
    }

    /// Readies an idle waiter for queueing. Cloning a waker runs foreign code, so do this before locking the queue.
    #[inline]
    pub fn arm(&self, caller: Caller<'_>) {
        assert!(self.is_idle(), "a waiter is armed only while idle");
        self.node.kind.set(caller.kind);
        self.node.timed.set(caller.timed);
        self.node.waker.set(Some(caller.waker.clone()));
    }

    /// Takes the notification of a waiter that was queued, which makes it idle again.
    #[inline]
    pub fn poll_notified(self: Pin<&Self>, caller: Caller<'_>) -> Poll<()> {
        if self.state() != NOTIFIED && (caller.is_blocking() || self.replace_waker(caller.waker)) {
            return Poll::Pending;
        }
        self.node.state.store(IDLE, Relaxed);
        Poll::Ready(())
    }

    /// Returns `false` if it is too late, and the waiter is now notified.
    #[inline(never)]
    fn replace_waker(&self, waker: &Waker) -> bool {
        let waker = waker.clone();
        let queue = self.queue.lock();
        if self.node.state.load(Relaxed) == QUEUED {
            let _stale = self.node.waker.replace(Some(waker));
            drop(queue);
            return true;
        }
        drop(queue);
        self.await_notifier();
        false
    }

    /// Stops waiting, which makes the waiter idle.
    #[inline]
    pub fn cancel(&self) -> Cancelled {
        if self.is_idle() { Cancelled::Idle } else { self.cancel_with(|_| ()) }
    }

    /// Like [`cancel`](Self::cancel), but if the waiter was still queued, `left` runs under the lock that removed it.
    #[inline(never)]
    pub fn cancel_with(&self, left: impl FnOnce(&mut super::Locked<'_, S>)) -> Cancelled {
        match self.state() {
            IDLE => return Cancelled::Idle,
            QUEUED => {
                if let Some(mut queue) = self.lock_to_leave() {
                    // SAFETY: a waiter is only ever queued in its own queue, whose lock we hold.
                    unsafe { queue.unlink(NonNull::from(&self.node)) };
                    self.node.state.store(IDLE, Relaxed);
                    left(&mut queue);
                    return Cancelled::Queued;
                }
            }
            _ => {}
        }
        self.await_notifier();
        self.node.state.store(IDLE, Relaxed);
        Cancelled::Notified
    }

    /// Locks the queue with this waiter still in it, unless a notifier comes first.
    fn lock_to_leave(&self) -> Option<super::Locked<'q, S>> {
        let state = &self.node.state;
        if !self.node.timed.get() {
            return Some(self.queue.lock()).filter(|_| state.load(Relaxed) == QUEUED);
        }
        state.compare_exchange(QUEUED, LEAVING, Relaxed, Relaxed).ok()?;
        let mut backoff = Backoff::default();
        while state.load(Relaxed) == LEAVING {
            if let Some(queue) = self.queue.try_lock() {
                return Some(queue);
            }
            backoff.snooze();
        }
        // Release: pairs with the acquire in `Node::detain`, so that our tries for the lock precede any free.
        state.store(CLAIMED, Release);
        None
    }

    /// A notifier neither suspends nor runs foreign code between claiming and notifying, so this is brief.
    fn await_notifier(&self) {
        let mut backoff = Backoff::default();
        while self.state() == CLAIMED {
            backoff.snooze();
        }
    }
}

impl<S> Drop for Waiter<'_, S> {
    #[inline]
    fn drop(&mut self) {
        self.cancel();
        // A write, by which loom catches a notifier that is still reading the node.
        #[cfg(roving_loom)]
        self.node.next.set(None);
    }
}
