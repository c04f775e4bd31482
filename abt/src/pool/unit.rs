//! Units: what stands for a ULT or tasklet inside its pool.
//!
//! In a predefined pool it is the thread's address with the low bit set. A user-defined pool makes its own, which are
//! even, and a table leads from those back to their threads.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use roving_pthread::{likely, lock};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Pool;
use crate::ffi::{CachePadded, Counted, Error, Handle, Kind, Out, Status};
use crate::thread::Thread;

/// An `ABT_unit`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Unit(pub *mut c_void);

/// For each unit's address, that of its thread and the pool that made it.
type Table = FxHashMap<usize, (usize, Arc<Pool>)>;

static TABLES: [CachePadded<Mutex<Table>>; 256] =
    [const { CachePadded::new(Mutex::new(Table::with_hasher(FxBuildHasher))) }; _];

/// Gives back the tables' memory.
pub fn forget_units() {
    TABLES.iter().for_each(|table| drop(std::mem::take(&mut *lock(table))));
}

impl Unit {
    pub const NULL: Self = Self(ptr::without_provenance_mut(Kind::Unit as usize));

    pub fn is_null(self) -> bool {
        self.0.is_null() || self.0 == Self::NULL.0
    }

    fn table(self) -> MutexGuard<'static, Table> {
        // The high bits count too, since each thread's allocator hands out the same offsets in an arena of its own.
        let hash = (self.0.addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        lock(&TABLES[(hash >> (u64::BITS - TABLES.len().ilog2())) as usize])
    }

    #[inline(always)]
    pub fn thread(self) -> Result<Handle<Thread>, Error> {
        let is_ours = self.0.addr() & 1 == 1 && self.0.addr() > Self::NULL.0.addr();
        let thread =
            if likely(is_ours) { NonNull::new(self.0.map_addr(|address| address - 1).cast()) } else { self.look_up() };
        thread.map(Handle::from).ok_or(Error::INV_UNIT)
    }

    #[inline(never)]
    fn look_up(self) -> Option<NonNull<Thread>> {
        if self.is_null() {
            return None;
        }
        self.table().get(&self.0.addr()).and_then(|entry| NonNull::new(ptr::with_exposed_provenance_mut(entry.0)))
    }
}

impl Thread {
    pub fn unit(&self) -> Unit {
        let own = ptr::from_ref(self).cast_mut().map_addr(|address| address + 1).cast();
        Unit(Some(self.unit.load(Relaxed)).filter(|unit| !unit.is_null()).unwrap_or(own))
    }

    /// Makes `pool` the one that it goes to from now on. It must be in no pool.
    #[inline(always)]
    pub fn associate(&self, pool: &Pool) -> Status {
        #[inline(never)]
        fn change(thread: &Thread, pool: &Pool) -> Status {
            Error::INV_THREAD.unless(thread.pool().is_some())?;
            thread.make_unit(pool)?;
            thread.set_pool(Some(pool));
            Ok(())
        }
        let is_changed = !self.belongs_to(pool) || (pool.user().is_some() && self.unit.load(Relaxed).is_null());
        if is_changed { change(self, pool) } else { Ok(()) }
    }

    /// Replaces its unit, if it has one, with one for `pool`. On an error nothing has changed.
    #[inline(always)]
    pub fn make_unit(&self, pool: &Pool) -> Status {
        #[inline(never)]
        fn make(thread: &Thread, pool: &Pool, user: &super::UserPool) -> Status {
            let unit = user.create_unit(pool, thread);
            Error::UNIT.unless(!unit.is_null())?;
            if unit.table().try_reserve(1).is_err() {
                user.free_unit(pool, unit);
                return Err(Error::MEM);
            }
            // Both pools may use the thread's handle as its unit, so the old entry goes first.
            thread.drop_unit();
            unit.table().insert(unit.0.addr(), (ptr::from_ref(thread).expose_provenance(), pool.share()));
            thread.unit.store(unit.0, Relaxed);
            Ok(())
        }
        if let Some(user) = pool.user() {
            return make(self, pool, user);
        }
        self.drop_unit();
        Ok(())
    }

    /// Gives its unit back to the user-defined pool that made it, if any did.
    #[inline(always)]
    pub fn drop_unit(&self) {
        #[inline(never)]
        fn give_back(thread: &Thread) {
            let unit = Unit(thread.unit.swap(ptr::null_mut(), Relaxed));
            let entry = unit.table().remove(&unit.0.addr());
            if let Some((_, pool)) = entry
                && let Some(user) = pool.user()
            {
                user.free_unit(&pool, unit);
            }
        }
        if !self.unit.load(Relaxed).is_null() {
            give_back(self);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_unit_get_thread(unit: Unit, thread: Out<Handle<Thread>>) -> Status {
    thread.set(unit.thread()?)
}

/// Argobots documents this as changing nothing: a unit follows the pool that it is next pushed to or run from.
#[unsafe(no_mangle)]
extern "C" fn ABT_unit_set_associated_pool(unit: Unit, pool: Handle<Pool>) -> Status {
    pool.get().and(unit.thread()).map(drop)
}
