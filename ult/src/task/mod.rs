//! One ULT's descriptor. It outlives the stack, for as long as anything refers to it.
//!
//! Its plain cells belong to whoever has the right to run it: the holder of its [`Runnable`], or itself while it runs.
//! While it is parked they are nobody's. Its atomics may be read by anyone who has a reference.
#![allow(unsafe_code)]

pub(crate) mod allocator;
pub(crate) mod clock;
pub(crate) mod current;
mod handles;
pub(crate) mod join;
pub(crate) mod locals;
pub(crate) mod observe;
mod payload;
pub(crate) mod placement;
pub(crate) mod prefetch;
pub(crate) mod state;
pub(crate) mod wait;

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use roving_pthread::shim;
use roving_sync::wait::WaitQueue;

pub use handles::{Runnable, UltRef, all_ults};
pub use payload::Payload;
pub(crate) use placement::Placement;

use crate::context::Context;
use crate::context::modes::Modes;
use crate::stack::bounds::Stack;
use locals::Locals;
use placement::Residence;
use state::State;

/// A ULT's name, in one word.
pub(crate) type Name = Option<Box<Label>>;

pub(crate) struct Label {
    pub text: Box<str>,
    /// Whether its job is to run others.
    is_scheduler: bool,
}

/// What a ULT runs. It must not unwind. One that has a stack may name the ULT that is to follow it.
pub type Body = unsafe fn(&Ult) -> Option<Runnable>;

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

/// A ULT's descriptor. What a switch touches comes first, to share cache lines.
#[repr(C, align(32))]
pub struct Ult {
    pub(crate) context: Context,
    pub(crate) resident_on: Residence,
    /// The link of the worker's queue that holds it.
    pub(crate) next: shim::Cell<Option<NonNull<Ult>>>,
    pub(crate) state: State,
    /// How many wakers it has made for itself.
    pub(crate) lent: shim::Cell<u64>,
    pub(crate) placement: Cell<Placement>,
    pub(crate) wait: wait::Record,
    /// When the recorded wait began.
    wait_stamp: AtomicU32,
    /// Whether it is off its stack, and has to be woken before it can run.
    pub(crate) is_blocked: AtomicBool,
    /// Whether it waits even while it runs, as a poller does.
    pub(crate) is_inside_wait: AtomicBool,
    /// Whether it waits for the end of other ULTs, with no deadline.
    pub(crate) is_joining: Cell<bool>,
    pub(crate) stack_kind: Cell<StackKind>,
    /// Whether shutdown waits for it.
    pub(crate) counted: Cell<bool>,
    /// Whether a joiner may claim it while it is in a deque. Fixed before its handle exists.
    pub(crate) claimable: Cell<bool>,
    named: AtomicBool,
    pub(crate) stack: Cell<Stack>,
    pub(crate) body: Cell<Body>,
    /// The address of its scope, or zero.
    pub(crate) scope: AtomicUsize,
    /// The id of the runtime whose deque it was offered to, or zero. Fixed before its handle exists.
    pub(crate) runtime: Cell<u32>,
    pub(crate) worker_number: AtomicU32,
    pub(crate) locals: Locals,
    /// Whoever waits for its end. The same lock guards its name.
    pub(crate) joiners: WaitQueue<Name>,
    /// The floating-point modes with which it starts or resumes, on a worker that keeps them.
    pub(crate) modes: Modes,
    guest: shim::atomic::AtomicPtr<()>,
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
    pub(crate) const NO_WORKER: u32 = u32::MAX;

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
            wait_stamp: 0.into(),
            is_blocked: false.into(),
            is_inside_wait: false.into(),
            is_joining: false.into(),
            worker_number: AtomicU32::new(Self::NO_WORKER),
            stack_kind: Cell::new(StackKind::Stackless),
            counted: Cell::new(false),
            claimable: Cell::new(false),
            stack: Cell::default(),
            body: Cell::new(|_| None),
            scope: 0.into(),
            runtime: Cell::new(0),
            locals: Locals::default(),
            joiners: WaitQueue::new(None),
            named: false.into(),
            modes: Modes::default(),
            guest: Default::default(),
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
        self.resident_on.set(None);
        self.worker_number.store(Self::NO_WORKER, Relaxed);
        self.wait.clear();
        self.counted.set(false);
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

    /// Whether it has run on a stack. Only the holder of its [`Runnable`] can rely on the answer.
    #[inline(always)]
    pub fn has_started(&self) -> bool {
        self.resident_on.get().is_some()
    }

    /// Whether it is parked until its waker is woken.
    pub fn is_blocked(&self) -> bool {
        self.is_blocked.load(Relaxed)
    }

    /// What the C library keeps about it, or null.
    #[inline(always)]
    pub fn guest(&self) -> *mut () {
        // Acquire: pairs with the release in `set_guest`.
        self.guest.load(Acquire)
    }

    /// Like [`guest`](Self::guest), in a form that the compiler need not repeat.
    ///
    /// # Safety
    ///
    /// Nobody may be setting it meanwhile.
    #[inline(always)]
    pub unsafe fn settled_guest(&self) -> *mut () {
        #[cfg(roving_loom)]
        return self.guest();
        // SAFETY: the caller's promise.
        #[cfg(not(roving_loom))]
        unsafe {
            self.guest.as_ptr().read()
        }
    }

    /// Sets that pointer, until the descriptor is reused.
    ///
    /// # Safety
    ///
    /// It must be null, or what the C library expects.
    #[inline(always)]
    pub unsafe fn set_guest(&self, guest: *mut ()) {
        // Release: pairs with the acquire in `guest`.
        self.guest.store(guest, Release);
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
