//! Open MPI's yield after every unlock, taken as a hint.
//!
//! Obeying it costs about eleven switches a round trip. Worse, one of them falls between Open MPI's test of how many
//! threads poll the network and its increment, so that nearly every waiter becomes a poller. While Open MPI is loaded,
//! a ULT's yield that follows its unlock therefore does nothing. After a long run of such yields with no other
//! suspension between, one is obeyed, so that a loop which spins on a lock stays live.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use crate::{caller, runtime};

static HINTING: AtomicBool = AtomicBool::new(false);

/// One ULT's recent unlocks and yields: a flag, and below it how many yields in a row were skipped.
#[derive(Default)]
pub struct Hints(AtomicU8);

impl Hints {
    const UNLOCKED: u8 = 0x80;

    /// Whether the yield that the ULT is making can be skipped.
    #[inline(always)]
    pub fn skips_yield(&self) -> bool {
        let hints = self.0.load(Relaxed);
        let skips = (Self::UNLOCKED..u8::MAX).contains(&hints);
        self.0.store(if skips { hints - Self::UNLOCKED + 1 } else { 0 }, Relaxed);
        skips
    }

    /// The ULT has suspended.
    #[inline(always)]
    pub fn clear(&self) {
        self.0.store(0, Relaxed);
    }
}

#[inline(always)]
pub fn is_hinting() -> bool {
    HINTING.load(Relaxed)
}

/// Ends every unlock.
#[inline(always)]
pub fn note_unlock() {
    #[inline(never)]
    fn mark() {
        if let Ok(thread) = caller::thread() {
            thread.hints.0.store(thread.hints.0.load(Relaxed) | Hints::UNLOCKED, Relaxed);
        }
    }
    if is_hinting() {
        mark();
    }
}

/// Decides whether yields are hints. Open MPI may be loaded after `ABT_init`, and then makes a key as it starts.
pub fn detect() {
    let wanted = runtime::globals().map_or(Some(false), |globals| globals.skips_unlock_yields);
    HINTING.store(wanted.unwrap_or_else(is_loaded), Relaxed);
}

/// By its library's name, which finds a private `dlopen` too, or else by a symbol, which finds a renamed one.
fn is_loaded() -> bool {
    unsafe extern "C" fn is_opal(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, whose name is null or a C string.
        let name = unsafe { (*object).dlpi_name.as_ref().map(|name| CStr::from_ptr(name)) };
        name.is_some_and(|name| name.to_string_lossy().contains("libopen-pal")).into()
    }
    // SAFETY: the callback has the expected signature, and the symbol is only looked up.
    unsafe {
        libc::dl_iterate_phdr(Some(is_opal), std::ptr::null_mut()) != 0
            || !libc::dlsym(libc::RTLD_DEFAULT, c"opal_progress".as_ptr()).is_null()
    }
}
