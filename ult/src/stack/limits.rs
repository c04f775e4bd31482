//! How much of what the system allows a process may go to stacks. The rest is left to the program.
#![allow(unsafe_code)]

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

/// `ulimit -v` or `ulimit -d`, whichever is less, if there is either.
pub(super) fn address_limit() -> Option<usize> {
    let soft_limit = |resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: fills in `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur
    };
    let least = soft_limit(libc::RLIMIT_AS).min(soft_limit(libc::RLIMIT_DATA));
    (least != libc::RLIM_INFINITY).then_some(least as usize)
}

/// How many of the process's mappings guards may take.
#[derive(Clone, Copy)]
pub(super) enum Share {
    /// For guards that could be guard regions. Before version 18, gdb's `gcore` drops a mapping that has one of those in
    /// it, so the first stacks are given mappings of their own.
    Few,
    /// For guards in whose place a canary will do.
    Half,
    /// For guards that cannot be done without.
    Most,
}

const FEW_GUARDS: usize = 1024;

static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
/// Where it cannot be read, it is taken to be the kernel's default.
static MAX_MAP_COUNT: LazyLock<usize> = LazyLock::new(|| {
    fs::read_to_string("/proc/sys/vm/max_map_count").ok().and_then(|text| text.trim().parse().ok()).unwrap_or(65530)
});

/// The right to some guards by `mprotect`, each of which takes two mappings. Dropping it gives the right back.
#[derive(Default)]
pub(super) struct Permit {
    mappings: usize,
}

impl Permit {
    /// `None` if the process's guards would then take more than `share`.
    pub fn new(guards: usize, share: Share) -> Option<Self> {
        let most = match share {
            Share::Few => 2 * FEW_GUARDS,
            Share::Half => *MAX_MAP_COUNT / 16 * 8,
            Share::Most => *MAX_MAP_COUNT / 16 * 15,
        };
        let mappings = 2 * guards;
        let claimed =
            MAPPINGS.fetch_update(Relaxed, Relaxed, |taken| Some(taken + mappings).filter(|&all| all <= most));
        claimed.ok().map(|_| Self { mappings })
    }

    pub fn refusal() -> io::Error {
        let cause = "the guards of the stacks have taken their share of vm.max_map_count. Raise that limit, use Linux \
                     6.13, or set ROVING_CANARIES=yes to check further stacks less strictly";
        io::Error::new(io::ErrorKind::OutOfMemory, cause)
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.mappings += std::mem::take(&mut other.mappings);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        MAPPINGS.fetch_sub(self.mappings, Relaxed);
    }
}
