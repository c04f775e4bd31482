//! The two variadic functions, which stable Rust cannot define.
//!
//! Their bodies are in `variadic.c`. A shared library that rustc links exports only symbols defined in Rust, so each
//! exported name is a jump to its body, which leaves the arguments where they are.

use std::arch::{global_asm, naked_asm};

use super::SchedConfig;
use crate::ffi::{Handle, Out, Status};

#[cfg(target_arch = "x86_64")]
macro_rules! branch {
    () => {
        "jmp"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! branch {
    () => {
        "b"
    };
}

macro_rules! jump {
    ($name:ident => $body:ident) => {
        unsafe extern "C" {
            fn $body();
        }

        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            naked_asm!(concat!(branch!(), " {}"), sym $body);
        }
    };
}

jump!(ABT_sched_config_create => roving_sched_config_create);
jump!(ABT_sched_config_read => roving_sched_config_read);

// The bodies need one function that `abt.h` lacks. Naming it in assembly keeps it out of the exported symbols.
global_asm!(
    ".balign 4",
    ".globl roving_sched_config_new",
    ".hidden roving_sched_config_new",
    "roving_sched_config_new:",
    concat!(branch!(), " {}"),
    sym new_sched_config,
);

extern "C" fn new_sched_config(config: Out<Handle<SchedConfig>>) -> Status {
    config.create(|| Ok(SchedConfig::default()))
}
