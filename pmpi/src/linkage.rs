//! What the dynamic linker tells: how the program came by the runtime, and whose code makes a call.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::{mem, ptr, slice};

use crate::slots::Slots;

const DT_NEEDED: i64 = 1;
const DT_STRTAB: i64 = 5;

/// An entry of an object's dynamic section.
#[repr(C)]
struct Dynamic {
    tag: i64,
    value: usize,
}

/// Whether the program runs ULTs, or is linked to a library that can. Merely preloading this one does not count.
pub fn has_runtime() -> bool {
    let is_runtime = |name: &[u8]| name.starts_with(b"libabt.so") || name.starts_with(b"libroving_pmpi.so");
    // SAFETY: an object stays loaded during its visit.
    roving::Runtime::is_running() || any_object(|object| unsafe { needs(object, is_runtime) })
}

fn any_object<F: FnMut(&libc::dl_phdr_info) -> bool>(mut is_wanted: F) -> bool {
    unsafe extern "C" fn visit<F>(object: *mut libc::dl_phdr_info, _: usize, is_wanted: *mut c_void) -> c_int
    where
        F: FnMut(&libc::dl_phdr_info) -> bool,
    {
        // SAFETY: the dynamic linker describes an object, and passes the closure on.
        unsafe { (*is_wanted.cast::<F>())(&*object) }.into()
    }
    // SAFETY: the visitor's data is of its type. The walk ends with the first result that is not zero.
    unsafe { libc::dl_iterate_phdr(Some(visit::<F>), (&raw mut is_wanted).cast()) != 0 }
}

/// # Safety
///
/// The object must be loaded.
unsafe fn needs(object: &libc::dl_phdr_info, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
    let base = object.dlpi_addr as usize;
    // SAFETY: a loaded object's headers, dynamic section and strings are mapped, and laid out as ELF says.
    unsafe {
        let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let Some(section) = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC) else { return false };
        let first = ptr::with_exposed_provenance::<Dynamic>(base.wrapping_add(section.p_vaddr as usize));
        let entries = (0..).map(|index| &*first.add(index)).take_while(|entry| entry.tag != 0);
        let Some(strings) = entries.clone().find(|entry| entry.tag == DT_STRTAB) else { return false };
        // The address has been relocated, unless the section is read-only.
        let strings = if strings.value < base { base + strings.value } else { strings.value };
        let name = |entry: &Dynamic| CStr::from_ptr(ptr::with_exposed_provenance::<c_char>(strings + entry.value));
        entries.filter(|entry| entry.tag == DT_NEEDED).any(|entry| is_wanted(name(entry).to_bytes()))
    }
}

/// Fails if the program's `ABT_*` calls go to another copy of the runtime, whose ULTs we would take for OS threads.
pub fn check_one_runtime() -> Result<(), String> {
    // SAFETY: the name is a C string.
    let theirs = object_at(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"ABT_init".as_ptr()) });
    match (theirs, object_at(check_one_runtime as *const c_void)) {
        (Some(theirs), Some(ours)) if theirs.dli_fbase != ours.dli_fbase => Err(format!(
            "the program's ULTs come from {}, where the interposer cannot see them; \
             put -lroving_pmpi before -labt or in its place, or start the program with `roving exec`",
            // SAFETY: `dladdr` gives a C string, and that object stays loaded.
            unsafe { CStr::from_ptr(theirs.dli_fname) }.to_string_lossy()
        )),
        _ => Ok(()),
    }
}

fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
    // SAFETY: null pointers make a valid `Dl_info`, and `dladdr` takes any address.
    unsafe {
        let mut object = mem::zeroed();
        (libc::dladdr(address, &mut object) != 0).then_some(object)
    }
}

/// Whose code an address is in.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Owner {
    /// The MPI library, or one of Open MPI's components.
    Mpi,
    /// The library of MPI 2's C++ classes.
    CxxBinding,
    /// The program, with its Fortran bindings and its profilers.
    Program,
}

/// Few libraries call MPI, so each is looked up once. Any beyond these are looked up at each call.
static CALLERS: Slots<(Range<usize>, Owner)> = Slots::new();

#[inline]
pub fn owner_of(address: usize) -> Owner {
    let known = CALLERS.iter().find(|(code, _)| code.contains(&address));
    known.map_or_else(|| find_owner(address), |&(_, owner)| owner)
}

#[cold]
fn find_owner(address: usize) -> Owner {
    // Neither we nor a profiler define this function. Naming it also keeps the MPI among the libraries that we need.
    let (in_mpi, mut found) = ((mpi::ffi::PMPI_Wtick as *const c_void).addr(), None);
    any_object(|object| {
        // SAFETY: a loaded object's headers and name are mapped.
        let (headers, path) = unsafe {
            (slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()), CStr::from_ptr(object.dlpi_name))
        };
        let span = |header: &libc::Elf64_Phdr| {
            let start = (object.dlpi_addr as usize).wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        };
        let mut segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(span);
        let Some(code) = segments.find(|segment| segment.contains(&address)) else { return false };
        let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let is_one_of = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start.as_bytes()));
        let owner = if code.contains(&in_mpi) || is_one_of(&["mca_", "libmca_"]) {
            Owner::Mpi
        } else if is_one_of(&["libmpicxx.", "libmpichcxx.", "libmpi_cxx."]) {
            Owner::CxxBinding
        } else {
            Owner::Program
        };
        found = Some((code, owner));
        true
    });
    let Some(found) = found else { return Owner::Program };
    CALLERS.find_or_fill(found.clone(), |known| *known == found);
    found.1
}

/// Whether the next definitions of a call's `MPI_` and `PMPI_` names are a profiler's and somebody else's.
pub fn is_profiler(plain: *const c_void, profiled: *const c_void) -> bool {
    let base_of = |function| object_at(function).map(|object| object.dli_fbase);
    owner_of(plain.addr()) != Owner::Mpi && base_of(plain) != base_of(profiled)
}
