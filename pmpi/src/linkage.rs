//! How the program came by the runtime, as the dynamic linker tells it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr, slice};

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
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        let is_runtime = |name: &[u8]| name.starts_with(b"libabt.so") || name.starts_with(b"libroving_pmpi.so");
        // SAFETY: the dynamic linker keeps the object loaded during the visit.
        unsafe { needs(&*object, is_runtime) }.into()
    }
    // SAFETY: the visitor has no data. The walk ends with the first result that is not zero.
    roving::Runtime::is_running() || unsafe { libc::dl_iterate_phdr(Some(visit), ptr::null_mut()) } != 0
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
