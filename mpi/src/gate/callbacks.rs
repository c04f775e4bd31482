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

/// What the thread's word holds, if not a [`caller_id`].
const NOBODY: usize = 0;
const ITSELF: usize = usize::MAX;
const SEVERAL: usize = usize::MAX - 1;

/// How many reductions are under way, and one more than the bits of their rounding. That is written under the lock.
static REDUCTIONS: Mutex<usize> = Mutex::new(0);
static ROUNDING: AtomicU32 = AtomicU32::new(0);

/// Whom a call is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beneficiary(usize);

impl Beneficiary {
    /// The waiters whose requests one `MPI_Testsome` tests.
    pub const SEVERAL: Self = Self(SEVERAL);

    /// The calling ULT, or else OS thread.
    #[inline]
    pub fn caller() -> Self {
        Self(caller_id())
    }

    /// That of the call which has called back. `None` if the program has made that call straight to MPI.
    pub fn of_callback() -> Option<Self> {
        match beneficiary::get().addr() {
            NOBODY => None,
            ITSELF => Some(Self::caller()),
            other => Some(Self(other)),
        }
    }

    /// Makes calls for it. MPI may hold its locks while it calls back, so a ULT keeps its thread meanwhile.
    #[inline(always)]
    pub fn served_by<R>(self, calls: impl FnOnce() -> R) -> R {
        let (_ban, outer) = (roving::no_suspend(), beneficiary::get());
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
    Beneficiary(ITSELF).served_by(calls)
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
