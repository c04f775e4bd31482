//! Argobots' work units: ULTs and tasklets.
//!
//! A handle is the address of the core's descriptor. What Argobots adds to it is a [`Record`], which lies in the
//! descriptor's payload. The primary ULT and a Rust program's ULTs are *adopted* when they first call us. The latter use
//! their payloads otherwise, so their records are in their local storage, and they never enter a pool.
//!
//! | Module | Its job |
//! |---|---|
//! | `birth`, `life`, `join` | Creating and reviving; running and ending; joining and freeing |
//! | `route` | The way into a pool, and out of it on to a stream |
//! | `switch` | Yielding and suspending, perhaps in favour of a chosen ULT |
//! | `migrate`, `guard`, `attr` | Migration, the guard inside a stack, and attributes |
//! | `query`, `own`, `task` | The other entry points: on any unit, on the caller, and on tasklets |

pub mod attr;
mod birth;
mod guard;
mod join;
mod life;
mod migrate;
mod own;
mod query;
mod route;
mod switch;
mod task;

use std::ffi::c_void;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Mutex};

use roving_pthread::lock;
use roving_ult::ext::{self, Payload, Ult};

pub use birth::Birth;
pub use route::{Ready, Router};

use crate::ffi::{Error, Kind, Link, object};
use crate::key::Values;
use crate::open_mpi::Hints;
use crate::pool::Pool;
use crate::ready::{JoinSlot, Marks, Stage};
use crate::sched::Sched;
use crate::stream::Stream;
use crate::tool::{self, Cause, Event};
use crate::{reserve, runtime};

/// What a unit runs.
pub type Function = extern "C" fn(*mut c_void);

/// An `ABT_thread`, or an `ABT_task`.
#[repr(transparent)]
pub struct Thread(Ult);

object!(Thread, Kind::Thread, Error::INV_THREAD);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ult,
    Tasklet,
    /// Runs a stream's main scheduler. It is pinned to that stream's worker, and has no pool.
    MainSched,
    /// The ULT on the stack of the thread that started the runtime.
    Primary,
    /// Any other ULT that Rust spawned. The core schedules it, so it has no pool.
    Adopted,
}

/// An `ABT_thread_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    Running,
    Blocked,
    Terminated,
}

/// The bits of a unit's requests, which a scheduler must look at before it runs the unit.
pub mod request {
    pub const CANCEL: u8 = 1;
    pub const MIGRATE: u8 = 2;
}

/// The bytes come last. Padding among the words makes the compiler build it on the stack, and stall on reading it back.
#[repr(C)]
pub struct Record {
    /// First, as queues expect.
    pub marks: Marks,
    /// Where it last ran.
    pub stream: Link<Stream>,
    joiner: JoinSlot,
    function: AtomicPtr<()>,
    argument: AtomicPtr<c_void>,
    /// What stands for it in a user-defined pool, or null.
    pub unit: AtomicPtr<c_void>,
    extras: AtomicPtr<Mutex<Extras>>,
    /// One more than its id, or zero until somebody asks.
    id: AtomicU64,
    /// As it was asked for.
    stack_size: usize,
    /// The wait that it is in, while a tool listens.
    pub cause: Link<Cause>,
    pub role: Role,
    pub is_named: bool,
    is_migratable: AtomicBool,
    is_guarded_inside: bool,
    has_own_stack: bool,
    /// Whether it has a guard to remove, or must be off its stack before it is disposed of.
    ends_specially: bool,
}

const _: () = assert!(Payload::fits::<Record>());

/// What few units need.
#[derive(Default)]
pub struct Extras {
    pub values: Values,
    migration: migrate::Migration,
    /// The stacked scheduler that it runs.
    pub sched: Option<Arc<Sched>>,
}

impl Record {
    #[inline(always)]
    pub fn function(&self) -> Option<Function> {
        // SAFETY: only null or a `Function` is ever stored.
        unsafe { std::mem::transmute::<*mut (), Option<Function>>(self.function.load(Relaxed)) }
    }

    #[inline(always)]
    pub fn hints(&self) -> Hints<'_> {
        Hints(&self.marks.hint)
    }

    #[inline(always)]
    pub fn argument(&self) -> *mut c_void {
        self.argument.load(Relaxed)
    }

    #[inline(always)]
    pub fn pool<'a>(&self) -> Option<&'a Pool> {
        // Acquire: pairs with the release in `set_pool`.
        // SAFETY: the pointer came from `Pool::queue_of`, and a program keeps a pool that has units.
        unsafe { self.marks.home.load(Acquire).cast::<Pool>().as_ref() }
    }

    #[inline(always)]
    pub fn set_pool(&self, pool: Option<&Pool>) {
        // Release: pairs with the acquire in `pool`.
        self.marks.home.store(Pool::queue_of(pool), Release);
    }

    /// Compares addresses, so its own pool need not be alive.
    #[inline(always)]
    pub fn belongs_to(&self, pool: &Pool) -> bool {
        self.marks.home.load(Relaxed) == Pool::queue_of(Some(pool))
    }

    #[inline(always)]
    fn new(marks: Marks, role: Role, is_named: bool, function: Option<Function>, argument: *mut c_void) -> Self {
        Self {
            role,
            is_named,
            is_migratable: AtomicBool::new(function.is_some()),
            is_guarded_inside: false,
            has_own_stack: false,
            ends_specially: false,
            marks,
            stream: Link::none(),
            joiner: JoinSlot::default(),
            function: function.map_or(ptr::null_mut(), |function| function as *mut ()).into(),
            argument: argument.into(),
            unit: AtomicPtr::default(),
            extras: AtomicPtr::default(),
            id: AtomicU64::new(0),
            stack_size: 0,
            cause: Link::none(),
        }
    }
}

impl Deref for Thread {
    type Target = Record;

    #[inline(always)]
    fn deref(&self) -> &Record {
        // SAFETY: a descriptor is seen as a `Thread` only while it has a record, which stays the same.
        unsafe { &*self.0.settled_guest().cast() }
    }
}

/// Ends with an adopted ULT. It holds the record, unless the payload does.
struct Adoption(&'static Thread, Option<Record>);

impl Drop for Adoption {
    fn drop(&mut self) {
        self.0.dispose();
        // SAFETY: null stands for no record.
        unsafe { self.0.0.set_guest(ptr::null_mut()) };
    }
}

impl Thread {
    /// # Safety
    ///
    /// The descriptor must have a record, or get one before the result is followed.
    #[inline(always)]
    unsafe fn of<'a>(ult: &Ult) -> &'a Self {
        // SAFETY: the layout is the same. A descriptor stays where it is for as long as its handle is good.
        unsafe { &*ptr::from_ref(ult).cast() }
    }

    #[inline(always)]
    pub fn known<'a>(ult: &Ult) -> Option<&'a Self> {
        // SAFETY: it has a record.
        (!ult.guest().is_null()).then(|| unsafe { Self::of(ult) })
    }

    /// Like [`known`](Self::known), unless the ULT was adopted.
    pub fn made_here<'a>(ult: &Ult) -> Option<&'a Self> {
        let is_in_payload = ult.guest().addr().wrapping_sub(ult.id()) < size_of::<Ult>();
        Self::known(ult).filter(|thread| is_in_payload && thread.role != Role::Primary)
    }

    /// Gives a record to the calling ULT, which Rust started.
    #[cold]
    pub fn adopt_caller() -> &'static Self {
        roving_ult::ult_local! {
            static ADOPTION: Adoption = {
                let role = if roving_ult::is_primary() { Role::Primary } else { Role::Adopted };
                // SAFETY: the record is attached below.
                let thread = unsafe { Thread::of(crate::caller::core().expect("the caller is a ULT")) };
                let record = Record::new(Marks::new(ptr::null_mut(), Stage::Running), role, false, None, ptr::null_mut());
                if role == Role::Primary {
                    // SAFETY: the primary ULT has neither a closure nor a result, so nobody else uses its payload.
                    unsafe { thread.0.payload().put(record) };
                    Adoption(thread, None)
                } else {
                    Adoption(thread, Some(record))
                }
            };
        }
        ADOPTION.with(|Adoption(thread, record)| {
            // SAFETY: it is a record, which is detached before it is dropped.
            unsafe {
                let record: &Record = record.as_ref().unwrap_or_else(|| thread.0.payload().get());
                thread.0.set_guest(ptr::from_ref(record).cast_mut().cast());
            }
            *thread
        })
    }

    #[inline(always)]
    pub fn ult(&self) -> &Ult {
        &self.0
    }

    /// Whether it is a Rust program's, and so scheduled by the core.
    pub fn is_native(&self) -> bool {
        matches!(self.role, Role::Primary | Role::Adopted) && self.pool().is_none()
    }

    pub fn state(&self) -> State {
        match self.marks.stage() {
            _ if self.0.is_done() => State::Terminated,
            // The core parks a ULT that has no pool without telling us.
            Stage::Running if self.0.is_blocked() && self.pool().is_none() => State::Blocked,
            Stage::Ready => State::Ready,
            Stage::Running => State::Running,
            Stage::Blocked | Stage::Suspended => State::Blocked,
        }
    }

    /// Whether it can simply be run on `stream`.
    #[inline(always)]
    pub fn is_plain_for(&self, stream: &Stream) -> bool {
        !self.marks.has_request(!0) && (self.role != Role::Primary || stream.is_primary)
    }

    pub fn id(&self) -> u64 {
        if self.id.load(Relaxed) == 0 {
            let fresh = runtime::globals().map_or(0, |globals| globals.thread_ids.fetch_add(1, Relaxed));
            let _ = self.id.compare_exchange(0, fresh + 1, Relaxed, Relaxed);
        }
        self.id.load(Relaxed) - 1
    }

    pub fn is_migratable(&self) -> bool {
        self.is_migratable.load(Relaxed)
    }

    /// Its stack as Argobots reports it: the size that was asked for, below the real top. The address is zero while a
    /// stack of ours is not bound.
    pub fn stack(&self) -> ext::Stack {
        // SAFETY: a race with the unit's start yields the bounds from before or after it, and they are only reported.
        let real = unsafe { self.0.stack_bounds() };
        let is_bound = real.bottom != 0 && self.stack_size != 0 && (self.has_own_stack || !self.0.is_done());
        ext::Stack {
            bottom: if is_bound { real.bottom + real.size - self.stack_size } else { 0 },
            size: self.stack_size,
        }
    }

    /// The addresses of its stack that are above any guard.
    pub fn readable_stack(&self) -> Option<std::ops::Range<usize>> {
        let stack = Some(self.stack()).filter(|stack| stack.bottom != 0)?;
        let guard = guard::page_of(stack).filter(|_| self.is_guarded_inside);
        Some(guard.map_or(stack.bottom, |guard| guard.end)..stack.bottom + stack.size)
    }

    #[inline(always)]
    pub fn extras_if_any(&self) -> Option<&Mutex<Extras>> {
        // Acquire: pairs with the exchange in `extras`.
        // SAFETY: they last until the unit is disposed of.
        unsafe { self.extras.load(Acquire).as_ref() }
    }

    /// Like [`extras`](Self::extras), for a caller that can fail.
    pub fn try_extras(&self) -> Result<&Mutex<Extras>, Error> {
        self.extras_if_any().map_or_else(|| reserve::check().map(|()| self.extras()), Ok)
    }

    pub fn extras(&self) -> &Mutex<Extras> {
        self.extras_if_any().unwrap_or_else(|| {
            let fresh = Box::into_raw(Box::default());
            // AcqRel and Acquire: pair with each other, and with the load in `extras_if_any`.
            if self.extras.compare_exchange(ptr::null_mut(), fresh, AcqRel, Acquire).is_err() {
                // SAFETY: nobody else has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
            self.extras()
        })
    }

    /// Frees what the record owns, once the unit has ended and nobody else uses it.
    #[inline(always)]
    pub fn dispose(&self) {
        #[inline(never)]
        fn in_general(thread: &Thread) {
            tool::emit(Event::Free, thread);
            if thread.extras_if_any().is_some() {
                thread.dispose_of_extras();
            }
            thread.drop_unit();
        }
        let record: &Record = self;
        if tool::is_alert() || !record.extras.load(Relaxed).is_null() || !record.unit.load(Relaxed).is_null() {
            in_general(self);
        }
    }

    #[cold]
    fn dispose_of_extras(&self) {
        // A destructor may use keys itself, so no lock is held while it runs.
        std::iter::from_fn(|| lock(self.extras()).values.take_one()).for_each(|destroy| destroy());
        // SAFETY: `extras` boxed them, and this is their last user.
        let extras = unsafe { Box::from_raw(self.extras.swap(ptr::null_mut(), Relaxed)) };
        let stacked = lock(&extras).sched.take();
        if let Some(sched) = stacked {
            Sched::dismiss(sched);
        }
    }
}
