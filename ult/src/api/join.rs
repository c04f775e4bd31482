//! The handle through which a ULT's result comes back.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{fmt, ptr, thread};

use roving_pthread::fork;
use roving_pthread::shim::deadline_after;
use roving_sync::wait::Caller;

use crate::task::join::Joiner;
use crate::task::{Ult, UltRef};
use crate::worker::Worker;

/// The right to a ULT's result. A ULT or an OS thread calls [`join`](Self::join), and an async task awaits it.
///
/// Dropping it lets the ULT run on by itself.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::spawn;
/// let failure = spawn(|| panic!("diverged")).join().unwrap_err();
/// assert_eq!(failure.downcast_ref(), Some(&"diverged"));
/// ```
pub struct JoinHandle<T> {
    /// The place of a task that awaits it. It borrows from `ult`, so it is declared, and dropped, first.
    joiner: Option<Pin<Box<Joiner<'static>>>>,
    /// `None` once the result is taken.
    ult: Option<UltRef>,
    _result: PhantomData<T>,
}

// SAFETY: a shared handle reaches neither the result nor the joiner.
unsafe impl<T> Sync for JoinHandle<T> {}
impl<T> Unpin for JoinHandle<T> {}
impl<T> std::panic::UnwindSafe for JoinHandle<T> {}
impl<T> std::panic::RefUnwindSafe for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    /// # Safety
    ///
    /// The ULT must leave a `thread::Result<T>` in its payload, and have no other handle.
    #[inline]
    pub(super) unsafe fn new(ult: UltRef) -> Self {
        Self { joiner: None, ult: Some(ult), _result: PhantomData }
    }

    #[inline]
    fn ult(&self) -> &Ult {
        self.ult.as_ref().expect("this handle has already given its ULT's result")
    }

    /// Waits for the ULT to end, and returns its result, or else the payload of its panic.
    #[inline]
    pub fn join(mut self) -> thread::Result<T> {
        self.joiner = None;
        join(self.ult());
        // With both fields empty the handle needs no destructor.
        let mut this = ManuallyDrop::new(self);
        // SAFETY: it is done.
        unsafe { this.take_result() }
    }

    /// Like [`join`](Self::join), waiting at most `timeout`. If that runs out, the handle comes back.
    pub fn join_timeout(self, timeout: Duration) -> Result<thread::Result<T>, Self> {
        self.join_by(deadline_after(timeout))
    }

    /// Like [`join`](Self::join), waiting no later than `deadline`. If that comes first, the handle comes back.
    pub fn join_deadline(self, deadline: Instant) -> Result<thread::Result<T>, Self> {
        self.join_by(Some(deadline))
    }

    fn join_by(mut self, deadline: Option<Instant>) -> Result<thread::Result<T>, Self> {
        // SAFETY: it is done.
        if self.ult().wait_until_done(deadline) { Ok(unsafe { self.take_result() }) } else { Err(self) }
    }

    /// Whether the ULT has ended, so that joining would not wait.
    pub fn is_finished(&self) -> bool {
        self.ult.as_ref().is_none_or(|ult| ult.is_done())
    }

    /// # Safety
    ///
    /// The ULT must be done.
    #[inline]
    unsafe fn take_result(&mut self) -> thread::Result<T> {
        self.joiner = None;
        // SAFETY: the ULT left its result, and has finished with the payload.
        let result = unsafe { self.ult().payload().take() };
        self.ult = None;
        result
    }
}

impl JoinHandle<()> {
    /// Gives up the handle for the address of its ULT's descriptor, which C can hold.
    #[doc(hidden)]
    pub fn into_raw(mut self) -> NonNull<Ult> {
        self.joiner = None;
        self.ult.take().expect("this handle has already given its ULT's result").into_raw()
    }

    /// # Safety
    ///
    /// `ult` must come from [`into_raw`](Self::into_raw), and be passed here only once.
    #[doc(hidden)]
    pub unsafe fn from_raw(ult: NonNull<Ult>) -> Self {
        // SAFETY: it is the reference that the one handle held.
        unsafe { Self::new(UltRef::from_raw(ult)) }
    }
}

/// The part of joining that does not depend on the result's type.
#[inline(never)]
fn join(ult: &Ult) {
    if let Some(worker) = Worker::suspendable() {
        assert!(!ptr::eq(worker.running(), ult), "a ULT cannot join itself: it would wait for ever");
        // SAFETY: the worker is ours, and joining uses up the only handle.
        if unsafe { worker.help(ult) } {
            return;
        }
    }
    if !ult.is_done() {
        ult.wait_until_done(None);
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = thread::Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // SAFETY: the only borrow that lasts is the joiner's, which is dropped before the reference.
        let ult: &'static Ult = unsafe { &*ptr::from_ref(self.ult()) };
        if !ult.is_done() {
            assert!(!fork::is_stranded(), "cannot join: {}", fork::REFUSAL);
            let joiner = self.joiner.get_or_insert_with(|| Box::pin(ult.joiner()));
            ready!(ult.poll_done(joiner.as_ref(), Caller::task(context)));
        }
        // SAFETY: it is done.
        Poll::Ready(unsafe { self.take_result() })
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(ult) = self.ult.as_ref().filter(|ult| ult.state.detach()) {
            // SAFETY: the ULT has offered its result, and so will not touch it again.
            super::unjoinable::discard::<T>(ult, unsafe { ult.payload().take() });
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("JoinHandle").field("finished", &self.is_finished()).finish_non_exhaustive()
    }
}
