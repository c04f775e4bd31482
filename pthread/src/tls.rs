//! A per-thread pointer that is safe to read on both sides of a context switch.
//!
//! The compiler assumes that a function stays on one OS thread, and may reuse the address of a `thread_local!` after a
//! ULT has moved. Here every access works the address out afresh.

/// Defines a module `$name` with `get` and `set` for a thread-local `*const ()`, which starts null.
///
/// On x86-64 it is two instructions of initial-exec TLS, in a shared library too, where `thread_local!` is a call.
#[cfg(all(target_arch = "x86_64", not(any(roving_loom, all(loom, feature = "loom")))))]
#[doc(hidden)]
#[macro_export]
macro_rules! thread_pointer {
    (@symbol $name:ident) => {
        concat!(env!("CARGO_CRATE_NAME"), ".", env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"),
            ".", stringify!($name))
    };
    ($name:ident) => {
        #[allow(unsafe_code)]
        mod $name {
            ::std::arch::global_asm!(
                ".pushsection .tbss,\"awT\",@nobits",
                ".balign 8",
                concat!(".globl ", $crate::thread_pointer!(@symbol $name)),
                concat!(".hidden ", $crate::thread_pointer!(@symbol $name)),
                concat!(".type ", $crate::thread_pointer!(@symbol $name), ",@tls_object"),
                concat!($crate::thread_pointer!(@symbol $name), ": .zero 8"),
                ".popsection",
            );

            #[inline(always)]
            pub fn get() -> *const () {
                let value;
                // SAFETY: reads this thread's copy of the word above. A context switch clobbers memory, so the
                // compiler cannot carry the result across one.
                unsafe {
                    ::std::arch::asm!(
                        concat!("mov {0}, qword ptr [rip + ", $crate::thread_pointer!(@symbol $name), "@GOTTPOFF]"),
                        "mov {0}, qword ptr fs:[{0}]",
                        out(reg) value,
                        options(nostack, preserves_flags, readonly, pure),
                    );
                }
                value
            }

            #[inline(always)]
            pub fn set(value: *const ()) {
                // SAFETY: writes this thread's copy of the word above, to which no reference exists.
                unsafe {
                    ::std::arch::asm!(
                        concat!("mov {0}, qword ptr [rip + ", $crate::thread_pointer!(@symbol $name), "@GOTTPOFF]"),
                        "mov qword ptr fs:[{0}], {1}",
                        out(reg) _,
                        in(reg) value,
                        options(nostack, preserves_flags),
                    );
                }
            }
        }
    };
}

/// Defines a module `$name` with `get` and `set` for a thread-local `*const ()`, which starts null.
#[cfg(not(all(target_arch = "x86_64", not(any(roving_loom, all(loom, feature = "loom"))))))]
#[doc(hidden)]
#[macro_export]
macro_rules! thread_pointer {
    ($name:ident) => {
        mod $name {
            $crate::shim::thread_local! {
                static POINTER: ::std::cell::Cell<*const ()> = ::std::cell::Cell::new(::std::ptr::null());
            }

            #[inline(never)]
            pub fn get() -> *const () {
                POINTER.try_with(::std::cell::Cell::get).unwrap_or(::std::ptr::null())
            }

            #[inline(never)]
            pub fn set(value: *const ()) {
                POINTER.with(|pointer| pointer.set(value));
            }
        }
    };
}
