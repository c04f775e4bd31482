//! A queue of runnable ULTs that any thread may use, with the schedulers that sleep until it has one.
//!
//! A scheduler that finds its queues empty *listens* to each, looks again, and only then sleeps. A push takes one
//! listener off the list and wakes it. That one may go on to run a ULT from another queue, so if it finds that it was
//! taken off a queue that still holds a ULT, it wakes the next listener.

use std::ptr::{self, NonNull};
use std::task::{Poll, Waker};
use std::time::Instant;

use roving_pthread::shim::atomic::AtomicUsize;
use roving_pthread::shim::atomic::Ordering::Relaxed;
use roving_pthread::{likely, likely_some};
use roving_sync::wait::host::Host;
use roving_sync::wait::{Caller, Reason, block_on};
use roving_ult::ext::{self, Runnable, Ult, UltRef, Worker};

use super::biased::{BiasedLock, Held};
use super::marks::{Link, Marks};

/// One end of a [`Queue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Where its owner takes from.
    Front,
    /// Where the ULT that has to wait longest stands.
    Back,
}

/// A double-ended queue. It needs no atomic read-modify-write while one worker has it to itself.
///
/// Releasing its lock is the last access of each operation, so it may be freed as soon as a pushed ULT has run.
#[repr(align(128))]
pub struct Queue {
    /// Written under the lock.
    len: AtomicUsize,
    list: BiasedLock<List>,
}

#[derive(Default)]
struct List {
    front: Link,
    back: Link,
    /// How many ULTs are waiting for something, and will come back here.
    blocked: usize,
    /// The latest last. Its CPU is the likeliest to be still awake.
    listeners: Vec<Waker>,
    /// Whether some listener also wants to hear when no ULT is blocked any more.
    awaits_drain: bool,
}

// SAFETY: the list owns the `Runnable` of each ULT in it.
unsafe impl Send for List {}

impl Default for Queue {
    fn default() -> Self {
        Self { len: AtomicUsize::new(0), list: BiasedLock::new(List::default()) }
    }
}

impl Queue {
    #[inline(always)]
    fn locked<R>(&self, as_owner: bool, f: impl FnOnce(&mut List) -> R) -> R {
        let worker = Host::installed().addr();
        // SAFETY: a worker's address is its alone until it has ended, and no closure here suspends or locks again.
        unsafe { self.list.with(worker, as_owner && worker != 0, f) }
    }

    /// How many ULTs it holds. It sees every push that happened before the call.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// Whether [`len`](Self::len) is zero.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds a ULT, and wakes a listener. With `was_blocked` it also undoes one [`block`](Self::block).
    #[inline(always)]
    pub fn push(&self, ult: Runnable, end: End, was_blocked: bool) {
        self.change(
            true,
            was_blocked,
            #[inline(always)]
            |list| {
                Marks::of(&ult).holder.store(ptr::from_ref(self).cast_mut(), Relaxed);
                list.link(ult, end);
                self.len.store(self.len() + 1, Relaxed);
            },
        );
    }

    /// Changes the list, and wakes the listeners whom that concerns.
    #[inline(always)]
    fn change(&self, is_pushed: bool, was_blocked: bool, change: impl FnOnce(&mut List)) {
        // SAFETY: as in `locked`. The list is ours until the lock is released.
        unsafe {
            let (list, held) = self.list.enter(Host::installed().addr(), false, ptr::from_mut);
            (*list).blocked -= usize::from(was_blocked);
            change(&mut *list);
            if likely((*list).listeners.is_empty()) { held.release() } else { release_and_wake(list, held, is_pushed) }
        }
    }

    /// Takes a ULT. A scheduler passes `as_owner` for a queue that it means to keep taking from.
    #[inline(always)]
    pub fn pop(&self, end: End, as_owner: bool) -> Option<Runnable> {
        if self.is_empty() {
            return None;
        }
        self.locked(
            as_owner,
            #[inline(always)]
            |list| {
                // SAFETY: the ULT at either end is in the list, and nothing precedes the front.
                Some(unsafe {
                    match end {
                        End::Front => self.take_after(None, list.front?, list),
                        End::Back => self.take(list.back?, list),
                    }
                })
            },
        )
    }

    /// Takes the ULT at the front if it is `wanted`.
    #[inline(always)]
    pub(super) fn pop_front_if(&self, worker: &Worker, wanted: impl FnOnce(&Ult) -> bool) -> Option<Runnable> {
        if !likely(!self.is_empty()) {
            return None;
        }
        // SAFETY: as in `locked`. The ULT at the front is alive, and in the list.
        unsafe {
            self.list.with(
                ptr::from_ref(worker).addr(),
                true,
                #[inline(always)]
                |list| {
                    let front = likely_some(list.front)?;
                    if !likely(wanted(front.as_ref())) {
                        return None;
                    }
                    let taken = self.take_after(None, front, list);
                    list.look_ahead(worker);
                    Some(taken)
                },
            )
        }
    }

    /// If the ULT at the front is `wanted`, takes it, puts `running` at the back, and keeps the lock.
    ///
    /// # Safety
    ///
    /// `running` must be the caller, which must leave its stack and then have the lock released.
    #[inline(always)]
    pub(super) unsafe fn rotate(
        &self,
        worker: &Worker,
        running: &Ult,
        wanted: impl FnOnce(&Ult) -> bool,
    ) -> Option<(Runnable, Held)> {
        if !likely(!self.is_empty()) {
            return None;
        }
        // SAFETY: as in `locked`. The ULT at the front is alive, and in the list, which gives up its `Runnable`.
        unsafe {
            let (next, held) = self.list.enter(
                ptr::from_ref(worker).addr(),
                true,
                #[inline(always)]
                |list| {
                    let front =
                        Runnable::from_raw(likely_some(list.front).filter(|front| likely(wanted(front.as_ref())))?);
                    let (taken, own) = (Marks::of(&front), Marks::of(running));
                    // With a ULT at the front there is one at the back.
                    Marks::of(list.back.unwrap_unchecked().as_ref()).next.set(Some(running.into()));
                    own.previous.set(list.back.replace(running.into()));
                    own.next.set(None);
                    own.holder.store(ptr::from_ref(self).cast_mut(), Relaxed);
                    list.join(None, Some(taken.next.get().unwrap_unchecked()));
                    taken.holder.store(ptr::null_mut(), Relaxed);
                    list.look_ahead(worker);
                    Some(front)
                },
            );
            if next.is_none() {
                held.release();
            }
            Some((next?, held))
        }
    }

    /// Takes `ult` out, if it is here.
    pub fn remove(&self, ult: &Ult) -> Option<Runnable> {
        // SAFETY: the mark is set and cleared under our lock, exactly while the ULT is in the list.
        self.locked(false, |list| self.holds(ult).then(|| unsafe { self.take(ult.into(), list) }))
    }

    fn holds(&self, ult: &Ult) -> bool {
        ptr::eq(Marks::of(ult).holder.load(Relaxed), self)
    }

    /// # Safety
    ///
    /// `ult` must be in `list`, which must be ours.
    #[inline(always)]
    unsafe fn take(&self, ult: NonNull<Ult>, list: &mut List) -> Runnable {
        // SAFETY: the caller's promise.
        unsafe { self.take_after(Marks::of(ult.as_ref()).previous.get(), ult, list) }
    }

    /// # Safety
    ///
    /// As for `take`, and `previous` must be what precedes `ult`.
    #[inline(always)]
    unsafe fn take_after(&self, previous: Link, ult: NonNull<Ult>, list: &mut List) -> Runnable {
        self.len.store(self.len() - 1, Relaxed);
        // SAFETY: the list gives up its `Runnable`.
        let ult = unsafe { Runnable::from_raw(ult) };
        let marks = Marks::of(&ult);
        marks.holder.store(ptr::null_mut(), Relaxed);
        list.join(previous, marks.next.get());
        ult
    }

    /// The ULTs that it holds, from the front.
    pub fn contents(&self) -> Vec<UltRef> {
        // SAFETY: a ULT in the list is alive.
        let follow = |link: Link| link.map(|ult| unsafe { ult.as_ref() });
        self.locked(false, |list| {
            std::iter::successors(follow(list.front), |ult| follow(Marks::of(ult).next.get())).map(UltRef::to).collect()
        })
    }

    /// Counts a ULT that waits, and will come back here.
    #[inline(always)]
    pub fn block(&self) {
        self.locked(false, |list| list.blocked += 1);
    }

    /// How many ULTs are counted as waiting.
    pub fn blocked(&self) -> usize {
        self.locked(false, |list| list.blocked)
    }

    /// Does what a push does, apart from queueing: for a ULT that is kept elsewhere, or that is run at once.
    #[inline(always)]
    pub fn note(&self, is_pushed: bool, was_blocked: bool) {
        self.change(is_pushed, was_blocked, |_| ());
    }

    /// Lists `waker`, unless it is listed. With `until_drained` it is woken too when the last blocked ULT is back.
    fn listen(&self, waker: &Waker, until_drained: bool) {
        let waker = waker.clone();
        let _unused = self.locked(false, |list| {
            list.awaits_drain |= until_drained;
            if list.place_of(waker.data()).is_some() {
                return Some(waker);
            }
            list.listeners.push(waker);
            None
        });
    }

    /// Ends the listening of the waker with this [`data`](Waker::data). If a push has taken it off the list and
    /// `has_more`, the wake-up is passed on.
    fn stop_listening(&self, waker: *const (), has_more: impl FnOnce() -> bool) {
        let listed = self.locked(false, |list| list.place_of(waker).map(|place| list.listeners.remove(place)));
        if listed.is_none() && has_more() {
            self.note(true, false);
        }
    }

    /// Wakes every listener.
    pub fn wake_all(&self) {
        self.locked(false, List::take_all).into_iter().for_each(Waker::wake);
    }
}

/// # Safety
///
/// `held` must be the lock of `list`.
#[cold]
unsafe fn release_and_wake(list: *mut List, held: Held, is_pushed: bool) {
    // SAFETY: the caller's promise. The list is not touched after the release.
    let (all, one) = unsafe {
        let all = if (*list).awaits_drain && (*list).blocked == 0 { (*list).take_all() } else { Vec::new() };
        let one = (*list).listeners.pop_if(|_| is_pushed);
        held.release();
        (all, one)
    };
    all.into_iter().chain(one).for_each(Waker::wake);
}

impl List {
    #[inline(always)]
    fn look_ahead(&self, worker: &Worker) {
        #[cold]
        #[inline(never)]
        fn prefetch_front(list: &List) {
            if let Some(front) = list.front {
                // SAFETY: the list is locked, and owns the `Runnable` of each ULT in it.
                unsafe { front.as_ref().prefetch(Marks::of(front.as_ref()).next.get()) };
            }
        }
        if worker.is_crowded() {
            prefetch_front(self);
        }
    }

    #[inline(always)]
    fn link(&mut self, ult: Runnable, end: End) {
        let ult = Some(ult.into_raw());
        if end == End::Front {
            self.join(ult, self.front);
            self.join(None, ult);
        } else {
            self.join(self.back, ult);
            self.join(ult, None);
        }
    }

    /// Makes `second` follow `first`. A missing one stands for that end of the list.
    #[inline(always)]
    fn join(&mut self, first: Link, second: Link) {
        // SAFETY: both are in the list, or being put there, so their links are ours.
        unsafe {
            match first {
                Some(first) => Marks::of(first.as_ref()).next.set(second),
                None => self.front = second,
            }
            match second {
                Some(second) => Marks::of(second.as_ref()).previous.set(first),
                None => self.back = first,
            }
        }
    }

    fn place_of(&self, waker: *const ()) -> Option<usize> {
        self.listeners.iter().rposition(|listener| listener.data() == waker)
    }

    fn take_all(&mut self) -> Vec<Waker> {
        self.awaits_drain = false;
        std::mem::take(&mut self.listeners)
    }
}

/// Sleeps on `queues` until `attempt` gives a result or the deadline passes. Each comes with a test of whether there is
/// anything to take from it. While `until_drained` holds, the return of a queue's last blocked ULT ends the sleep too.
pub fn wait_for_queues<'q, T, F: FnOnce() -> bool>(
    queues: impl Iterator<Item = (&'q Queue, F)> + Clone,
    until_drained: impl Fn() -> bool,
    (reason, deadline): (&Reason, Option<Instant>),
    mut attempt: impl FnMut() -> Option<T>,
) -> Option<T> {
    let mut listener = None;
    let poll = |caller: Caller<'_>| {
        let found = attempt().or_else(|| {
            listener = Some(caller.waker.data());
            for (queue, _) in queues.clone() {
                queue.listen(caller.waker, until_drained());
            }
            attempt()
        });
        found.map_or(Poll::Pending, Poll::Ready)
    };
    // A scheduler that wakes has made no progress of its own.
    let result = ext::as_waiting(reason, || block_on(reason, deadline, poll));
    if let Some(listener) = listener {
        for (queue, has_more) in queues {
            queue.stop_listening(listener, has_more);
        }
    }
    result
}
