//! Spawning and joining with no pool or stream. These are the Rust interface's ULTs, which stay on their first worker.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use roving_ult::ext::Ult;
use roving_ult::{Builder, JoinHandle, SpawnError};

use super::unfinished::Unfinished;
use super::{Argument, Body, Errno, Outcome};
use crate::ffi::Out;
use crate::runtime::report;
use crate::{caller, reserve};

/// A `roving_ult *`, which is the address of the ULT's descriptor.
type Handle = Option<NonNull<Ult>>;

#[unsafe(no_mangle)]
extern "C" fn roving_spawn(body: Option<Body>, argument: *mut c_void, handle: Out<Handle>) -> Outcome {
    handle.set_if_given(None);
    let (body, argument) = (body.ok_or(Errno::INVALID)?, Argument(argument));
    reserve::check().map_err(|_| Errno::NO_RESOURCES)?;
    let counted = Unfinished::admit();
    let life = move || {
        body(argument);
        drop(counted);
    };
    let ult = Builder::new().spawn_with_own_modes(life).map_err(refusal)?;
    if handle.is_given() {
        handle.set_if_given(Some(ult.into_raw()));
    }
    Ok(())
}

#[cold]
fn refusal(error: SpawnError) -> Errno {
    match error {
        SpawnError::NoRuntime => report(
            Errno::NOT_PERMITTED,
            "cannot spawn: no runtime is running; call roving_start first, or in C++ make a roving::runtime",
        ),
        SpawnError::Resources(_) => report(Errno::NO_RESOURCES, error),
        _ => report(Errno::NOT_PERMITTED, error),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roving_join(ult: Handle) -> Outcome {
    let ult = ult.ok_or(Errno::INVALID)?;
    if caller::core().is_some_and(|caller| ptr::eq(caller, ult.as_ptr())) {
        return Err(Errno::new(libc::EDEADLK));
    }
    // SAFETY: `roving.h` asks for a handle from `roving_spawn` that has been neither joined nor detached.
    let ult = unsafe { JoinHandle::from_raw(ult) };
    // A C function cannot have panicked.
    let _ = ult.join();
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roving_detach(ult: Handle) -> Outcome {
    let ult = ult.ok_or(Errno::INVALID)?;
    // SAFETY: as in `roving_join`.
    drop(unsafe { JoinHandle::from_raw(ult) });
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn roving_yield() {
    roving_ult::yield_now();
}

/// The primary ULT goes by its OS thread, so that starting and stopping the runtime do not change who it is.
#[unsafe(no_mangle)]
extern "C" fn roving_self_id() -> usize {
    match caller::core() {
        Some(ult) if !roving_ult::is_primary() => ult.id(),
        // SAFETY: `pthread_self` has no preconditions.
        _ => unsafe { libc::pthread_self() as usize },
    }
}
