//! Dumps and counters.

use std::io;

use roving::diagnosis;

use super::{Errno, Outcome};
use crate::ffi::Out;

#[unsafe(no_mangle)]
unsafe extern "C" fn roving_dump(out: *mut libc::FILE) -> Outcome {
    if out.is_null() {
        return Err(Errno::INVALID);
    }
    let text = diagnosis::dump();
    // SAFETY: `roving.h` asks for an open stream.
    let is_written =
        unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), out) == text.len() && libc::fflush(out) == 0 };
    if is_written { Ok(()) } else { Err(io::Error::last_os_error().into()) }
}

#[unsafe(no_mangle)]
extern "C" fn roving_get_counters(out: Out<[u64; 16]>) -> Outcome {
    let counters = out.is_given().then(diagnosis::counters).ok_or(Errno::INVALID)?;
    let known = [counters.switches, counters.steals, counters.parks, counters.stack_bytes];
    out.set_if_given(std::array::from_fn(|index| known.get(index).copied().unwrap_or(0)));
    Ok(())
}
