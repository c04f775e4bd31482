//! Has `dlopen` of `libabt.so.1` give the interposer, so that `dlsym` finds the runtime whose ULTs we know.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};

use roving_mpi::raw::Next;

/// It comes back in two registers.
#[repr(C)]
struct Onward {
    path: *const c_char,
    dlopen: *mut c_void,
}

unsafe extern "C" fn redirect(path: *const c_char) -> Onward {
    static DLOPEN: Next = Next::new("dlopen\0");

    // SAFETY: a path that is not null is a C string.
    let text = if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() };
    let is_runtime = text.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(b"libabt.so"));
    Onward { path: if is_runtime { c"libroving_pmpi.so".as_ptr() } else { path }, dlopen: DLOPEN.address() }
}

/// It ends in a jump, since the real one searches the run path of whichever library its return address is in.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("push rsi", "call {}", "pop rsi", "mov rdi, rax", "jmp rdx", sym redirect);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("stp x1, x30, [sp, #-16]!", "bl {}", "mov x16, x1", "ldp x1, x30, [sp], #16", "br x16", sym redirect);
}
