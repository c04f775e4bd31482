//! Turns a poll function into a blocking call.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use roving_pthread::{Parker, Spinner, heap_has_room, shim};

use super::host::{Host, Span};
use super::poll::limit_sleep;
use super::{Reason, long_sleep};

/// What a waiter can be relied on to do once it is woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerKind {
    /// An async task. It may never be polled again, so nothing that others need may be left in its hands.
    Task,
    /// A ULT or an OS thread in a blocking call. It will poll again, always with the same waker.
    Blocking,
    /// A blocking call that holds up a whole worker. It must not wait its turn behind that worker's ULTs.
    Stalling,
}

/// Whoever is polling an operation.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    /// Wakes the caller.
    pub waker: &'a Waker,
    /// What sort of caller it is.
    pub kind: CallerKind,
    /// Whether it is a blocking call with a deadline.
    pub timed: bool,
}

impl<'a> Caller<'a> {
    /// The task that is polling a future.
    #[inline]
    pub fn task(context: &Context<'a>) -> Self {
        Self { waker: context.waker(), kind: CallerKind::Task, timed: false }
    }

    /// Whether the caller is sure to poll again once woken.
    #[inline]
    pub fn is_blocking(self) -> bool {
        self.kind != CallerKind::Task
    }
}

/// Polls until there is a result, suspending the ULT or else the OS thread in between.
///
/// Returns `None` if a poll is still pending at the deadline. It always polls at least once. Inside an async poll it
/// panics instead of sleeping, unless the thread is unwinding already.
#[inline(always)]
pub fn block_on<T>(
    reason: &Reason,
    deadline: Option<Instant>,
    mut poll: impl FnMut(Caller<'_>) -> Poll<T>,
) -> Option<T> {
    let (ult, _kept, kind) = Host::with(|host| match host {
        Some(host) if host.may_suspend() => {
            // SAFETY: `Host::install` demands that `current` suit the vtable. The ULT is kept for the whole call,
            // so this waker needs no reference of its own, and it is never dropped.
            let waker = ManuallyDrop::new(unsafe { Waker::new(host.current.get(), host.ops.waker) });
            (Some(waker), host.keep_ult(), CallerKind::Blocking)
        }
        Some(_) => (None, None, CallerKind::Stalling),
        None => (None, None, CallerKind::Blocking),
    });
    let (mut sleeper, mut grace) = (None, None);
    let result = loop {
        let waker = match &ult {
            Some(waker) => &**waker,
            None => &sleeper.get_or_insert_with(Sleeper::borrow).waker,
        };
        if let Poll::Ready(result) = poll(Caller { waker, kind, timed: deadline.is_some() }) {
            break Some(result);
        }
        if shim::has_passed(deadline) {
            break None;
        }
        match &sleeper {
            Some(sleeper) => sleeper.sleep(reason, limit_sleep(reason, deadline, &mut grace)),
            None => park_ult(reason, deadline.as_ref()),
        }
    };
    if let Some(sleeper) = sleeper {
        sleeper.give_back();
    }
    result
}

#[inline(always)]
fn park_ult(reason: &Reason, deadline: Option<&Instant>) {
    Host::with(|host| match host {
        // SAFETY: the host is this thread's, and its ULT may suspend.
        Some(host) if host.may_suspend() => unsafe { (host.ops.park)(host, reason, deadline) },
        _ => panic!("a poll forbade its ULT to suspend and then waited: drop the `no_suspend` guard before waiting"),
    });
}

/// What an OS thread needs to wait. A nested wait gets its own, and so cannot use up the outer one's wake-up.
struct Sleeper {
    parker: Arc<Parker>,
    waker: Waker,
    spinner: Spinner,
}

shim::thread_local! {
    static SPARE: std::cell::Cell<Option<Box<Sleeper>>> = std::cell::Cell::new(None);
}
shim::thread_local! {
    static HAS_USED_SPARE: std::cell::Cell<bool> = std::cell::Cell::new(false);
}

/// Returns `None` if the thread is ending, or if it has no memory with which to register the spare's destructor.
fn with_spare<R>(f: impl FnOnce(&std::cell::Cell<Option<Box<Sleeper>>>) -> R) -> Option<R> {
    let may_use = HAS_USED_SPARE.try_with(|has_used| {
        has_used.set(has_used.get() || heap_has_room());
        has_used.get()
    });
    if may_use.ok()? { SPARE.try_with(f).ok() } else { None }
}

impl Sleeper {
    #[inline(never)]
    fn borrow() -> Box<Self> {
        with_spare(|spare| spare.take()).flatten().unwrap_or_else(|| {
            let parker = Arc::new(Parker::new());
            Box::new(Self { waker: parker.clone().into(), parker, spinner: Spinner::default() })
        })
    }

    #[inline(never)]
    fn give_back(self: Box<Self>) {
        with_spare(|spare| spare.set(Some(self)));
    }

    #[inline(never)]
    fn sleep(&self, reason: &Reason, deadline: Option<Instant>) {
        // For a ULT that holds up its worker.
        let _span = Span::begin(reason);
        long_sleep::sleep(&self.parker, &self.spinner, deadline);
    }
}
