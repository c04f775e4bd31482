//! Questions about the library's configuration, and descriptions of its objects.

mod dump;
mod print;

use std::ffi::c_int;
use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

pub use dump::{forget_dump, stop_for_dump};
use print::File;

use crate::env::StackGuard;
use crate::ffi::{Error, Out, Status};
use crate::runtime::{self, Globals};

/// The answer to a query, in the C type that its kind calls for.
#[derive(Clone, Copy)]
enum Answer {
    Flag(bool),
    Int(c_int),
    Long(u64),
}

/// The name and answer of each `ABT_info_query_kind`, in order.
fn answers(globals: &Globals) -> [(&'static str, Answer); 28] {
    use Answer::{Flag, Int, Long};
    let settings = &globals.settings;
    let overflow_check = match settings.stack_guard {
        StackGuard::None => 0,
        StackGuard::Mprotect => 2,
        StackGuard::MprotectStrict => 3,
    };
    [
        ("debug", Flag(settings.use_debug)),
        ("print errno", Flag(false)),
        ("log", Flag(settings.use_log)),
        ("valgrind", Flag(true)),
        ("check errors", Flag(true)),
        ("check pool producers", Flag(false)),
        ("check pool consumers", Flag(false)),
        ("preserve floating-point modes", Flag(true)),
        ("cancel ULTs", Flag(true)),
        ("cancel tasklets", Flag(true)),
        ("migration", Flag(true)),
        ("stackable schedulers", Flag(true)),
        ("external threads", Flag(true)),
        ("schedulers sleep", Flag(true)),
        ("print configuration", Flag(settings.print_config)),
        ("affinity", Flag(settings.affinity.is_some())),
        ("maximum streams", Int(globals.max_streams.load(Relaxed))),
        ("ULT stack size", Long(settings.thread_stacksize as u64)),
        ("scheduler stack size", Long(settings.sched_stacksize as u64)),
        ("scheduler event frequency", Long(settings.sched_event_freq.into())),
        ("scheduler sleep in nanoseconds", Long(settings.sched_sleep_nsec)),
        ("tool interface", Flag(globals.reports_tool_interface)),
        ("switch in user space", Flag(true)),
        ("dynamic promotion", Flag(false)),
        ("unwind stacks", Flag(true)),
        ("guard inside stacks", Int(overflow_check)),
        ("active waiting", Int(0)),
        ("bind stacks lazily", Flag(true)),
    ]
}

fn print_config(file: &File, globals: &Globals) {
    file.line(concat!("Roving ", env!("CARGO_PKG_VERSION"), ", with the ABI of Argobots 1.2"));
    for (name, answer) in &answers(globals) {
        let answer: &dyn Display = match answer {
            Answer::Flag(flag) => flag,
            Answer::Int(number) => number,
            Answer::Long(number) => number,
        };
        file.field(name, answer);
    }
}

pub fn print_config_to_stdout(globals: &Globals) {
    print_config(&File::stdout(), globals);
}

#[unsafe(no_mangle)]
extern "C" fn ABT_info_query_config(kind: c_int, value: Out<u8>) -> Status {
    match answers(runtime::globals()?).get(kind as usize).ok_or(Error::INV_QUERY_KIND)?.1 {
        Answer::Flag(flag) => value.cast().set(c_int::from(flag)),
        Answer::Int(number) => value.cast().set(number),
        Answer::Long(number) => value.cast().set(number),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_info_print_config(file: *mut libc::FILE) -> Status {
    print_config(&File::new(file)?, runtime::globals()?);
    Ok(())
}
