//! Turns addresses into the names of functions and their places in the source.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr;

/// Frames whose name or file has one of these only pass a call along, or switch stacks.
const PLUMBING: &[&str] = &[
    "roving_ult::sched::",
    "roving_ult::context::",
    "roving_sync::wait::",
    "/src/sched/child.rs",
    "/src/sched/dispatch.rs",
    "/src/sched/hand_over.rs",
    "/src/sched/lane.rs",
    "/src/sched/residence.rs",
    "/src/sched/worker.rs",
    "/src/wait/block.rs",
    "/src/wait/host.rs",
    "/src/context/jump.rs",
    "/src/context/portable.rs",
    "/src/context/registers.rs",
    "ult/src/context/mod.rs",
    "pthread/src/tls.rs",
    "/corosensei-",
    "/library/core/src/ops/function.rs",
    "/library/core/src/panic/",
    "/library/std/src/panic",
    "/library/std/src/rt.rs",
    "/library/std/src/sys/backtrace.rs",
    "__rust_try",
];

/// One line for each frame, inlined ones included.
pub(super) fn render(addresses: &[usize]) -> String {
    let mut frames = Vec::new();
    for &address in addresses {
        let known = frames.len();
        // It expects a return address, and looks up the byte before.
        backtrace::resolve(ptr::without_provenance_mut(address.wrapping_add(1)), |symbol| {
            frames.extend(symbol.name().map(|name| match (symbol.filename(), symbol.lineno()) {
                (Some(file), Some(line)) => format!("{name:#} at {}:{line}", file.display()),
                _ => format!("{name:#}"),
            }));
        });
        if frames.len() == known {
            frames.push(in_object(address));
        }
    }
    frames.retain(|frame| !PLUMBING.iter().any(|part| frame.contains(part)));
    let line = |run: &[String]| match run.len() {
        1 => format!("{}\n", run[0]),
        times => format!("{} ({times} times)\n", run[0]),
    };
    frames.chunk_by(String::eq).map(line).collect()
}

/// For stripped code: the file and the offset, as `addr2line` wants them.
fn in_object(address: usize) -> String {
    // SAFETY: all zero is a valid `Dl_info`, and on success it holds a C string.
    unsafe {
        let mut object: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(ptr::without_provenance(address), &mut object) == 0 || object.dli_fname.is_null() {
            return format!("{address:#x}");
        }
        let file = CStr::from_ptr(object.dli_fname).to_string_lossy();
        format!("{file}+{:#x}", address.wrapping_sub(object.dli_fbase.addr()))
    }
}
