//! One ULT's descriptor. It outlives the stack, for as long as anything refers to it.
//!
//! Its plain cells belong to whoever has the right to run it: the holder of its [`Runnable`], or itself while it runs.
//! While it is parked they are nobody's. Its atomics may be read by anyone who has a reference.
#![allow(unsafe_code)]

pub(crate) mod allocator;
pub(crate) mod awaited;
pub(crate) mod ban;
pub(crate) mod clock;
mod handles;
pub(crate) mod join;
pub(crate) mod locals;
pub(crate) mod observe;
mod payload;
pub(crate) mod state;
pub(crate) mod wait;

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};

use roving_pthread::shim;
use roving_sync::wait::WaitQueue;

pub use handles::{Runnable, UltRef};
pub use payload::Payload;

use crate::context::Context;
use crate::context::modes::Modes;
use crate::pool::{Marks, Pool, Queue, Stage};
use crate::stack::bounds::Stack;
use crate::worker::remote::Remote;
use awaited::AwaitedBy;
use locals::Locals;
use state::State;

/// A ULT's name, in one word.
pub(crate) type Name = Option<Box<Label>>;

pub(crate) struct Label {
    text: Box<str>,
    /// Whether its job is to run others.
    is_scheduler: bool,
}

/// What a ULT runs. It must not unwind.
pub type Body = unsafe fn(&Ult);

/// Where a ULT goes when it becomes runnable. This is its mobility, and the resume path enforces it.
#[derive(Clone, Copy)]
pub(crate) enum Placement {
    /// To this worker and no other.
    On(NonNull<Remote>),
    /// To any worker, to which it is then pinned.
    FirstWorker,
    /// To any worker, each time.
    Anywhere,
    /// To a pool, whose schedulers decide.
    Pool(NonNull<dyn Pool>),
}

/// What a ULT runs on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StackKind {
    /// A guarded stack of ours, promised at spawn and bound at the first run.
    Pooled,
    /// A stack of ours that has been bound, and has a canary in place of its guard.
    Unguarded,
    /// A stack that the caller supplied.
    Borrowed,
    /// The stack of whoever runs it. It cannot suspend.
    Stackless,
    /// An OS thread's own stack.
    OsStack,
}

/// A pointer to a worker's remote. It is written like a plain cell, but any thread may compare it with its own.
#[derive(Default)]
pub(crate) struct Residence(AtomicPtr<Remote>);

impl Residence {
    #[inline(always)]
    pub fn get(&self) -> *const Remote {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, remote: *const Remote) {
        self.0.store(remote.cast_mut(), Relaxed);
    }
}

/// A ULT's descriptor. What a switch touches comes first, to share cache lines.
#[repr(C, align(32))]
pub struct Ult {
    pub(crate) context: Context,
    /// The worker that last ran it on a stack, or null before it has started.
    pub(crate) resident_on: Residence,
    /// The link of whichever queue holds it.
    pub(crate) next: shim::Cell<Option<NonNull<Ult>>>,
    pub(crate) state: State,
    /// How many wakers it has made for itself.
    pub(crate) lent: shim::Cell<u64>,
    pub(crate) placement: Cell<Placement>,
    pub(crate) wait: wait::Record,
    pub(crate) wait_stamp: wait::Stamp,
    pub(crate) stack_kind: Cell<StackKind>,
    /// Whether shutdown waits for it.
    pub(crate) counted: Cell<bool>,
    /// Whether a joiner may claim it while it is in a deque. Fixed before its handle exists.
    pub(crate) claimable: Cell<bool>,
    named: std::sync::atomic::AtomicBool,
    pub(crate) stack: Cell<Stack>,
    pub(crate) body: Cell<Body>,
    pub(crate) awaited_by: AwaitedBy,
    /// The id of the runtime whose deque it was offered to, or zero. Fixed before its handle exists.
    pub(crate) shared: Cell<u32>,
    pub(crate) worker_number: AtomicU32,
    pub(crate) locals: Locals,
    /// Whoever waits for its end. The same lock guards its name.
    joiners: WaitQueue<Name>,
    /// The floating-point modes with which it starts or resumes, on a worker that keeps them.
    pub(crate) modes: Modes,
    /// For a scheduler outside the core.
    pub marks: Marks,
    /// What the C library keeps about it, or null.
    pub(crate) guest: shim::atomic::AtomicPtr<()>,
    /// The queue that holds it or counts it as blocked.
    pub(crate) queue: AtomicPtr<Queue>,
    /// Its other link in the one that holds it. While it joins in a lane, its own runner.
    pub(crate) previous: shim::Cell<Option<NonNull<Ult>>>,
    payload: Payload,
}

// With one page of stack and its handle, a parked ULT then keeps under 4,500 bytes.
const _: () = assert!(shim::MODEL || size_of::<Ult>() <= 352);

// SAFETY: each field has one owner at a time, as the module's comment says, and ownership passes with a release and an
// acquire, in `State` or in a queue.
unsafe impl Send for Ult {}
// SAFETY: as above.
unsafe impl Sync for Ult {}

impl Ult {
    const NO_WORKER: u32 = u32::MAX;

    /// An unused descriptor.
    pub(crate) fn blank() -> Self {
        Self {
            context: Context::default(),
            resident_on: Residence::default(),
            next: shim::Cell::new(None),
            state: State::unused(),
            lent: shim::Cell::new(0),
            placement: Cell::new(Placement::FirstWorker),
            wait: Default::default(),
            wait_stamp: Default::default(),
            worker_number: AtomicU32::new(Self::NO_WORKER),
            stack_kind: Cell::new(StackKind::Stackless),
            counted: Cell::new(false),
            claimable: Cell::new(false),
            stack: Cell::default(),
            body: Cell::new(|_| ()),
            awaited_by: AwaitedBy::default(),
            shared: Cell::new(0),
            locals: Locals::default(),
            joiners: WaitQueue::new(None),
            named: false.into(),
            modes: Modes::default(),
            marks: Marks::default(),
            guest: Default::default(),
            queue: AtomicPtr::default(),
            previous: shim::Cell::new(None),
            payload: Payload::new(),
        }
    }

    /// Sets what an unused or finished descriptor is to run next, on what, and where.
    #[inline]
    pub(crate) fn assign(&self, body: Body, stack_kind: StackKind, stack: Stack, placement: Placement) {
        self.body.set(body);
        self.stack_kind.set(stack_kind);
        self.stack.set(stack);
        self.placement.set(placement);
        self.claimable.set(matches!(placement, Placement::FirstWorker));
        self.resident_on.set(ptr::null());
        self.worker_number.store(Self::NO_WORKER, Relaxed);
        self.wait.clear();
        self.counted.set(false);
        self.awaited_by.clear();
        self.lent.set(0);
    }

    /// Its address, which is also its [`caller_id`](roving_sync::wait::host::caller_id).
    #[inline]
    pub fn id(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// Room for what it is to run, and for what it returns.
    #[inline]
    pub fn payload(&self) -> &Payload {
        &self.payload
    }

    #[inline]
    pub(crate) fn stack(&self) -> Stack {
        self.stack.get()
    }

    pub(crate) fn has_pooled_stack(&self) -> bool {
        self.stack_kind.get() == StackKind::Pooled
    }

    /// The number of the worker that last ran it on a stack.
    pub fn worker_number(&self) -> Option<usize> {
        Some(self.worker_number.load(Relaxed)).filter(|&number| number != Self::NO_WORKER).map(|number| number as usize)
    }

    /// Whether it is suspended until woken.
    pub fn is_parked(&self) -> bool {
        self.state.is_parked() || self.marks.stage() == Stage::Blocked
    }

    /// Its name, if it has one.
    pub fn name(&self) -> Option<String> {
        self.joiners.lock().as_deref().map(|label| label.text.to_string())
    }

    /// Names it, for reports.
    pub fn set_name(&self, name: Option<Box<str>>) {
        self.set_label(name.map(|text| Box::new(Label { text, is_scheduler: self.is_scheduler() })));
    }

    fn set_label(&self, name: Name) {
        self.named.store(name.is_some(), Relaxed);
        let _earlier = std::mem::replace(&mut *self.joiners.lock(), name);
    }

    /// Reads the name without waiting, as a signal handler must. If that takes too long, it has none.
    pub(crate) fn try_with_name<R>(&self, read: impl FnOnce(Option<&str>) -> R) -> R {
        let locked = (0..1 << 20).find_map(|_| self.joiners.try_lock());
        read(locked.as_ref().and_then(|name| name.as_deref()).map(|label| &*label.text))
    }

    /// Names it as one that only runs others, and so is not held up when it has none to run.
    pub fn name_as_scheduler(&self, name: &str) {
        self.set_label(Some(Box::new(Label { text: name.into(), is_scheduler: true })));
    }

    /// Whether it was [so named](Self::name_as_scheduler).
    pub fn is_scheduler(&self) -> bool {
        self.named.load(Relaxed) && self.joiners.lock().as_ref().is_some_and(|label| label.is_scheduler)
    }
}
