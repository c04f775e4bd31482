//! Address space for stacks, and the guards between them.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::LazyLock;
use std::{io, ptr};

use roving_pthread::shim::MODEL;

/// The size of the guard under each stack. C frames are not probed, so a single page would be stepped over. It is also
/// a multiple of every page size that Linux uses on our processors.
pub(crate) const GUARD_SIZE: usize = 64 << 10;

const MADV_GUARD_INSTALL: libc::c_int = 102;

/// How the pages under a stack are made to fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guard {
    /// Guard regions (Linux 6.13), which take no mapping, so that millions of stacks fit.
    Madvise,
    /// `mprotect`, which takes two mappings a stack, so that about 30,000 fit under the usual `vm.max_map_count`.
    Mprotect,
}

impl Guard {
    /// Whether this guard works here, or else why not.
    pub fn probe(self) -> Result<(), String> {
        let mapping = Mapping::new(GUARD_SIZE).map_err(|error| error.to_string())?;
        // SAFETY: the mapping is ours and unused.
        unsafe { self.install(mapping.base) }.map_err(|error| error.to_string())?;
        // An emulator may accept advice and ignore it. A system call that reads a real guard fails, with no signal.
        // It takes no string, which valgrind would read for itself.
        // SAFETY: the kernel checks the pointer. A word that can be read is zero, so the call never sleeps.
        let read =
            unsafe { libc::syscall(libc::SYS_futex, mapping.base, libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, 1, 0) };
        if read != 0 && io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) {
            Ok(())
        } else {
            Err("the system accepted a guard but does not enforce it".to_owned())
        }
    }

    /// Guards the [`GUARD_SIZE`] bytes at `address`.
    ///
    /// # Safety
    ///
    /// They must be an unused, page-aligned part of a [`Mapping`].
    pub(super) unsafe fn install(self, address: usize) -> io::Result<()> {
        if MODEL {
            return Ok(());
        }
        let address = ptr::with_exposed_provenance_mut(address);
        // SAFETY: the caller's promise.
        let (result, failure) = unsafe {
            match self {
                Self::Madvise => (
                    libc::madvise(address, GUARD_SIZE, MADV_GUARD_INSTALL),
                    "madvise cannot install a guard region, which needs Linux 6.13 and memory that is not locked",
                ),
                Self::Mprotect => (
                    libc::mprotect(address, GUARD_SIZE, libc::PROT_NONE),
                    "mprotect cannot guard another stack, as happens at the limit on mappings (vm.max_map_count)",
                ),
            }
        };
        if result == 0 { Ok(()) } else { Err(last_error(failure)) }
    }
}

impl Default for Guard {
    /// The best that works here.
    fn default() -> Self {
        if Self::Madvise.probe().is_ok() { Self::Madvise } else { Self::Mprotect }
    }
}

fn last_error(failure: &str) -> io::Error {
    let error = io::Error::last_os_error();
    io::Error::new(error.kind(), format!("{failure}: {error}"))
}

thread_local! {
    /// Under loom, the mappings of earlier executions by length. They have no guards: system calls would be most of a
    /// model's time.
    static RECYCLED: RefCell<BTreeMap<usize, Vec<usize>>> = RefCell::default();
}

/// Anonymous memory that is committed only as it is touched.
pub(super) struct Mapping {
    pub base: usize,
    len: usize,
}

impl Mapping {
    pub fn new(len: usize) -> io::Result<Self> {
        if MODEL && let Some(base) = RECYCLED.with_borrow_mut(|recycled| recycled.get_mut(&len)?.pop()) {
            return Ok(Self { base, len });
        }
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: a new mapping, at an address that the kernel picks.
        let base = unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return Err(last_error("the address space is exhausted (see `ulimit -v` and vm.max_map_count)"));
        }
        // A huge page would make the untouched parts of several stacks resident. Kernels without them refuse this.
        // SAFETY: advice on our own mapping, which changes no contents.
        unsafe { libc::madvise(base, len, libc::MADV_NOHUGEPAGE) };
        Ok(Self { base: base.expose_provenance(), len })
    }

    /// Like [`new`](Self::new), but it fails unless `headroom` more bytes could be mapped, which are whole pages.
    pub fn leaving(len: usize, headroom: usize) -> io::Result<Self> {
        if MODEL || headroom == 0 {
            return Self::new(len);
        }
        let mut lower = Self::new(headroom + len)?;
        lower.len = headroom;
        Ok(Self { base: lower.base + headroom, len })
    }

    /// Gives the pages of a part back to the system. Guards stay.
    ///
    /// # Safety
    ///
    /// The part must be page-aligned, inside a mapping, and unused.
    pub unsafe fn discard(address: usize, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { libc::madvise(ptr::with_exposed_provenance_mut::<c_void>(address), len, libc::MADV_DONTNEED) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if MODEL {
            return RECYCLED.with_borrow_mut(|recycled| recycled.entry(self.len).or_default().push(self.base));
        }
        // SAFETY: the mapping is ours, and its owner has no more use for it.
        unsafe { libc::munmap(ptr::with_exposed_provenance_mut(self.base), self.len) };
    }
}

pub(super) fn page_size() -> usize {
    // SAFETY: no precondition.
    static SIZE: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize });
    *SIZE
}
