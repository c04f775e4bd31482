//! A first-in, first-out list of waiters and a primitive's state, under one spin lock.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::ptr::{self, NonNull};
use std::task::Waker;

use roving_pthread::shim::atomic::AtomicBool;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use roving_pthread::shim::{Cell, Uninterrupted, UnsafeCell};
use roving_pthread::{Backoff, const_fn};

use super::waiter::{Link, Node};
use super::{BlockedWaiter, CallerKind, Waiter};

/// The waiters on one primitive, with its state `S`. It is valid when all zero, if `S` is, and needs no destructor.
#[derive(Default)]
pub struct WaitQueue<S = ()> {
    head: Cell<Link>,
    tail: Cell<Link>,
    locked: AtomicBool,
    /// Whether `head` was set when the lock was last released.
    occupied: AtomicBool,
    state: UnsafeCell<S>,
}

// SAFETY: the list and the state are reached only under the lock, and nodes hold only wakers, which are `Send`.
unsafe impl<S: Send> Send for WaitQueue<S> {}
// SAFETY: as above.
unsafe impl<S: Send> Sync for WaitQueue<S> {}
// No foreign code runs under the lock, so the program's panic cannot leave the state half changed.
impl<S> UnwindSafe for WaitQueue<S> {}
impl<S> RefUnwindSafe for WaitQueue<S> {}

impl<S> WaitQueue<S> {
    /// Where the state is, for a debugger.
    pub const STATE_OFFSET: usize = std::mem::offset_of!(Self, state);

    const_fn! {
        /// An empty queue.
        #[inline]
        pub fn new(state: S) -> Self {
            Self {
                head: Cell::new(None),
                tail: Cell::new(None),
                locked: AtomicBool::new(false),
                occupied: AtomicBool::new(false),
                state: UnsafeCell::new(state),
            }
        }
    }

    /// Takes the lock. Its holder must not suspend, block or run foreign code.
    #[inline]
    pub fn lock(&self) -> Locked<'_, S> {
        if !self.try_acquire() {
            self.lock_contended();
        }
        self.locked()
    }

    /// Takes the lock if it is free, as a signal handler must.
    #[inline]
    pub fn try_lock(&self) -> Option<Locked<'_, S>> {
        self.try_acquire().then(|| self.locked())
    }

    /// Queues a waiter whose owner is suspended already.
    ///
    /// # Safety
    ///
    /// The waiter must be unused, and stay where it is until `waker` has been woken.
    #[inline(always)]
    pub(crate) unsafe fn push_blocked(&self, waiter: *mut BlockedWaiter, waker: impl FnOnce() -> Waker) {
        let mut queue = self.lock();
        // SAFETY: the caller's promise.
        queue.link_node(unsafe { &mut *waiter }.fill(waker()), self.tail.get(), None);
    }

    /// The caller has just taken the lock.
    #[inline(always)]
    fn locked(&self) -> Locked<'_, S> {
        Locked { queue: self, _section: Uninterrupted::begin(), claimed: Claimed::default() }
    }

    #[inline]
    fn try_acquire(&self) -> bool {
        // Acquire: pairs with the release in `Locked::drop`.
        self.locked.compare_exchange(false, true, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn lock_contended(&self) {
        let mut backoff = Backoff::default();
        loop {
            backoff.snooze();
            if !self.locked.load(Relaxed) && self.try_acquire() {
                return;
            }
        }
    }

    /// Whether anybody may be queued, without the lock. It sees every waiter whose queueing happened before the call.
    ///
    /// A waiter that is still on its way out counts, so after `false` those waiters are done with the queue's memory.
    #[inline]
    pub fn may_have_waiters(&self) -> bool {
        // Acquire, both: pair with the releases in `Locked::drop`.
        self.occupied.load(Acquire) || self.locked.load(Acquire)
    }
}

/// A locked [`WaitQueue`]. Dropping it unlocks, and then wakes the waiters that were claimed through it.
pub struct Locked<'q, S = ()> {
    queue: &'q WaitQueue<S>,
    /// Ends before the waking, which may block.
    _section: Uninterrupted,
    claimed: Claimed,
}

impl<S> Locked<'_, S> {
    /// Whether nobody is queued.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.head.get().is_none()
    }

    /// The token of the first waiter.
    #[inline]
    pub fn first_token(&self) -> Option<usize> {
        // SAFETY: the node is queued, and so alive while we hold the lock.
        self.queue.head.get().map(|first| unsafe { first.as_ref() }.token)
    }

    /// Queues an [armed](Waiter::arm) waiter behind all others.
    #[inline]
    pub fn push_back(&mut self, waiter: Pin<&Waiter<'_, S>>) {
        self.link(waiter, self.queue.tail.get(), None);
    }

    /// Queues an [armed](Waiter::arm) waiter ahead of all others.
    #[inline]
    pub fn push_front(&mut self, waiter: Pin<&Waiter<'_, S>>) {
        self.link(waiter, None, self.queue.head.get());
    }

    #[inline]
    fn link(&mut self, waiter: Pin<&Waiter<'_, S>>, previous: Link, next: Link) {
        assert!(ptr::eq(waiter.queue, self.queue) && waiter.is_idle(), "only an idle waiter of this queue can join it");
        self.link_node(&waiter.node, previous, next);
    }

    #[inline(always)]
    fn link_node(&mut self, node: &Node, previous: Link, next: Link) {
        node.previous.set(previous);
        node.next.set(next);
        node.mark_queued();
        let node = Some(NonNull::from(node));
        self.set_neighbours(previous, node, next, node);
    }

    /// # Safety
    ///
    /// The node must be in this queue.
    #[inline]
    pub(super) unsafe fn unlink(&mut self, node: NonNull<Node>) {
        // SAFETY: a queued node is alive: it is pinned, and its destructor needs this lock.
        let node = unsafe { node.as_ref() };
        let (previous, next) = (node.previous.get(), node.next.get());
        self.set_neighbours(previous, next, next, previous);
    }

    /// Makes `after` follow `previous`, and `before` precede `next`. A missing neighbour stands for that end of the list.
    #[inline]
    fn set_neighbours(&mut self, previous: Link, after: Link, next: Link, before: Link) {
        // SAFETY: both neighbours are queued, and so alive while we hold the lock.
        unsafe {
            previous.map_or(&self.queue.head, |node| &node.as_ref().next).set(after);
            next.map_or(&self.queue.tail, |node| &node.as_ref().previous).set(before);
        }
    }

    /// Claims the first waiter, if there is one. Returns whether that waiter is a blocking one.
    #[inline]
    pub fn claim_first(&mut self) -> Option<bool> {
        let first = self.queue.head.get()?;
        // SAFETY: the node is queued, and so alive while we hold the lock.
        let node = unsafe { first.as_ref() };
        // SAFETY: it is the head of this queue.
        unsafe { self.claim(None, first) };
        Some(node.kind.get() != CallerKind::Task)
    }

    /// Claims each waiter that stalls its worker and whose token `wanted` accepts, wherever it is in the queue.
    #[cold]
    pub fn claim_stalling(&mut self, mut wanted: impl FnMut(usize) -> bool) {
        let mut rest = self.queue.head.get();
        while let Some(next) = rest {
            // SAFETY: the node is queued, and so alive while we hold the lock.
            let node = unsafe { next.as_ref() };
            rest = node.next.get();
            if node.kind.get() == CallerKind::Stalling && wanted(node.token) {
                // SAFETY: it is in this queue.
                unsafe { self.claim(node.previous.get(), next) };
            }
        }
    }

    /// # Safety
    ///
    /// The node must be in this queue, behind `previous`.
    #[inline]
    unsafe fn claim(&mut self, previous: Link, node: NonNull<Node>) {
        // SAFETY: the node is in this queue, and stays alive while it is claimed.
        unsafe {
            let next = node.as_ref().next.replace(None);
            self.set_neighbours(previous, next, next, previous);
            node.as_ref().mark_claimed();
        }
        self.claimed.append(Claimed(Some((node, node))));
    }

    /// Claims the first waiter, and returns whether there was one.
    #[inline]
    pub fn claim_one(&mut self) -> bool {
        self.claim_first().is_some()
    }

    /// Claims waiters up to and including the first blocking one, and returns whether there was such a one.
    ///
    /// This is "wake one" for a resource: a task may ignore its wake-up, so waking one does not count.
    #[inline]
    pub fn claim_through_blocking(&mut self) -> bool {
        while let Some(blocking) = self.claim_first() {
            if blocking {
                return true;
            }
        }
        false
    }

    /// Claims every waiter, and returns how many there were.
    #[inline]
    pub fn claim_all(&mut self) -> usize {
        std::iter::from_fn(|| self.claim_first()).count()
    }

    /// Unlocks, and leaves the waking to the caller, who has a last store to make to the primitive.
    #[inline]
    pub fn unlock(mut self) -> Claimed {
        std::mem::take(&mut self.claimed)
    }
}

impl<S> Deref for Locked<'_, S> {
    type Target = S;

    #[inline]
    fn deref(&self) -> &S {
        // SAFETY: we hold the lock.
        self.queue.state.with(|state| unsafe { &*state })
    }
}

impl<S> DerefMut for Locked<'_, S> {
    #[inline]
    fn deref_mut(&mut self) -> &mut S {
        // SAFETY: we hold the lock, and the guard is borrowed exclusively.
        self.queue.state.with_mut(|state| unsafe { &mut *state })
    }
}

impl<S> Drop for Locked<'_, S> {
    #[inline]
    fn drop(&mut self) {
        // Release: pairs with the first acquire in `may_have_waiters`, whose second then sees that we took the lock.
        self.queue.occupied.store(!self.is_empty(), Release);
        // Release: pairs with the acquires in `try_acquire` and `may_have_waiters`.
        self.queue.locked.store(false, Release);
    }
}

/// Waiters taken out of a queue, as the first and last of a chain. Dropping it notifies and wakes them.
///
/// A claimed waiter that cancels spins until then, so the holder must not suspend, block or run foreign code.
#[derive(Default)]
pub struct Claimed(Option<(NonNull<Node>, NonNull<Node>)>);

impl Claimed {
    /// Adds `more` at the end.
    #[inline]
    pub fn append(&mut self, mut more: Claimed) {
        self.0 = match (self.0, more.0.take()) {
            (Some((first, last)), Some((more_first, more_last))) => {
                // SAFETY: a claimed node is alive, and ours.
                unsafe { last.as_ref() }.next.set(Some(more_first));
                Some((first, more_last))
            }
            (ours, theirs) => ours.or(theirs),
        };
    }

    /// Wakes the blocking waiters as it goes, which takes no memory. Tasks are woken once every node has been notified,
    /// because a task's waker may drop a future that holds a later node.
    #[inline(never)]
    fn wake_several(first: NonNull<Node>) {
        let (mut rest, mut first_task, mut later_tasks) = (Some(first), None, Vec::new());
        while let Some(node) = rest {
            // SAFETY: the chain holds nodes that we claimed, and each is visited once.
            let (kind, (waker, next)) = unsafe { (node.as_ref().kind.get(), Node::notify(node)) };
            rest = next;
            match waker {
                Some(waker) if kind != CallerKind::Task => waker.wake(),
                _ if first_task.is_none() => first_task = waker,
                _ => later_tasks.extend(waker),
            }
        }
        WakeRest(first_task.into_iter().chain(later_tasks)).0.by_ref().for_each(Waker::wake);
    }
}

/// Wakes what is left when dropped, so that a waker that panics strands nobody.
struct WakeRest<I: Iterator<Item = Waker>>(I);

impl<I: Iterator<Item = Waker>> Drop for WakeRest<I> {
    fn drop(&mut self) {
        self.0.by_ref().for_each(Waker::wake);
    }
}

impl Drop for Claimed {
    #[inline]
    fn drop(&mut self) {
        let Some((first, last)) = self.0 else { return };
        if first != last {
            return Self::wake_several(first);
        }
        // SAFETY: we claimed the node, and the chain ends here.
        if let (Some(waker), _) = unsafe { Node::notify(first) } {
            waker.wake();
        }
    }
}
