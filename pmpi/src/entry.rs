//! How a call gets in. Each has two names, so that profilers stack with us and Fortran's bindings reach us.
//!
//! | Name | Called by | Goes to |
//! |---|---|---|
//! | `MPI_X` | The program | A profiler that was loaded after us, if one defines it, and otherwise as below |
//! | `PMPI_X` | A profiler, or a Fortran binding | Our method, if it is to serve this caller, and otherwise MPI |
//! | Either | MPI itself, as when its file layer makes a collective | MPI |
//!
//! MPI's own calls are known by their return address. A mark on the thread would not do, since MPI calls the program
//! back, and a collective in a callback must take the same form as any other.
//!
//! An error handler may throw through these frames. A panic cannot, since it aborts where it leaves the method.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use roving_mpi::raw::Next;

use crate::linkage;

/// What comes after us, for one call.
pub struct Chain {
    plain: Next,
    pub profiled: Next,
    /// MPI's function, once the first name is known to have no profiler after us.
    shortcut: AtomicPtr<c_void>,
    has_profiler: OnceLock<bool>,
}

impl Chain {
    pub const fn new(plain: &'static str, profiled: &'static str) -> Self {
        let (plain, profiled) = (Next::new(plain), Next::new(profiled));
        Self { plain, profiled, shortcut: AtomicPtr::new(ptr::null_mut()), has_profiler: OnceLock::new() }
    }

    #[inline(always)]
    pub fn shortcut(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.shortcut.load(Relaxed))
    }

    pub fn profiler(&self) -> Option<*mut c_void> {
        let find = || linkage::is_profiler(self.plain.address(), self.profiled.address());
        if *self.has_profiler.get_or_init(find) {
            return Some(self.plain.address());
        }
        self.shortcut.store(self.profiled.address(), Relaxed);
        None
    }
}

/// Exports a jump to the function of that name, which adds the return address as a last argument. That travels as the
/// one floating-point argument, and so moves none of the others.
#[rustfmt::skip]
macro_rules! export {
    ($name:ident) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C" fn jump() {
                #[cfg(target_arch = "x86_64")]
                std::arch::naked_asm!("movq xmm0, [rsp]", "jmp {}", sym $name);
                #[cfg(target_arch = "aarch64")]
                std::arch::naked_asm!("fmov d0, x30", "b {}", sym $name);
            }
        };
    };
}

/// Defines both names of a call. The body runs if the condition holds, and `from` names the caller's [`linkage::Owner`].
///
/// The body is unsafe code, under the crate's one condition.
macro_rules! entry {
    (
        $plain:ident $profiled:ident($($argument:ident: $type:ty),* $(,)?) $(from $owner:ident)? $(if $is_ours:expr)?
        => $body:block
    ) => {
        #[allow(non_snake_case, unsafe_op_in_unsafe_fn, clippy::too_many_arguments)]
        const _: () = {
            use std::ffi::c_int;
            use std::mem::transmute;

            use $crate::entry::{Chain, export};
            use $crate::linkage::{Owner, owner_of};

            type Function = unsafe extern "C-unwind" fn($($type),*) -> c_int;

            static CHAIN: Chain = Chain::new(concat!(stringify!($plain), "\0"), concat!(stringify!($profiled), "\0"));

            export!($plain);
            export!($profiled);

            // Nothing slow is inlined here, so that other callers pay for only a few tests.
            unsafe extern "C-unwind" fn $plain($($argument: $type,)* from: f64) -> c_int {
                match CHAIN.shortcut() {
                    Some(_) if is_ours() => Screened::$plain($($argument,)* from),
                    Some(stock) => transmute::<*mut std::ffi::c_void, Function>(stock.as_ptr())($($argument),*),
                    None => by_any_profiler($($argument,)* from),
                }
            }

            #[inline(never)]
            unsafe extern "C-unwind" fn by_any_profiler($($argument: $type,)* from: f64) -> c_int {
                match CHAIN.profiler() {
                    Some(profiler) => transmute::<*mut std::ffi::c_void, Function>(profiler)($($argument),*),
                    None => $profiled($($argument,)* from),
                }
            }

            unsafe extern "C-unwind" fn $profiled($($argument: $type,)* from: f64) -> c_int {
                if is_ours() { Screened::$plain($($argument,)* from) } else { as_it_is($($argument),*) }
            }

            #[inline(always)]
            fn is_ours() -> bool {
                (true $(&& $is_ours)?) || $crate::handlers::are_all_put_off()
            }

            #[inline(always)]
            unsafe fn as_it_is($($argument: $type),*) -> c_int {
                transmute::<*mut std::ffi::c_void, Function>(CHAIN.profiled.address())($($argument),*)
            }

            struct Screened;

            impl Screened {
                // The entry jumps here and leaves no frame, so a backtrace has only this name to show for the call.
                #[inline(never)]
                unsafe extern "C-unwind" fn $plain($($argument: $type,)* from: f64) -> c_int {
                    #[inline(always)]
                    unsafe extern "C" fn method($($argument: $type,)* _owner: Owner) -> c_int {
                        $(let $owner = _owner;)?
                        $body
                    }

                    match owner_of(from.to_bits() as usize) {
                        Owner::Mpi => as_it_is($($argument),*),
                        owner => $crate::handlers::call_those_due(method($($argument,)* owner)),
                    }
                }
            }
        };
    };
}

/// Defines a name of a call that never waits, for the sake of its error handler. Every argument is one word.
macro_rules! local_entry {
    ($name:ident($($argument:ident)*)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $crate::entry::Word),*) -> std::ffi::c_int {
            use roving_mpi::raw::Next;

            type Function = unsafe extern "C-unwind" fn($($argument: $crate::entry::Word),*) -> std::ffi::c_int;

            static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));

            let call = move || std::mem::transmute::<*mut std::ffi::c_void, Function>(NEXT.address())($($argument),*);
            if $crate::handlers::are_all_put_off() { $crate::handlers::putting_off(&call) } else { call() }
        }
    };
}

/// A register or a place on the stack, of which an argument may fill only part.
pub type Word = std::mem::MaybeUninit<usize>;

pub(crate) use {entry, export, local_entry};
