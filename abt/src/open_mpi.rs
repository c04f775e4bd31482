//! Open MPI's yield after every unlock, taken as a hint.
//!
//! Obeying it costs about eleven switches a round trip. Worse, one of them falls between Open MPI's test of how many
//! threads poll the network and its increment, so that nearly every waiter becomes a poller. So a ULT's yield that follows
//! its unlock does nothing, if Open MPI's own code makes it.
//!
//! After a long run of such yields with no other suspension between, one is obeyed, so that a loop which spins on a lock
//! stays live. To Open MPI that is a long preemption just after an unlock, and its `MPI_Probe` still reads the message
//! then. So its run is as long as can be. A program's own yields are skipped only if the user asks, and in short runs.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};

use crate::{caller, runtime};

static HINTING: AtomicBool = AtomicBool::new(false);

/// The [`Segment`]s from which yields have come, since asking the loader takes its lock. Zero follows the last.
static KNOWN: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];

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
        let skips = (Self::UNLOCKED..Self::LONG_RUN).contains(&hints)
            && (is_in_open_mpi(site) || hints < Self::SHORT_RUN && setting() == Some(true));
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
    if let Ok(Hints(hints)) = caller::thread().map(|thread| thread.hints()) {
        hints.store(hints.load(Relaxed) | Hints::UNLOCKED, Relaxed);
    }
}

fn setting() -> Option<bool> {
    runtime::globals().map_or(Some(false), |globals| globals.skips_unlock_yields)
}

/// Decides whether yields may be hints. Open MPI may be loaded after `ABT_init`, and then makes a key as it starts.
pub fn detect() {
    for known in &KNOWN {
        known.store(0, Relaxed);
    }
    let is_loaded = || find_segment(|path, _| path.contains("/libopen-pal")).is_some() || symbol(c"opal_progress") != 0;
    HINTING.store(setting().unwrap_or_else(is_loaded), Relaxed);
}

/// A loaded part of some object, in one word: its first page, how many pages it has, and whether it is Open MPI's.
#[derive(Clone, Copy)]
struct Segment(u64);

impl Segment {
    /// No page is smaller, so two objects never share this much.
    const PAGE: usize = 4096;
    const LENGTH_BITS: u32 = 23;

    fn new(bytes: Range<usize>, is_open_mpi: bool) -> Self {
        let (first, end) = (bytes.start / Self::PAGE, bytes.end.div_ceil(Self::PAGE));
        let length = (end - first).min((1 << Self::LENGTH_BITS) - 1);
        Self(((first << Self::LENGTH_BITS | length) << 1 | usize::from(is_open_mpi)) as u64)
    }

    fn contains(self, address: usize) -> bool {
        let (first, length) = (self.0 >> 1 >> Self::LENGTH_BITS, self.0 >> 1 & ((1 << Self::LENGTH_BITS) - 1));
        ((address / Self::PAGE) as u64).wrapping_sub(first) < length
    }

    fn is_open_mpi(self) -> bool {
        self.0 & 1 != 0
    }
}

#[inline(never)]
fn is_in_open_mpi(address: usize) -> bool {
    let mut slots = KNOWN.iter().map(|slot| (slot, Segment(slot.load(Relaxed))));
    let (slot, known) =
        slots.find(|(_, known)| known.0 == 0 || known.contains(address)).unwrap_or((&KNOWN[0], Segment(0)));
    if known.0 != 0 {
        return known.is_open_mpi();
    }
    let segment = ask_loader(address);
    slot.store(segment.0, Relaxed);
    segment.is_open_mpi()
}

/// A library is Open MPI's by its name, which finds a private `dlopen` too, or by a symbol, which finds a renamed one.
/// The program itself has no name here, and is never Open MPI's, even if that is linked into it.
#[cold]
fn ask_loader(address: usize) -> Segment {
    let Some((path, bytes)) = find_segment(|_, bytes| bytes.contains(&address)) else {
        return Segment::new(address..address + 1, false);
    };
    let has_name = ["/libmpi.", "/libopen-pal", "/mca_", "/libmca_"].iter().any(|name| path.contains(name));
    let has_symbol = || [c"opal_progress", c"ompi_mpi_init"].iter().any(|name| bytes.contains(&symbol(name)));
    Segment::new(bytes.clone(), has_name || !path.is_empty() && has_symbol())
}

/// A global symbol's address, or zero. The program's next `dlerror` does not hear of a miss.
fn symbol(name: &CStr) -> usize {
    // SAFETY: the symbol is only looked up, and the error's text is not read.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        address.addr()
    }
}

/// The first loaded segment that is `wanted`, as its object's path and its addresses.
fn find_segment(wanted: impl Fn(&str, &Range<usize>) -> bool) -> Option<(String, Range<usize>)> {
    unsafe extern "C" fn collect(object: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object with a name and that many headers, and passes our pointer back.
        let (object, path, headers, all) = unsafe {
            let object = &*object;
            let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (object, CStr::from_ptr(object.dlpi_name).to_string_lossy(), headers, &mut *all.cast::<Vec<_>>())
        };
        for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
            let start = object.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            all.push((path.to_string(), start..start + header.p_memsz as usize));
        }
        0
    }
    let mut all = Vec::<(String, Range<usize>)>::new();
    // SAFETY: the callback has the expected signature, and `all` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut all).cast()) };
    all.into_iter().find(|(path, bytes)| wanted(path, bytes))
}
