//! Which OS thread the caller is on, and the calling ULT's name.

use std::ffi::{c_char, c_int};

use roving_ult::ext::Ult;

use super::{Errno, Outcome, string};
use crate::ffi::Out;

#[unsafe(no_mangle)]
extern "C" fn roving_is_thread_main() -> c_int {
    roving_pthread::is_thread_main().into()
}

fn calling_ult<'a>() -> Result<&'a Ult, Errno> {
    crate::caller::core().ok_or(Errno::NOT_PERMITTED)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roving_ult_set_name(name: *const c_char) -> Outcome {
    // SAFETY: `roving.h` asks for a string or null.
    calling_ult()?.set_name(unsafe { string(name) }.map(Into::into));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn roving_ult_get_name(buffer: Out<u8>, size: usize) -> Outcome {
    let name = calling_ult()?.name().unwrap_or_default();
    if name.len() >= size {
        return Err(Errno::new(libc::ERANGE));
    }
    buffer.fill(name.bytes().chain([0])).map_err(|_| Errno::INVALID)
}
