//! The right to be the process's one runtime.
//!
//! Another copy of this library shares no symbol with us. So a runtime also leaves a named mapping, which every copy can
//! see in `/proc/self/maps`. Unlike a variable in the environment, it is safe to make beside threads and ends at `exec`.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};
use std::{ffi, ptr};

use roving_pthread::lock;

use crate::fork::{self, Uninheritable};
use crate::{Error, ErrorKind, Settings};

/// Other versions look for this name too, so it never changes.
const MARK: &CStr = c"roving-runtime";

static RUNNING: Mutex<Option<Arc<Settings>>> = Mutex::new(None);

pub(super) struct Claim {
    mark: Option<Mark>,
    _alive: Uninheritable,
}

impl Claim {
    pub fn take(settings: &Arc<Settings>) -> Result<Self, Error> {
        let refuse = |message: &str| Err(Error::new(ErrorKind::AlreadyRunning, message));
        let alive = Uninheritable::new();
        let mut running = lock(&RUNNING);
        if running.is_some() {
            return refuse(
                "this process already has a Roving runtime: spawn in that one, which any thread can do, or drop it first",
            );
        }
        // Mark before looking, so that of two copies that start at once, at least one sees the other.
        let mark = Mark::new();
        if Mark::count() > usize::from(mark.is_some()) {
            return refuse(
                "another copy of Roving in this process already has a runtime, and each would block the other's workers: \
                 make them one copy, by linking the `roving-abt` crate into the program (with \
                 `-Wl,--export-dynamic-symbol=ABT_*` if the other is loaded by dlopen), or by linking all parts to the \
                 same libabt.so.1",
            );
        }
        *running = Some(settings.clone());
        Ok(Self { mark, _alive: alive })
    }

    /// The settings of the runtime that holds the claim.
    pub fn holder() -> Option<Arc<Settings>> {
        fork::check().ok()?;
        lock(&RUNNING).clone()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.mark = None;
        *lock(&RUNNING) = None;
    }
}

struct Mark(*mut ffi::c_void);

impl Mark {
    /// Where a sandbox forbids this, the runtime goes unmarked.
    fn new() -> Option<Self> {
        // SAFETY: the name ends in NUL, the kernel picks a free address, and the descriptor is ours to close. If it could
        // not be made, it is -1 and the other two calls fail.
        let address = unsafe {
            let file = libc::memfd_create(MARK.as_ptr(), libc::MFD_CLOEXEC);
            let address = libc::mmap(ptr::null_mut(), 1, libc::PROT_NONE, libc::MAP_PRIVATE, file, 0);
            libc::close(file);
            address
        };
        (address != libc::MAP_FAILED).then(|| Self(address))
    }

    fn count() -> usize {
        let Ok(maps) = File::open("/proc/self/maps") else { return 0 };
        let name = format!("/memfd:{} ", MARK.to_string_lossy());
        let lines = BufReader::new(maps).split(b'\n').map_while(Result::ok);
        lines.filter(|line| String::from_utf8_lossy(line).contains(&name)).count()
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing points into it.
        unsafe { libc::munmap(self.0, 1) };
    }
}
