//! The mutex protocol, with no data attached.
//!
//! | Bits of the state | Meaning |
//! |---|---|
//! | `LOCKED` | Somebody holds the mutex. |
//! | `QUEUED` | There may be waiters. Changed only under the queue's lock. |
//! | `RESERVED` | A blocking waiter is starving, so `lock` leaves a free mutex to waiters that were woken. |
//! | `GRACE` | How many more unlocks may wake nobody, because a woken blocking waiter is still on its way. |
//!
//! Newcomers barge, which keeps a contended mutex on one CPU. A reservation bounds what that costs a waiter. It is
//! weaker than handing the lock over, on purpose: `try_lock` and a caller that blocks its whole worker ignore it, so
//! they never wait for a ULT that cannot run until they are done. The grace is finite for a like reason: the woken ULT
//! may sit behind one that locks and unlocks without ever yielding.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::hint::spin_loop;
use std::pin::{Pin, pin};
use std::ptr;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use roving_pthread::shim::atomic::AtomicU32;
use roving_pthread::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use roving_pthread::{const_fn, shim};

use crate::wait::host::Identity;
use crate::wait::{Caller, CallerKind, Cancelled, Claimed, WaitClass, WaitKind, WaitQueue, Waiter, block_on};

const LOCKED: u32 = 1;
const QUEUED: u32 = 2;
const RESERVED: u32 = 4;
const ONE_GRACE: u32 = 8;
const GRACE: u32 = if shim::MODEL { 3 } else { 63 } * ONE_GRACE;

/// How long a woken waiter goes on losing to newcomers before it reserves the mutex.
const PATIENCE: Duration = Duration::from_micros(200);
/// The pauses between looks at a mutex that another OS thread holds. They are long, so that the holder keeps the line.
const SPINS: &[u32] = if shim::MODEL { &[] } else { &[4, 16, 64] };

static LOCKING: WaitKind = WaitKind::on_object("mutex", WaitClass::Mutex);

/// A mutex that guards no data and has no owner. It is valid when all zero, and needs no destructor.
#[derive(Default)]
pub struct RawMutex {
    state: AtomicU32,
    /// The [`Identity`] that locked last. It is only a hint, so loom need not explore it.
    holder: std::sync::atomic::AtomicUsize,
    queue: WaitQueue,
}

impl RawMutex {
    const_fn! {
        /// An unlocked mutex.
        pub fn new() -> Self {
            Self { state: AtomicU32::new(0), holder: std::sync::atomic::AtomicUsize::new(0), queue: WaitQueue::new(()) }
        }
    }

    /// Locks, waiting for as long as it takes.
    #[inline]
    pub fn lock(&self) {
        if !self.lock_uncontended() {
            self.lock_slow(None);
        }
    }

    /// The fast path of every lock: takes a mutex that nobody holds or waits for. Returns whether it did.
    #[inline]
    pub fn lock_uncontended(&self) -> bool {
        self.try_acquire(0, LOCKED)
    }

    /// Locks, unless the deadline comes first. Returns whether it did.
    #[inline]
    pub fn lock_until(&self, deadline: Option<Instant>) -> bool {
        self.lock_uncontended() || self.lock_slow(deadline.as_ref())
    }

    /// Locks from an async task. Dropping the future gives up the wait.
    pub async fn lock_async(&self) {
        if !self.lock_uncontended() {
            let mut locking = pin!(Locking::new(self));
            std::future::poll_fn(move |context| locking.as_mut().into_ref().poll(Caller::task(context))).await;
        }
    }

    /// Locks if nobody holds the mutex. Returns whether it did.
    #[inline]
    pub fn try_lock(&self) -> bool {
        // Acquire: pairs with the releases in `unlock_uncontended` and `unlock_slow`.
        let locked = self.state.fetch_or(LOCKED, Acquire) & LOCKED == 0;
        if locked {
            self.holder.store(Identity::of_caller().0, Relaxed);
        }
        locked
    }

    /// Whether somebody holds the mutex at this instant.
    #[inline]
    pub fn is_locked(&self) -> bool {
        self.state.load(Relaxed) & LOCKED != 0
    }

    /// The same, for a copy of the word at the address in a waiter's reason.
    #[doc(hidden)]
    pub fn is_locked_state(word: usize) -> bool {
        word as u32 & LOCKED != 0
    }

    /// Unlocks. The store that frees the mutex is the last access to it, so the next holder may free its memory.
    ///
    /// # Safety
    ///
    /// The mutex must be locked, and the caller must be entitled to end that critical section.
    #[inline]
    pub unsafe fn unlock(&self) {
        // SAFETY: our caller's promise.
        unsafe { self.unlock_if_locked() };
    }

    /// Like [`unlock`](Self::unlock), but on a mutex that nobody holds it does nothing and returns `false`.
    ///
    /// # Safety
    ///
    /// If the mutex is locked, the caller must be entitled to end that critical section.
    #[inline]
    pub unsafe fn unlock_if_locked(&self) -> bool {
        // SAFETY: our caller's promise.
        unsafe { self.unlock_uncontended() || self.unlock_slow() }
    }

    /// The fast path of every unlock: frees a locked mutex that nobody waits for. Returns whether it did.
    ///
    /// # Safety
    ///
    /// As for [`unlock_if_locked`](Self::unlock_if_locked).
    #[inline]
    pub unsafe fn unlock_uncontended(&self) -> bool {
        // Release: pairs with the acquires in `try_acquire` and `try_lock`.
        self.state.compare_exchange(LOCKED, 0, Release, Relaxed).is_ok()
    }

    #[inline]
    fn try_acquire(&self, from: u32, to: u32) -> bool {
        // Acquire: pairs with the releases in `unlock_uncontended` and `unlock_slow`.
        let locked = self.state.compare_exchange(from, to, Acquire, Relaxed).is_ok();
        if locked {
            self.holder.store(Identity::of_caller().0, Relaxed);
        }
        locked
    }

    #[inline(never)]
    fn lock_slow(&self, deadline: Option<&Instant>) -> bool {
        let state = self.state.load(Relaxed);
        if state & (LOCKED | RESERVED) == 0 && self.try_acquire(state, state | LOCKED) {
            return true;
        }
        let locking = pin!(Locking::new(self));
        let details = [ptr::from_ref(self).addr(), self.holder.as_ptr().addr(), ptr::from_ref(&self.state).addr()];
        block_on(&LOCKING.with(details), deadline.copied(), |caller| locking.as_ref().poll(caller)).is_some()
    }

    #[inline(never)]
    fn unlock_slow(&self) -> bool {
        let mut state = self.state.load(Relaxed);
        if state & LOCKED == 0 {
            return false;
        }
        let mut claimed = Claimed::default();
        loop {
            if state & (QUEUED | GRACE) == QUEUED {
                let mut queue = self.queue.lock();
                let (set, mut clear) = if queue.claim_through_blocking() { (GRACE, 0) } else { (0, RESERVED) };
                if queue.is_empty() {
                    clear |= QUEUED;
                }
                state = self.update(set, clear);
                claimed.append(queue.unlock());
            }
            // A grace is spent only on waiters passed over. With none queued it lapses, which restores the fast path.
            let grace = if state & QUEUED == 0 { 0 } else { (state & GRACE).saturating_sub(ONE_GRACE) };
            // Release: as in `unlock_uncontended`.
            match self.state.compare_exchange(state, state & !(LOCKED | GRACE) | grace, Release, Relaxed) {
                Ok(_) => return true,
                Err(changed) => state = changed,
            }
        }
    }

    /// Sets and clears bits, and returns the new state.
    fn update(&self, set: u32, clear: u32) -> u32 {
        let change = |state| state & !clear | set;
        let (Ok(old) | Err(old)) = self.state.fetch_update(Relaxed, Relaxed, |state| Some(change(state)));
        change(old)
    }
}

/// One wait for the mutex.
struct Locking<'m> {
    mutex: &'m RawMutex,
    waiter: Waiter<'m>,
    /// How often this waiter was woken in vain, and when that first happened.
    losses: Cell<u32>,
    first_loss: Cell<Option<Instant>>,
}

impl<'m> Locking<'m> {
    #[inline]
    fn new(mutex: &'m RawMutex) -> Self {
        Self { mutex, waiter: Waiter::new(&mutex.queue), losses: Cell::new(0), first_loss: Cell::new(None) }
    }

    #[inline]
    fn poll(self: Pin<&Self>, caller: Caller<'_>) -> Poll<()> {
        // SAFETY: the field is pinned with its struct, which never moves it.
        let waiter = unsafe { self.map_unchecked(|this| &this.waiter) };
        let woken = !waiter.is_idle();
        if woken {
            ready!(waiter.poll_notified(caller));
        }
        let first_in_line = woken || caller.kind == CallerKind::Stalling;
        let obstacles = if first_in_line { LOCKED } else { LOCKED | RESERVED };
        // Whoever goes to the front ends the grace, so that the next unlock wakes it.
        let ends = if first_in_line { GRACE } else { 0 };
        let mutex = self.mutex;
        let mut spins = SPINS.iter();
        loop {
            let state = mutex.state.load(Relaxed);
            if state & obstacles == 0 {
                let served = if woken && caller.is_blocking() { GRACE | RESERVED } else { 0 };
                if mutex.try_acquire(state, state & !served | LOCKED) {
                    return Poll::Ready(());
                }
            } else if let Some(&pauses) = spins.next().filter(|_| self.spinning_may_help(state, woken, caller)) {
                (0..pauses).for_each(|_| spin_loop());
            } else {
                let starving = woken && caller.is_blocking() && self.count_loss();
                let marks = if starving { QUEUED | RESERVED } else { QUEUED };
                waiter.arm(caller);
                let mut queue = mutex.queue.lock();
                let mark = |state| (state & obstacles != 0).then_some(state & !ends | marks);
                if mutex.state.fetch_update(Relaxed, Relaxed, mark).is_ok() {
                    if first_in_line {
                        queue.push_front(waiter)
                    } else {
                        queue.push_back(waiter)
                    }
                    return Poll::Pending;
                }
            }
        }
    }

    /// A holder on our own worker cannot run while we spin, and a queue means that spinning has already failed.
    #[inline]
    fn spinning_may_help(&self, state: u32, woken: bool, caller: Caller<'_>) -> bool {
        caller.is_blocking()
            && (woken || state & (QUEUED | RESERVED) == 0)
            && !Identity(self.mutex.holder.load(Relaxed)).shares_worker_with(Identity::of_caller())
    }

    /// Returns whether the waiter is now starving. The clock is read ever more rarely, since it costs as much as a loss.
    fn count_loss(&self) -> bool {
        let losses = self.losses.get().wrapping_add(1);
        self.losses.set(losses);
        if shim::MODEL {
            return true;
        }
        if losses > 4 && !losses.is_multiple_of(16) {
            return false;
        }
        let now = Instant::now();
        let first = self.first_loss.get().unwrap_or(now);
        self.first_loss.set(Some(first));
        now - first >= PATIENCE
    }

    /// Withdraws whatever was being kept for this waiter, and passes on a wake-up that it may have had.
    #[cold]
    fn give_up(&self) {
        let state = self.mutex.update(0, GRACE | RESERVED);
        if state & (LOCKED | QUEUED) == QUEUED && self.mutex.try_lock() {
            // SAFETY: we have just locked it.
            unsafe { self.mutex.unlock() };
        }
    }
}

impl Drop for Locking<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.waiter.cancel() != Cancelled::Idle {
            self.give_up();
        }
    }
}
