//! What MPI's callbacks and arithmetic find, inside a call that the interposer makes for the program.
//!
//! Such a call may be made on any thread, and advances the requests of other callers too.

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::lock;
use roving_sync::wait::host::caller_id;
use roving_ult::ext::Rounding;

roving_pthread::thread_pointer!(beneficiary);

/// How many reductions are under way, and one more than the bits of their rounding. That is written under the lock.
static REDUCTIONS: Mutex<usize> = Mutex::new(0);
static ROUNDING: AtomicU32 = AtomicU32::new(0);

/// Whom a call is made for: a [`caller_id`], or one of the constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beneficiary(usize);

impl Beneficiary {
    /// The program has made the call straight to MPI.
    pub const NOBODY: Self = Self(0);
    /// Whoever makes it.
    pub const ITSELF: Self = Self(usize::MAX);
    /// The waiters whose requests one `MPI_Testsome` tests.
    pub const SEVERAL: Self = Self(usize::MAX - 1);

    /// The calling ULT, or else OS thread.
    #[inline]
    pub fn caller() -> Self {
        Self(caller_id())
    }

    /// That of the call which this thread is in, if the interposer makes one.
    pub fn of_callback() -> Option<Self> {
        match Self(beneficiary::get().addr()) {
            Self::NOBODY => None,
            Self::ITSELF => Some(Self::caller()),
            other => Some(other),
        }
    }

    /// Makes calls for it. MPI may hold its locks while it calls back, so a ULT keeps its thread meanwhile.
    #[inline(always)]
    pub fn served_by<R>(self, calls: impl FnOnce() -> R) -> R {
        let _ban = roving::no_suspend();
        self.marking(calls)
    }

    /// Like [`served_by`](Self::served_by), with no ban. Whatever suspends inside must mark itself as nobody's.
    #[inline(always)]
    pub fn marking<R>(self, calls: impl FnOnce() -> R) -> R {
        let outer = beneficiary::get();
        beneficiary::set(ptr::without_provenance(self.0));
        let result = calls();
        beneficiary::set(outer);
        result
    }
}

/// Makes calls for the caller, with the rounding that the reductions under way need.
#[inline(always)]
pub fn enclosed<R>(calls: impl FnOnce() -> R) -> R {
    let _rounding = ROUNDING.load(Relaxed).checked_sub(1).map(|bits| Rounding::from_bits(bits).impose());
    Beneficiary::ITSELF.served_by(calls)
}

/// A nonblocking reduction that stands for a blocking one. Whichever call advances it rounds as its caller does.
#[derive(Debug)]
pub struct Reduction(());

impl Reduction {
    /// `None` if one that rounds otherwise is under way.
    pub fn begin() -> Option<Self> {
        let (word, mut count) = (Rounding::current().bits() + 1, lock(&REDUCTIONS));
        if *count > 0 && ROUNDING.load(Relaxed) != word {
            return None;
        }
        *count += 1;
        ROUNDING.store(word, Relaxed);
        Some(Self(()))
    }
}

impl Drop for Reduction {
    fn drop(&mut self) {
        let mut count = lock(&REDUCTIONS);
        *count -= 1;
        if *count == 0 {
            ROUNDING.store(0, Relaxed);
        }
    }
}
