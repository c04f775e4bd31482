//! The two variadic functions, which stable Rust cannot define.
//!
//! Their bodies are in `variadic.c`. A shared library that rustc links exports only symbols defined in Rust, so each
//! exported name is a jump to its body, which leaves the arguments where they are.

use std::arch::naked_asm;

macro_rules! jump {
    ($name:ident => $body:ident) => {
        unsafe extern "C" {
            fn $body();
        }

        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!("jmp {}", sym $body);
            #[cfg(target_arch = "aarch64")]
            naked_asm!("b {}", sym $body);
        }
    };
}

jump!(ABT_sched_config_create => roving_sched_config_create);
jump!(ABT_sched_config_read => roving_sched_config_read);
