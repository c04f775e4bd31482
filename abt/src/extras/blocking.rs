//! Service threads, and the other ways to block without holding up a stream.

use std::ffi::{c_char, c_int, c_void};
use std::os::fd::BorrowedFd;

use roving::ServiceHandle;
use roving::io::Interest;

use super::{Argument, Body, Errno, Outcome, string, timeout};
use crate::ffi::Out;

#[unsafe(no_mangle)]
unsafe extern "C" fn roving_service_spawn(
    name: *const c_char,
    body: Option<Body>,
    argument: *mut c_void,
    service: Out<*mut ServiceHandle<()>>,
) -> Outcome {
    let (body, argument) = (body.filter(|_| service.is_given()).ok_or(Errno::INVALID)?, Argument(argument));
    // SAFETY: `roving.h` asks for a string.
    let name = unsafe { string(name) }.ok_or(Errno::INVALID)?;
    service.set_if_given(Box::into_raw(Box::new(roving::spawn_service(&name, move || body(argument))?)));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn roving_service_join(service: Option<Box<ServiceHandle<()>>>) -> Outcome {
    // A C function cannot have panicked.
    let _ = service.ok_or(Errno::INVALID)?.join();
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn roving_offload(body: Option<Body>, argument: *mut c_void) -> Outcome {
    let (body, argument) = (body.ok_or(Errno::INVALID)?, Argument(argument));
    Ok(roving::try_blocking(move || body(argument))?)
}

#[unsafe(no_mangle)]
extern "C" fn roving_fd_wait(fd: c_int, events: c_int, seconds: f64) -> Outcome {
    const EITHER: i16 = libc::POLLIN | libc::POLLOUT;
    let interest = match events.try_into() {
        Ok(libc::POLLIN) => Interest::READ,
        Ok(libc::POLLOUT) => Interest::WRITE,
        Ok(EITHER) => Interest::READ | Interest::WRITE,
        _ => return Err(Errno::INVALID),
    };
    if fd < 0 {
        return Err(Errno::new(libc::EBADF));
    }
    // SAFETY: the caller keeps the descriptor open, and one that is not open only makes `poll` fail.
    roving::io::wait(unsafe { BorrowedFd::borrow_raw(fd) }, interest, timeout(seconds)?)?;
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn roving_sleep(seconds: f64) -> Outcome {
    roving_ult::sleep(timeout(seconds)?.ok_or(Errno::INVALID)?);
    Ok(())
}
