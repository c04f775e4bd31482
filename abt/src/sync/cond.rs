//! `ABT_cond`.

use std::time::Instant;

use roving_sync::Condvar;

use super::memory::{Memory, Zeroable};
use super::mutex::Mutex;
use super::refuse_tasklet;
use crate::caller;
use crate::ffi::{Error, Handle, Kind, Out, Status, actions, object};
use crate::sched::Run;
use crate::thread::Router;
use crate::time::deadline_at;
use crate::tool::{SyncKind, waiting_on};

type Cond = Memory<Condvar>;

// SAFETY: `roving-sync` promises this of its primitives.
unsafe impl Zeroable for Condvar {}

object!(Cond, Kind::Cond, Error::INV_COND);

#[inline(always)]
fn wait(cond: &Cond, mutex: &Mutex, deadline: Option<Instant>) -> Status {
    // SAFETY: `lend` has checked that the mutex is locked.
    let notified = waiting_on(SyncKind::Cond, cond, || mutex.lend(|held| unsafe { cond.wait_raw(held, deadline) }))?;
    Error::COND_TIMEDOUT.unless(notified)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_cond_create(created: Out<Handle<Cond>>) -> Status {
    created.create(|| Ok(Cond::new(0)))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_cond_free(cond: Out<Handle<Cond>>) -> Status {
    Error::COND.unless(!cond.get()?.get()?.has_waiters())?;
    cond.free()
}

#[unsafe(no_mangle)]
extern "C" fn ABT_cond_wait(cond: Handle<Cond>, mutex: Handle<Mutex>) -> Status {
    #[inline(never)]
    extern "C" fn in_general(cond: Handle<Cond>, mutex: Handle<Mutex>) -> Status {
        refuse_tasklet(Error::COND)?;
        wait(cond.get()?, mutex.get()?, None)
    }
    if let (Some(cond), Some(mutex)) = (cond.optional(), mutex.optional())
        && let Some(held) = mutex.plain().filter(|held| held.is_locked())
        && let Some(worker) = caller::worker().filter(|worker| !worker.running().is_inside_wait())
        && let Some(next) = Run::picking(worker).and_then(|run| run.first.take(worker))
    {
        // SAFETY: a scheduler picks only for pooled units, and the C caller answers for the critical section.
        unsafe { worker.park_and_unlock::<Router>(cond, held, Some(next)) };
        return if held.lock_uncontended() { Ok(()) } else { mutex.lock_slow() };
    }
    roving_pthread::cold_path();
    in_general(cond, mutex)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_cond_timedwait(cond: Handle<Cond>, mutex: Handle<Mutex>, time: Option<&libc::timespec>) -> Status {
    wait(cond.get()?, mutex.get()?, deadline_at(time)?)
}

actions! {
    ABT_cond_signal(cond: Cond) = cond.notify_one();
    ABT_cond_broadcast(cond: Cond) = cond.notify_all();
}
