//! Pools, predefined and user-defined.
//!
//! Every pool has a queue. A predefined pool keeps its units there, whatever its access mode, since
//! the queue finds out for itself whether it is shared. A user-defined pool uses it only to count blocked units and to
//! wake sleeping schedulers.

mod api;
mod unit;
mod user;

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

pub use api::until_next_timer;
pub use unit::{Unit, forget_units};
use user::UserPool;

use crate::ffi::{Counted, Error, Handle, Kept, Kind, object};
use crate::ready::{End, Queue};
use crate::runtime;
use crate::stream::Stream;
use crate::thread::{Ready, Role, Thread};

/// An `ABT_pool_context`: hints on why a pool is pushed to or popped from.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Context(pub u64);

impl Context {
    pub const OTHER: Self = Self(0);
    pub const OWNER: Self = Self(0x100);
    pub const THIEF: Self = Self(0x200);
    pub const CREATE: Self = Self(0x1000);
    pub const CREATE_TO: Self = Self(0x2000);
    pub const REVIVE: Self = Self(0x4000);
    pub const REVIVE_TO: Self = Self(0x8000);
    pub const YIELD: Self = Self(0x1_0000);
    pub const YIELD_TO: Self = Self(0x2_0000);
    pub const RESUME_YIELD_TO: Self = Self(0x4_0000);
    pub const RESUME: Self = Self(0x10_0000);
    pub const MIGRATE: Self = Self(0x20_0000);

    const NEW_WORK: u64 = Self::CREATE.0 | Self::CREATE_TO.0 | Self::REVIVE.0 | Self::REVIVE_TO.0;
}

/// An `ABT_pool_access`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Private,
    Spsc,
    Mpsc,
    Spmc,
    Mpmc,
}

impl Access {
    fn from_c(access: c_int) -> Result<Self, Error> {
        let all = [Self::Private, Self::Spsc, Self::Mpsc, Self::Spmc, Self::Mpmc];
        all.into_iter().find(|known| *known as c_int == access).ok_or(Error::INV_POOL_ACCESS)
    }
}

/// How a pool keeps its units.
pub enum Storage {
    Fifo,
    /// New units go to the front, and thieves take from the back.
    WorkStealing,
    User(Box<UserPool>),
}

/// An `ABT_pool`.
#[repr(C)]
pub struct Pool {
    /// First, so that a pointer to it is also the pointer to the pool.
    pub queue: Queue,
    pub storage: Storage,
    pub access: Access,
    /// Whether it is freed with the last of its schedulers.
    pub is_automatic: bool,
    pub id: c_int,
    /// How many schedulers have it.
    pub scheds: AtomicUsize,
    data: AtomicPtr<c_void>,
    kept: Kept<Self>,
}

object!(Pool, Kind::Pool, Error::INV_POOL);

impl Counted for Pool {
    fn kept(&self) -> &Kept<Self> {
        &self.kept
    }
}

impl Pool {
    pub fn new(storage: Storage, access: Access, is_automatic: bool) -> Arc<Self> {
        let id = runtime::globals().map_or(0, |globals| globals.pool_ids.fetch_add(1, Relaxed));
        let (queue, scheds, data) = Default::default();
        Self::counted(|kept| Self { queue, storage, access, is_automatic, id, scheds, data, kept })
    }

    /// What a unit's marks know a pool by, or null.
    #[inline(always)]
    pub fn queue_of(pool: Option<&Self>) -> *mut Queue {
        pool.map_or(ptr::null(), ptr::from_ref).cast_mut().cast()
    }

    pub fn free(this: &Arc<Self>) {
        if Self::release(this)
            && let Some(user) = this.user()
        {
            user.free(this);
        }
    }

    #[inline(always)]
    pub fn user(&self) -> Option<&UserPool> {
        if let Storage::User(user) = &self.storage { Some(user) } else { None }
    }

    /// Queues a unit that is associated with this pool. With `was_blocked` it stops being counted as blocked.
    #[inline(always)]
    pub fn push(&self, unit: Ready, context: Context, was_blocked: bool) {
        match self.user() {
            Some(user) => self.push_to_user(user, unit, context, was_blocked),
            None => self.queue.push(unit.into_core(), self.end_for(context), was_blocked),
        }
    }

    /// Where a predefined pool puts a unit.
    #[inline(always)]
    fn end_for(&self, context: Context) -> End {
        let is_new = context.0 & Context::NEW_WORK != 0;
        if is_new && matches!(self.storage, Storage::WorkStealing) { End::Front } else { End::Back }
    }

    #[inline(never)]
    fn push_to_user(&self, user: &UserPool, unit: Ready, context: Context, was_blocked: bool) {
        // Once the unit is in, it may finish and the pool be freed.
        let pool = self.share();
        user.push(&pool, unit, context);
        pool.queue.note(true, was_blocked);
    }

    #[inline(always)]
    pub fn pop(&self, context: Context) -> Option<Ready> {
        let is_thief = context.0 & Context::THIEF.0 != 0;
        match &self.storage {
            Storage::User(user) => user.pop(self, context),
            Storage::WorkStealing if is_thief => self.pop_queued(End::Back, false),
            _ => self.pop_queued(End::Front, !is_thief),
        }
    }

    #[inline(always)]
    fn pop_queued(&self, end: End, as_owner: bool) -> Option<Ready> {
        // SAFETY: only units with records are pushed.
        self.queue.pop(end, as_owner).map(|ult| unsafe { Ready::from_core(ult) })
    }

    /// Takes out this very unit, if it is here.
    pub fn remove_if_present(&self, thread: &Thread) -> Result<Option<Ready>, Error> {
        match self.user() {
            Some(user) => user.remove_if_present(self, thread),
            // An adopted ULT has no marks where a queue looks for them.
            None if thread.role == Role::Adopted => Ok(None),
            // SAFETY: it has a record.
            None => Ok(self.queue.remove(thread.ult()).map(|ult| unsafe { Ready::from_core(ult) })),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.user().map_or_else(|| self.queue.is_empty(), |user| user.is_empty(self))
    }

    pub fn size(&self) -> Result<usize, Error> {
        self.user().map_or_else(|| Ok(self.queue.len()), |user| user.size(self))
    }

    /// Its size, with the units that are blocked and will come back.
    pub fn total_size(&self) -> Result<usize, Error> {
        Ok(self.queue.blocked() + Stream::current().map_or(0, |stream| stream.joiners_from(self)) + self.size()?)
    }

    /// Whether a scheduler that has it must go on. Blocked units of a shared pool can be left to the other schedulers.
    pub fn has_work_left(&self) -> bool {
        let is_exclusive = self.access == Access::Private || self.scheds.load(Relaxed) == 1;
        // A unit is queued before it stops counting as blocked, so in this order it cannot be missed.
        (is_exclusive && self.queue.blocked() > 0) || !self.is_empty()
    }

    /// Visits the units that it holds.
    pub fn for_each(&self, visit: &mut dyn FnMut(Handle<Thread>)) -> Result<(), Error> {
        if let Some(user) = self.user() {
            return user.for_each(self, visit);
        }
        self.queue.contents().iter().for_each(|ult| visit(Handle::maybe(Thread::known(ult))));
        Ok(())
    }
}
