//! `ABT_eventual`: an event that carries a copy of some bytes.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::time::Instant;

use roving_sync::Event;

use super::memory::{Memory, Zeroable};
use super::refuse_tasklet;
use crate::ffi::{Bool, Error, Handle, Kind, Out, Status, non_negative, object};
use crate::time::deadline_at;
use crate::tool::{SyncKind, waiting_on};

type Eventual = Memory<State>;

struct State {
    ready: Event,
    /// From `malloc`, since C may keep any type in it, or null if the size is zero. Both are set only at creation.
    buffer: Cell<*mut c_void>,
    size: Cell<usize>,
}

// SAFETY: all zero is an unset event with no buffer.
unsafe impl Zeroable for State {}

object!(Eventual, Kind::Eventual, Error::INV_EVENTUAL);

fn wait(eventual: &Eventual, value: Out<*mut c_void>, deadline: Option<Instant>) -> Status {
    refuse_tasklet(Error::EVENTUAL)?;
    // Another waiter may free the eventual as soon as it is set.
    let buffer = eventual.buffer.get();
    waiting_on(SyncKind::Eventual, eventual, || match deadline {
        Some(deadline) => Error::COND_TIMEDOUT.unless(eventual.ready.wait_until(deadline)),
        None => {
            eventual.ready.wait();
            Ok(())
        }
    })?;
    value.set_if_given(buffer);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_eventual_create(size: c_int, created: Out<Handle<Eventual>>) -> Status {
    let size = non_negative(size)?;
    created.create(|| Ok(Eventual::new(0)))?;
    if size > 0 {
        // SAFETY: `malloc` has no preconditions.
        let buffer = unsafe { libc::malloc(size) };
        if buffer.is_null() {
            return created.free().and(Err(Error::MEM));
        }
        // The state's place depends on the memory's address, so it is filled in only now.
        let eventual = created.get()?.get()?;
        eventual.buffer.set(buffer);
        eventual.size.set(size);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_eventual_free(eventual: Out<Handle<Eventual>>) -> Status {
    // SAFETY: the buffer is null or from `malloc`, and goes with its eventual.
    unsafe { libc::free(eventual.get()?.get()?.buffer.get()) };
    eventual.free()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ABT_eventual_set(eventual: Handle<Eventual>, value: *const c_void, size: c_int) -> Status {
    let eventual = eventual.get()?;
    let size = non_negative(size)?;
    Error::INV_EVENTUAL.unless(size <= eventual.size.get())?;
    Error::INV_ARG.unless(size == 0 || !value.is_null())?;
    // SAFETY: the caller has that many bytes, the buffer has room, and only the setter that wins copies.
    Error::EVENTUAL.unless(eventual.ready.set_after(|| unsafe { value.copy_to(eventual.buffer.get(), size) }))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_eventual_reset(eventual: Handle<Eventual>) -> Status {
    eventual.get()?.ready.reset();
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_eventual_test(eventual: Handle<Eventual>, value: Out<*mut c_void>, ready: Out<Bool>) -> Status {
    let eventual = eventual.get()?;
    let (buffer, is_ready) = (eventual.buffer.get(), eventual.ready.is_set());
    if is_ready {
        value.set_if_given(buffer);
    }
    ready.set(is_ready.into())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_eventual_wait(eventual: Handle<Eventual>, value: Out<*mut c_void>) -> Status {
    wait(eventual.get()?, value, None)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_eventual_timedwait(
    eventual: Handle<Eventual>,
    value: Out<*mut c_void>,
    time: Option<&libc::timespec>,
) -> Status {
    wait(eventual.get()?, value, deadline_at(time)?)
}
