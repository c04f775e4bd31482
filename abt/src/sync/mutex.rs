//! `ABT_mutex` and its attributes.

use std::cell::Cell;

use roving_sync::wait::host::yield_waiting;
use roving_sync::wait::{WaitClass, WaitKind};
use roving_sync::{RawMutex, RawReentrantMutex};

use super::memory::{Memory, Zeroable};
use crate::ffi::{Bool, Error, Handle, Kind, Out, Status, actions, object};
use crate::stream::Stream;
use crate::tool::{SyncKind, waiting_on};
use crate::{caller, open_mpi};

static CONTENDED: WaitKind = WaitKind::on_object("mutex", WaitClass::Other);

/// An `ABT_mutex`. Its first `int` says whether it is recursive, and so which primitive follows.
pub type Mutex = Memory<Either<'static>>;

pub enum Either<'m> {
    Plain(&'m RawMutex),
    Recursive(&'m RawReentrantMutex),
}

// SAFETY: `roving-sync` promises this of its primitives.
unsafe impl Zeroable for RawMutex {}
// SAFETY: as above.
unsafe impl Zeroable for RawReentrantMutex {}

object!(Mutex, Kind::Mutex, Error::INV_MUTEX, free: ABT_mutex_free);

impl Mutex {
    #[inline(always)]
    fn is_recursive(&self) -> bool {
        self.first != 0
    }

    #[inline(always)]
    fn primitive(&self) -> Either<'_> {
        // SAFETY: the first `int` never changes, so the choice is always the same.
        unsafe { if self.is_recursive() { Either::Recursive(self.view()) } else { Either::Plain(self.view()) } }
    }

    #[inline(always)]
    fn try_lock(&self) -> bool {
        match self.primitive() {
            Either::Plain(mutex) => mutex.try_lock(),
            Either::Recursive(mutex) => mutex.try_lock(),
        }
    }

    #[inline(always)]
    pub(super) fn plain(&self) -> Option<&RawMutex> {
        if let Either::Plain(mutex) = self.primitive() { Some(mutex) } else { None }
    }

    /// Here and in `unlock`, a slow path that cannot unwind is a tail call, so the fast one saves no register.
    #[inline(always)]
    fn lock(&self) -> Status {
        let is_done = !Stream::primary_needs_turns() && self.plain().is_some_and(RawMutex::lock_uncontended);
        if is_done { Ok(()) } else { self.lock_slow() }
    }

    #[inline(never)]
    pub(super) extern "C" fn lock_slow(&self) -> Status {
        take_turns_with_primary();
        waiting_on(SyncKind::Mutex, self, || {
            if self.plain().is_some_and(RawMutex::is_locked) && is_turn_to_yield() {
                yield_waiting(&CONTENDED.on(self));
            }
            match self.primitive() {
                Either::Plain(mutex) => mutex.lock(),
                Either::Recursive(mutex) => mutex.lock(),
            }
        });
        Ok(())
    }

    #[inline(always)]
    fn unlock(&self) -> Status {
        // SAFETY: the C caller answers for the critical section.
        let is_done = !open_mpi::is_hinting() && self.plain().is_some_and(|held| unsafe { held.unlock_uncontended() });
        if is_done { Ok(()) } else { self.unlock_slow() }
    }

    /// Anybody may unlock. Even a recursive mutex cannot ask for its owner: Open MPI holds one across `ABT_init`, which
    /// turns the owner from an OS thread into a ULT.
    #[inline(never)]
    extern "C" fn unlock_slow(&self) -> Status {
        // SAFETY: the mutex is locked where that matters, and the C caller answers for the critical section.
        let was_locked = unsafe {
            match self.primitive() {
                Either::Plain(mutex) => mutex.unlock_if_locked(),
                Either::Recursive(mutex) => mutex.is_locked().then(|| mutex.unlock()).is_some(),
            }
        };
        open_mpi::note_unlock();
        Error::MUTEX.unless(was_locked)
    }

    /// Lends the locked mutex to a wait that unlocks it and locks it again.
    #[inline(always)]
    pub(super) fn lend<R>(&self, wait: impl FnOnce(&RawMutex) -> R) -> Result<R, Error> {
        match self.primitive() {
            Either::Plain(mutex) if mutex.is_locked() => Ok(wait(mutex)),
            // SAFETY: it is locked, `wait` returns with it locked, and a panic aborts.
            Either::Recursive(mutex) if mutex.is_locked() => Ok(unsafe { mutex.with_unowned(wait) }),
            _ => Err(Error::MUTEX),
        }
    }
}

/// Returns whether the primary ULT needs the caller's stream, and the caller can let it have turns.
#[inline(always)]
fn take_turns_with_primary() -> bool {
    if !Stream::primary_needs_turns() {
        return false;
    }
    let home = Stream::current().filter(|stream| stream.is_primary);
    let Some((home, worker)) = home.zip(caller::worker()) else { return false };
    home.take_turns_with_primary(worker.running());
    true
}

/// Whether a caller that finds a mutex busy should let other ULTs run first. Each ask spends from the budget.
///
/// MPICH's `MPI_Iprobe` loops poll under one lock and never yield, while the ULT that drives progress waits its turn. On
/// Argobots that one gets a stream because a poller suspends whenever it finds the lock busy.
/// Our mutex spins briefly instead.
fn is_turn_to_yield() -> bool {
    caller::worker().is_some_and(|worker| !worker.spend())
}

/// An `ABT_mutex_attr`.
struct Attributes {
    recursive: Cell<bool>,
}

object!(Attributes, Kind::MutexAttr, Error::INV_MUTEX_ATTR, free: ABT_mutex_attr_free);

#[unsafe(no_mangle)]
extern "C" fn ABT_mutex_create(created: Out<Handle<Mutex>>) -> Status {
    ABT_mutex_create_with_attr(Handle::NULL, created)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_mutex_create_with_attr(attributes: Handle<Attributes>, created: Out<Handle<Mutex>>) -> Status {
    let recursive = attributes.optional().is_some_and(|attributes| attributes.recursive.get());
    created.create(|| Ok(Mutex::new(recursive.into())))
}

// The names with a suffix add only a hint, which Argobots ignores too.
actions! {
    ABT_mutex_lock(mutex: Mutex) = mutex.lock()?;
    ABT_mutex_lock_high(mutex: Mutex) = mutex.lock()?;
    ABT_mutex_lock_low(mutex: Mutex) = mutex.lock()?;
    ABT_mutex_unlock(mutex: Mutex) = mutex.unlock()?;
    ABT_mutex_unlock_de(mutex: Mutex) = mutex.unlock()?;
    ABT_mutex_unlock_se(mutex: Mutex) = mutex.unlock()?;
}

#[unsafe(no_mangle)]
extern "C" fn ABT_mutex_trylock(mutex: Handle<Mutex>) -> Status {
    Error::MUTEX_LOCKED.unless(mutex.get()?.try_lock())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_mutex_spinlock(mutex: Handle<Mutex>) -> Status {
    let mutex = mutex.get()?;
    // Either of two ULTs that take turns may be the holder.
    while take_turns_with_primary() {
        if mutex.try_lock() {
            return Ok(());
        }
    }
    let _keep_the_stream = roving_ult::no_suspend();
    mutex.lock()
}

#[unsafe(no_mangle)]
extern "C" fn ABT_mutex_equal(first: Handle<Mutex>, second: Handle<Mutex>, answer: Out<Bool>) -> Status {
    answer.set((first == second).into())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_mutex_get_attr(mutex: Handle<Mutex>, created: Out<Handle<Attributes>>) -> Status {
    let recursive = mutex.get()?.is_recursive().into();
    created.create(|| Ok(Attributes { recursive }))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_mutex_attr_create(created: Out<Handle<Attributes>>) -> Status {
    created.create(|| Ok(Attributes { recursive: false.into() }))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_mutex_attr_set_recursive(attributes: Handle<Attributes>, recursive: Bool) -> Status {
    attributes.get()?.recursive.set(recursive.into());
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_mutex_attr_get_recursive(attributes: Handle<Attributes>, recursive: Out<Bool>) -> Status {
    recursive.set(attributes.get()?.recursive.get().into())
}
