//! The seam through which a scheduler makes the waits on its OS thread suspend a ULT.
//!
//! A thread with no host, such as a service thread or a foreign one, sleeps when it waits.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::task::{RawWakerVTable, Waker};
use std::time::Instant;

use roving_pthread::{Watched, likely};

use super::Reason;
use crate::{Condvar, RawMutex};

roving_pthread::thread_pointer!(installed);

/// What a scheduler does for the waits on its threads. Each function acts on the current ULT.
#[derive(Debug)]
pub struct HostOps {
    /// With [`Host::current`] as its data, a waker for that ULT.
    pub waker: &'static RawWakerVTable,
    /// Suspends until the waker is woken or the deadline passes. It may return early.
    pub park: unsafe fn(&Host, &Reason, Option<&Instant>),
    /// Unlocks the mutex and waits on the condvar, with no deadline. Returns `false` if it leaves that to `park`.
    pub park_and_unlock: unsafe fn(&Host, &Condvar, &RawMutex) -> bool,
    /// Lets other ULTs run, while the caller still counts as waiting. Returns whether there were any.
    pub yield_waiting: unsafe fn(&Host, &Reason) -> bool,
    /// Records the start of a [`Span`]. Returns `false`, having done nothing, inside another wait.
    pub begin_span: unsafe fn(&Host, &Reason) -> bool,
    /// Records its end, and whether it has only met its deadline.
    pub end_span: unsafe fn(&Host, bool),
}

/// A scheduler's presence on one OS thread.
#[derive(Debug)]
pub struct Host {
    pub(super) ops: &'static HostOps,
    /// The part of an [`Identity`] that names this host.
    tag: usize,
    /// The running ULT.
    pub current: Watched<*const ()>,
    /// While this is above zero the running ULT must keep its thread, so a wait blocks the whole worker.
    pub suspension_bans: Cell<u32>,
    /// Whether something else has tied the running ULT to its thread, in a program where that can happen. A wait that
    /// lasts asks again every second.
    pub is_tied: Option<fn() -> bool>,
    /// How many calls of `block_on` the first ULT is inside.
    first_ult_waits: Cell<u32>,
    /// The ULT on the thread's own stack, which alone can remove the host.
    first_ult: *const (),
}

impl Host {
    /// A host that `number` tells apart from the others, and which is running `current`.
    pub fn new(ops: &'static HostOps, number: usize, current: *const ()) -> Self {
        let tag = (number % 0xffff + 1) << Identity::ADDRESS_BITS;
        let (suspension_bans, is_tied, first_ult_waits) = Default::default();
        Self { ops, tag, current: Watched::new(current), suspension_bans, is_tied, first_ult_waits, first_ult: current }
    }

    /// Makes `host` this thread's host, or with null removes it.
    ///
    /// # Safety
    ///
    /// The host must stay valid until it is removed, and whenever code outside the scheduler runs on this thread,
    /// `current` must suit the functions in `ops`. It must not be removed while [`Self::is_first_ult_waiting`].
    pub unsafe fn install(host: *const Host) {
        installed::set(host.cast());
    }

    /// This thread's host, or null. A ULT may resume on another thread, so it must ask again after each suspension.
    #[inline(always)]
    pub fn installed() -> *const Host {
        installed::get().cast()
    }

    /// Runs `f` on this thread's host. `f` must not use the reference after a suspension.
    #[inline(always)]
    pub(super) fn with<R>(f: impl FnOnce(Option<&Host>) -> R) -> R {
        // SAFETY: `install` demands that the host be valid while it is installed.
        f(unsafe { Self::installed().as_ref() })
    }

    /// Whether the running ULT may give up its thread.
    #[inline(always)]
    pub fn may_suspend(&self) -> bool {
        self.suspension_bans.get() == 0 && !self.is_ult_tied()
    }

    #[inline(always)]
    pub(super) fn is_ult_tied(&self) -> bool {
        !likely(self.is_tied.is_none()) && self.is_tied.is_some_and(|is_tied| is_tied())
    }

    /// Whether the ULT that was running when the host was made is inside `block_on`, and so perhaps in a callback.
    pub fn is_first_ult_waiting(&self) -> bool {
        self.first_ult_waits.get() > 0
    }

    /// Keeps the running ULT in being until the result is dropped. Only the first can cease to be one in mid-call.
    #[inline(always)]
    pub(super) fn keep_ult(&self) -> Option<FirstUltWait> {
        if self.current.get() != self.first_ult {
            return None;
        }
        self.first_ult_waits.set(self.first_ult_waits.get() + 1);
        Some(FirstUltWait(NonNull::from(&self.first_ult_waits)))
    }
}

pub(super) struct FirstUltWait(NonNull<Cell<u32>>);

impl Drop for FirstUltWait {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the first ULT never leaves its thread, and this count has kept the host there.
        unsafe { self.0.as_ref() }.update(|waits| waits - 1);
    }
}

/// Whether the caller is a ULT that would yield if it waited.
#[inline]
pub fn can_suspend() -> bool {
    Host::with(|host| host.is_some_and(Host::may_suspend))
}

/// One pause in a polling wait: lets the worker's other ULTs run, and returns whether there were any.
///
/// On an OS thread it does nothing. A poller that is told `false` has the thread to itself, and should back off.
#[inline]
pub fn yield_waiting(reason: &Reason) -> bool {
    // SAFETY: the host is this thread's, and its ULT may suspend.
    Host::with(|host| host.is_some_and(|host| host.may_suspend() && unsafe { (host.ops.yield_waiting)(host, reason) }))
}

/// See [`HostOps::park_and_unlock`]. On an OS thread it returns `false`.
///
/// # Safety
///
/// The caller must hold the mutex.
#[inline(always)]
pub(crate) unsafe fn park_and_unlock(condvar: &Condvar, mutex: &RawMutex) -> bool {
    // SAFETY: the host is this thread's, its ULT may suspend, and the rest is the caller's promise.
    let park_and_unlock =
        |host: &Host| host.may_suspend() && unsafe { (host.ops.park_and_unlock)(host, condvar, mutex) };
    Host::with(|host| host.is_some_and(park_and_unlock))
}

/// Makes all that the calling ULT does until the drop count as one wait, in dumps and for the watchdog.
#[derive(Debug)]
#[must_use = "the wait ends when this is dropped"]
pub struct Span {
    is_outermost: bool,
    /// Whether the wait has ended at its deadline, which the watchdog does not take for progress.
    pub has_timed_out: bool,
}

impl Span {
    /// Begins the wait. On an OS thread, and inside another span, it does nothing.
    #[inline]
    pub fn begin(reason: &Reason) -> Self {
        // SAFETY: the host is this thread's.
        let begin = |host: &Host| unsafe { (host.ops.begin_span)(host, reason) };
        Self { is_outermost: Host::with(|host| host.is_some_and(begin)), has_timed_out: false }
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if self.is_outermost {
            // SAFETY: the host is this thread's.
            Host::with(|host| host.map(|host| unsafe { (host.ops.end_span)(host, self.has_timed_out) }));
        }
    }
}

/// The bits of a lock's holder that are its [`caller_id`].
pub const IDENTITY_MASK: usize = (1 << Identity::ADDRESS_BITS) - 1;

/// The [`caller_id`] in a copy of the word in which a lock records its holder.
pub fn ult_of_identity(word: usize) -> Option<usize> {
    Identity(word).ult()
}

/// The number of this thread's host, which tells one worker from another.
#[inline]
pub fn worker_number() -> Option<usize> {
    Host::with(|host| host.map(|host| (host.tag >> Identity::ADDRESS_BITS) - 1))
}

/// A number for the calling ULT, or else OS thread. It is never zero, stays the same when a ULT migrates, and may be
/// reused once its owner has ended.
#[inline]
pub fn caller_id() -> usize {
    Identity::of_caller().ult().unwrap_or_else(thread_id)
}

/// Keeps the calling ULT's [`caller_id`] from being reused for as long as the result lives. A thread needs nothing.
#[inline]
pub(crate) fn reserve_caller_id() -> Option<Waker> {
    Host::with(|host| {
        let host = host?;
        // SAFETY: `install` demands that `current` suit the vtable. This waker is only cloned, and never dropped.
        Some(Waker::clone(&ManuallyDrop::new(unsafe { Waker::new(host.current.get(), host.ops.waker) })))
    })
}

#[inline(never)]
fn thread_id() -> usize {
    // Odd, so that none is a ULT's address.
    static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
    roving_pthread::shim::thread_local!(static ID: usize = NEXT.fetch_add(2, std::sync::atomic::Ordering::Relaxed));
    ID.with(|id| *id)
}

/// A ULT and its worker in one word, or zero for a thread that has no host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity(pub usize);

impl Identity {
    const ADDRESS_BITS: u32 = 48;

    #[inline(always)]
    pub fn of_caller() -> Self {
        Self(Host::with(|host| host.map_or(0, |host| host.tag | host.current.get().addr())))
    }

    #[inline]
    pub fn ult(self) -> Option<usize> {
        (self.0 != 0).then_some(self.0 & IDENTITY_MASK)
    }

    #[inline]
    pub fn shares_worker_with(self, other: Self) -> bool {
        self.0 != 0 && (self.0 ^ other.0) >> Self::ADDRESS_BITS == 0
    }
}
