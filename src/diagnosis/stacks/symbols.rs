//! Turns addresses into the names of functions and their places in the source.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::{fmt, ptr};

use super::prune::{caller, prune};

/// One call, inlined or not.
#[derive(PartialEq)]
pub(super) struct Frame {
    pub name: String,
    /// Its file and line.
    pub place: Option<(String, u32)>,
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)?;
        self.place.iter().try_for_each(|(file, line)| write!(out, " at {file}:{line}"))
    }
}

/// One line for each frame that is worth showing, and the frame from which the program has called Roving.
pub(super) fn render(addresses: &[usize]) -> (String, Option<String>) {
    let mut frames = Vec::new();
    for &address in addresses {
        let known = frames.len();
        // It expects a return address, and looks up the byte before.
        backtrace::resolve(ptr::without_provenance_mut(address.wrapping_add(1)), |symbol| {
            let place = symbol.filename().map(|file| file.display().to_string()).zip(symbol.lineno());
            frames.extend(symbol.name().map(|name| Frame { name: format!("{name:#}"), place }));
        });
        if frames.len() == known {
            frames.push(Frame { name: in_object(address), place: None });
        }
    }
    let line = |run: &[Frame]| match run.len() {
        1 => format!("{}\n", run[0]),
        times => format!("{} ({times} times)\n", run[0]),
    };
    let frames = prune(frames);
    (frames.chunk_by(Frame::eq).map(line).collect(), caller(&frames).map(Frame::to_string))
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
