//! User-defined pools, in the older style (`ABT_pool_def`) and the newer (`ABT_pool_user_def`).
//!
//! Their functions run in the middle of switches, so the caller may not suspend meanwhile. The two that wait may.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use roving_ult::no_suspend;

use super::{Access, Context, Pool, Storage, Unit};
use crate::config::PoolConfig;
use crate::ffi::{Bool, Counted, Error, Handle, Kind, Out, Status, object};
use crate::reserve;
use crate::thread::{Ready, State, Thread};

type Of = Handle<Pool>;
type Init = extern "C" fn(Of, Handle<PoolConfig>) -> Status;
type GetSize = extern "C" fn(Of) -> usize;
type Visit<T> = extern "C" fn(*mut c_void, T);

/// An `ABT_pool_def`. Programs leave its obsolete members uninitialised.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Older {
    access: c_int,
    _type_thread_and_task: [MaybeUninit<usize>; 3],
    is_in_pool: Option<extern "C" fn(Unit) -> Bool>,
    create_unit: Option<extern "C" fn(Handle<Thread>) -> Unit>,
    _create_from_task: MaybeUninit<usize>,
    free_unit: Option<extern "C" fn(&mut Unit)>,
    init: Option<Init>,
    get_size: Option<GetSize>,
    push: Option<extern "C" fn(Of, Unit)>,
    pop: Option<extern "C" fn(Of) -> Unit>,
    pop_timedwait: Option<extern "C" fn(Of, f64) -> Unit>,
    remove: Option<extern "C" fn(Of, Unit) -> Status>,
    free: Option<extern "C" fn(Of) -> c_int>,
    print_all: Option<extern "C" fn(Of, *mut c_void, Visit<Unit>) -> c_int>,
}

const _: () = assert!(size_of::<Older>() == 128);

type CreateUnit = extern "C" fn(Of, Handle<Thread>) -> Unit;
type FreeUnit = extern "C" fn(Of, Unit);
type IsEmpty = extern "C" fn(Of) -> Bool;
type Pop = extern "C" fn(Of, Context) -> Handle<Thread>;
type Push = extern "C" fn(Of, Unit, Context);

/// Declares the newer definition, with an entry point to set each optional function.
macro_rules! newer {
    ($($setter:ident => $field:ident: $type:ty,)*) => {
        #[derive(Clone, Copy, Default)]
        pub struct Newer {
            create_unit: Option<CreateUnit>,
            free_unit: Option<FreeUnit>,
            is_empty: Option<IsEmpty>,
            pop: Option<Pop>,
            push: Option<Push>,
            $($field: Option<$type>,)*
        }

        $(#[unsafe(no_mangle)]
        extern "C" fn $setter(definition: Handle<Definition>, $field: Option<$type>) -> Status {
            let newer = &newer_style(definition)?.newer;
            newer.set(Newer { $field, ..newer.get() });
            Ok(())
        })*
    };
}

newer! {
    ABT_pool_user_def_set_init => init: Init,
    ABT_pool_user_def_set_free => free: extern "C" fn(Of),
    ABT_pool_user_def_set_get_size => get_size: GetSize,
    ABT_pool_user_def_set_pop_wait => pop_wait: extern "C" fn(Of, f64, Context) -> Handle<Thread>,
    ABT_pool_user_def_set_pop_many => pop_many: extern "C" fn(Of, Out<Handle<Thread>>, usize, &mut usize, Context),
    ABT_pool_user_def_set_push_many => push_many: extern "C" fn(Of, *const Unit, usize, Context),
    ABT_pool_user_def_set_print_all => print_all: extern "C" fn(Of, *mut c_void, Visit<Handle<Thread>>),
}

/// An `ABT_pool_user_def`. `ABT_pool_create` takes either style, so this begins like an older one that lacks a required
/// function.
#[repr(C)]
struct Definition {
    older: Older,
    newer: Cell<Newer>,
}

object!(Definition, Kind::PoolUserDef, Error::INV_POOL_USER_DEF);

/// Marks a [`Definition`], in the place of an older one's access mode.
const NEWER: c_int = 0x4e45_5752;

fn older_part(definition: Handle<Definition>) -> Result<Older, Error> {
    // SAFETY: both styles begin with one.
    Ok(unsafe { definition.pointer()?.cast().read() })
}

fn newer_style<'a>(definition: Handle<Definition>) -> Result<&'a Definition, Error> {
    Error::INV_POOL_USER_DEF.unless(older_part(definition)?.access == NEWER)?;
    definition.get()
}

/// A pool's functions. Each is present in at most one style.
pub struct UserPool {
    older: Older,
    newer: Newer,
}

/// Calls whichever style of a function the pool has, with suspension banned. `None` if it has neither.
macro_rules! either {
    ($user:ident: $newer:ident => $with_newer:expr, $older:ident => $with_older:expr) => {{
        let _ban = no_suspend();
        $user.newer.$newer.map(|$newer| $with_newer).or_else(|| $user.older.$older.map(|$older| $with_older))
    }};
}

fn ready(unit: Unit) -> Option<Ready> {
    unit.thread().and_then(Ready::given).ok()
}

impl UserPool {
    pub(super) fn create_unit(&self, pool: &Pool, thread: &Thread) -> Unit {
        let (pool, thread) = (Handle::of(pool), Handle::of(thread));
        either!(self: create_unit => create_unit(pool, thread), create_unit => create_unit(thread))
            .unwrap_or(Unit::NULL)
    }

    pub(super) fn free_unit(&self, pool: &Pool, mut unit: Unit) {
        either!(self: free_unit => free_unit(Handle::of(pool), unit), free_unit => free_unit(&mut unit));
    }

    pub(super) fn free(&self, pool: &Pool) {
        if let Some(free) = self.newer.free {
            free(Handle::of(pool));
        } else if let Some(free) = self.older.free {
            free(Handle::of(pool));
        }
    }

    pub(super) fn push(&self, pool: &Pool, unit: Ready, context: Context) {
        let (pool, unit) = (Handle::of(pool), unit.into_unit());
        either!(self: push => push(pool, unit, context), push => push(pool, unit));
    }

    #[inline(never)]
    pub(super) fn pop(&self, pool: &Pool, context: Context) -> Option<Ready> {
        let pool = Handle::of(pool);
        either!(self: pop => Ready::given(pop(pool, context)).ok(), pop => ready(pop(pool)))?
    }

    pub(super) fn is_empty(&self, pool: &Pool) -> bool {
        let pool = Handle::of(pool);
        either!(self: is_empty => is_empty(pool).into(), get_size => get_size(pool) == 0).unwrap_or(true)
    }

    pub(super) fn size(&self, pool: &Pool) -> Result<usize, Error> {
        let pool = Handle::of(pool);
        either!(self: get_size => get_size(pool), get_size => get_size(pool)).ok_or(Error::POOL)
    }

    /// Whether it has a way of its own to wait for a unit.
    pub fn can_wait(&self) -> bool {
        self.newer.pop_wait.is_some() || self.older.pop_timedwait.is_some()
    }

    pub fn pop_wait(&self, pool: &Pool, seconds: f64, context: Context) -> Result<Option<Ready>, Error> {
        Ok(Ready::given(self.newer.pop_wait.ok_or(Error::POOL)?(Handle::of(pool), seconds, context)).ok())
    }

    /// Waits until `time` on the wall clock.
    pub fn pop_timedwait(&self, pool: &Pool, time: f64) -> Result<Option<Ready>, Error> {
        Ok(ready(self.older.pop_timedwait.ok_or(Error::POOL)?(Handle::of(pool), time)))
    }

    /// Whether many units at once go through the single functions, as they do in the older style.
    pub(super) fn is_older(&self) -> bool {
        self.older.push.is_some()
    }

    pub(super) fn pop_many(
        &self,
        pool: &Pool,
        threads: Out<Handle<Thread>>,
        most: usize,
        context: Context,
    ) -> Result<usize, Error> {
        let (_ban, pop_many, mut count) = (no_suspend(), self.newer.pop_many.ok_or(Error::POOL)?, 0);
        if most > 0 {
            pop_many(Handle::of(pool), threads, most, &mut count, context);
        }
        Ok(count)
    }

    pub(super) fn check_push_many(&self) -> Status {
        Error::POOL.unless(self.newer.push_many.is_some() || self.is_older())
    }

    pub(super) fn push_many(&self, pool: &Pool, units: &[Unit], context: Context) {
        let (_ban, pool) = (no_suspend(), pool.share());
        if let Some(push_many) = self.newer.push_many.filter(|_| !units.is_empty()) {
            push_many(Handle::of(&pool), units.as_ptr(), units.len(), context);
        }
        units.iter().for_each(|_| pool.queue.note(true, false));
    }

    pub(super) fn remove(&self, pool: &Pool, unit: Unit) -> Status {
        let _ban = no_suspend();
        self.older.remove.ok_or(Error::POOL)?(Handle::of(pool), unit)
    }

    pub(super) fn remove_if_present(&self, pool: &Pool, thread: &Thread) -> Result<Option<Ready>, Error> {
        let (is_in_pool, _) = self.older.is_in_pool.zip(self.older.remove).ok_or(Error::POOL)?;
        let unit = thread.unit();
        if !bool::from(is_in_pool(unit)) || thread.state() != State::Ready {
            return Ok(None);
        }
        self.remove(pool, unit).map(|()| ready(unit))
    }

    /// Passes the program's own function and argument on, if the pool takes that style. Returns whether it does.
    pub(super) fn print_threads(&self, pool: &Pool, argument: *mut c_void, print: Visit<Handle<Thread>>) -> bool {
        let Some(print_all) = self.newer.print_all else { return false };
        print_all(Handle::of(pool), argument, print);
        true
    }

    pub(super) fn for_each(&self, pool: &Pool, mut visit: &mut dyn FnMut(Handle<Thread>)) -> Status {
        extern "C" fn visit_thread(visit: *mut c_void, thread: Handle<Thread>) {
            // SAFETY: the pool passes back the argument below.
            (unsafe { &mut *visit.cast::<&mut dyn FnMut(Handle<Thread>)>() })(thread);
        }
        extern "C" fn visit_unit(visit: *mut c_void, unit: Unit) {
            visit_thread(visit, unit.thread().unwrap_or(Handle::NULL));
        }
        let (pool, visit) = (Handle::of(pool), ptr::from_mut(&mut visit).cast());
        either!(self: print_all => print_all(pool, visit, visit_thread), print_all => _ = print_all(pool, visit, visit_unit))
            .ok_or(Error::POOL)
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_create(definition: Handle<Definition>, config: Handle<PoolConfig>, handle: Out<Of>) -> Status {
    handle.set(Handle::NULL)?;
    let older = older_part(definition)?;
    let (access, newer) = match newer_style(definition) {
        Ok(definition) => (Access::Mpmc, definition.newer.get()),
        Err(incomplete) => {
            let Older { create_unit: Some(_), get_size: Some(_), push: Some(_), pop: Some(_), .. } = older else {
                return Err(incomplete);
            };
            (Access::from_c(older.access)?, Newer::default())
        }
    };
    reserve::check()?;
    let is_automatic = config.optional().and_then(PoolConfig::automatic).unwrap_or(false);
    let pool = Pool::new(Storage::User(Box::new(UserPool { older, newer })), access, is_automatic);
    let config = Handle::maybe(config.optional());
    newer
        .init
        .or(older.init)
        .map_or(Ok(()), |init| init(Handle::of(&pool), config))
        .inspect_err(|_| _ = Pool::release(&pool))?;
    handle.set(Handle::of(&pool))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_user_def_create(
    create_unit: Option<CreateUnit>,
    free_unit: Option<FreeUnit>,
    is_empty: Option<IsEmpty>,
    pop: Option<Pop>,
    push: Option<Push>,
    definition: Out<Handle<Definition>>,
) -> Status {
    definition.create(|| {
        Error::INV_ARG.unless(create_unit.is_some() && is_empty.is_some() && pop.is_some() && push.is_some())?;
        // SAFETY: all zero is an older definition with no functions.
        let older = Older { access: NEWER, ..unsafe { std::mem::zeroed() } };
        Ok(Definition {
            older,
            newer: Newer { create_unit, free_unit, is_empty, pop, push, ..Newer::default() }.into(),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_user_def_free(definition: Out<Handle<Definition>>) -> Status {
    newer_style(definition.get()?)?;
    definition.free()
}
