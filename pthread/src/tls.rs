//! A per-thread pointer that is safe to read on both sides of a context switch.
//!
//! The compiler assumes that a function stays on one OS thread, and may reuse the address of a `thread_local!` after a
//! ULT has moved. Here every access works the address out afresh.

/// Defines a module `$name` with `get` and `set` for a thread-local `*const ()`, which starts null.
///
/// On x86-64 it is read at an offset from the thread pointer, in a shared library too, where `thread_local!` is a call.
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

            $crate::define_offset!($name);

            #[inline(always)]
            pub fn get() -> *const () {
                let value;
                // SAFETY: reads this thread's copy of the word above. A context switch clobbers memory, so the
                // compiler cannot carry the result across one.
                unsafe {
                    ::std::arch::asm!(
                        "mov {0}, qword ptr fs:[{1}]",
                        lateout(reg) value,
                        in(reg) offset(),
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
                        "mov qword ptr fs:[{0}], {1}",
                        in(reg) offset(),
                        in(reg) value,
                        options(nostack, preserves_flags),
                    );
                }
            }
        }
    };
}

/// Defines `offset`, which gives the word's offset from the thread pointer. Initial-exec TLS makes that one instruction.
#[cfg(not(feature = "tls-descriptor"))]
#[doc(hidden)]
#[macro_export]
macro_rules! define_offset {
    ($name:ident) => {
        #[inline(always)]
        fn offset() -> isize {
            let offset;
            // SAFETY: reads an entry of the global offset table. It counts as reading memory, so that the compiler repeats
            // it after a switch and spends no register on it.
            unsafe {
                ::std::arch::asm!(
                    concat!("mov {0}, qword ptr [rip + ", $crate::thread_pointer!(@symbol $name), "@GOTTPOFF]"),
                    out(reg) offset,
                    options(nostack, preserves_flags, readonly, pure),
                );
            }
            offset
        }
    };
}

/// The same, for a library that `dlopen` must be able to load. Initial-exec TLS needs room in static TLS for all of the
/// library's thread-locals, and others may have taken that. With a descriptor, the loader uses static TLS only if it has
/// room. Each access then costs a test, which makes a spawn and join from Rust a tenth slower.
#[cfg(feature = "tls-descriptor")]
#[doc(hidden)]
#[macro_export]
macro_rules! define_offset {
    ($name:ident) => {
        /// The word's offset from the thread pointer, once that is known to be the same on all threads. Zero is none.
        static FIXED: ::std::sync::atomic::AtomicIsize = ::std::sync::atomic::AtomicIsize::new(0);

        #[inline(always)]
        fn offset() -> isize {
            match FIXED.load(::std::sync::atomic::Ordering::Relaxed) {
                0 => ask_loader(),
                offset => offset,
            }
        }

        #[cold]
        #[inline(never)]
        extern "C" fn ask_loader() -> isize {
            let (descriptor, offset): (isize, isize);
            // SAFETY: the ABI's sequence for a TLS descriptor. Older loaders do not keep the vector registers.
            unsafe {
                ::std::arch::asm!(
                    concat!("leaq ", $crate::thread_pointer!(@symbol $name), "@TLSDESC(%rip), %rax"),
                    "movq %rax, %r12",
                    concat!("call *", $crate::thread_pointer!(@symbol $name), "@TLSCALL(%rax)"),
                    out("rax") offset,
                    out("r12") descriptor,
                    clobber_abi("C"),
                    options(att_syntax),
                );
            }
            // In a program, the linker has put the offset in place of the descriptor. In a library, the descriptor's
            // second word is the offset if the word is in static TLS, and otherwise a pointer, which is not negative.
            // SAFETY: a descriptor is two words of the global offset table.
            let argument = || unsafe { ::std::ptr::with_exposed_provenance::<isize>(descriptor as usize).add(1).read() };
            if offset < 0 && (descriptor == offset || argument() == offset) {
                FIXED.store(offset, ::std::sync::atomic::Ordering::Relaxed);
            }
            offset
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
