//! Open MPI's yield after every unlock, taken as a hint.
//!
//! Obeying it costs about eleven switches a round trip. Worse, one of them falls between Open MPI's test of how many
//! threads poll the network and its increment, so that nearly every waiter becomes a poller. While Open MPI is loaded,
//! a ULT's yield that follows its unlock therefore does nothing. After a long run of such yields with no other
//! suspension between, one is obeyed, so that a loop which spins on a lock stays live.
//!
//! The run is far longer if the yields come from Open MPI's own code, which does not spin that way. To it, one yield
//! obeyed among many skipped is a long preemption just after an unlock, and its `MPI_Probe` still reads the message then.

use std::ffi::{CStr, c_int, c_void};
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize};

use crate::thread::Thread;
use crate::{caller, runtime};

static HINTING: AtomicBool = AtomicBool::new(false);

/// Asking the loader takes its lock, so its answers are kept: a page's address, plus one if it is Open MPI's.
static KNOWN_PAGES: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; _];
/// No page is smaller, so two objects never share this much.
const PAGE: usize = 4096;

/// One ULT's recent unlocks and yields: a flag, and below it how many yields in a row were skipped.
pub struct Hints<'a>(pub &'a AtomicU16);

impl Hints<'_> {
    const UNLOCKED: u16 = 0x8000;
    /// The hints at which a program's run ends, and at which Open MPI's does.
    const SHORT_RUN: u16 = Self::UNLOCKED + 127;
    const LONG_RUN: u16 = u16::MAX;

    /// Whether the yield that the ULT is making, from the code at `site`, can be skipped.
    #[inline(always)]
    pub fn skips_yield(&self, site: usize) -> bool {
        let hints = self.0.load(Relaxed);
        let skips = (Self::UNLOCKED..Self::LONG_RUN).contains(&hints) && (hints != Self::SHORT_RUN || owns(site));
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
    if is_hinting() {
        mark_unlock();
    }
}

#[inline(never)]
fn mark_unlock() {
    if let Ok(Hints(hints)) = caller::thread().map(Thread::hints) {
        hints.store(hints.load(Relaxed) | Hints::UNLOCKED, Relaxed);
    }
}

/// Decides whether yields are hints. Open MPI may be loaded after `ABT_init`, and then makes a key as it starts.
pub fn detect() {
    KNOWN_PAGES.iter().for_each(|known| known.store(0, Relaxed));
    let wanted = runtime::globals().map_or(Some(false), |globals| globals.skips_unlock_yields);
    HINTING.store(wanted.unwrap_or_else(is_loaded), Relaxed);
}

/// By its library's name, which finds a private `dlopen` too, or else by a symbol, which finds a renamed one.
fn is_loaded() -> bool {
    // SAFETY: the symbol is only looked up.
    let has_symbol = || unsafe { !libc::dlsym(libc::RTLD_DEFAULT, c"opal_progress".as_ptr()).is_null() };
    any_object(&|path, _| path.contains("libopen-pal")) || has_symbol()
}

/// Whether `address` is in one of Open MPI's libraries or plug-ins.
#[cold]
fn owns(address: usize) -> bool {
    let (page, slot) = (address & !(PAGE - 1), &KNOWN_PAGES[address / PAGE % KNOWN_PAGES.len()]);
    let known = slot.load(Relaxed);
    if known & !1 == page {
        return known != page;
    }
    let is_owned = ask_loader(address);
    slot.store(page + usize::from(is_owned), Relaxed);
    is_owned
}

fn ask_loader(address: usize) -> bool {
    any_object(&|path, object| {
        // SAFETY: the loader gives that many program headers.
        let segments = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let offset = (address as u64).wrapping_sub(object.dlpi_addr);
        segments.iter().any(|part| part.p_type == libc::PT_LOAD && offset.wrapping_sub(part.p_vaddr) < part.p_memsz)
            && ["/libmpi.", "/libopen-pal", "/mca_"].iter().any(|name| path.contains(name))
    })
}

type Test<'a> = &'a dyn Fn(&str, &libc::dl_phdr_info) -> bool;

/// Whether `test` holds for the path and description of any loaded object.
fn any_object(mut test: Test<'_>) -> bool {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, test: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, whose name is null or a C string, and passes our pointer back.
        unsafe {
            let path = (*object).dlpi_name.as_ref().map(|name| CStr::from_ptr(name).to_string_lossy());
            path.is_some_and(|path| (*test.cast::<Test<'_>>())(&path, &*object)).into()
        }
    }
    // SAFETY: the callback has the expected signature, and `test` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut test).cast()) != 0 }
}
