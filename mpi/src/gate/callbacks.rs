//! What MPI's callbacks and arithmetic find, inside a call that the interposer makes for the program.
//!
//! Such a call may be made on any thread, and advances the requests of other callers too.

use std::ptr;
use std::time::{Duration, Instant};

use roving::ThreadLevel;
use roving_sync::PollBackoff;
use roving_sync::wait::host::caller_id;
use roving_ult::ext::Rounding;

use super::roundings::{Claim, Roundings};
use crate::engine::poll_alone;
use crate::reason::Reason;

roving_pthread::thread_pointer!(beneficiary);

static ROUNDINGS: Roundings = Roundings::new();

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
    let _recorded = rounds_otherwise().then(record);
    Beneficiary::ITSELF.served_by(calls)
}

#[cold]
fn record() -> impl Sized {
    let call = ROUNDINGS.record(Rounding::current().bits());
    (Rounding::from_bits(call.rounding).impose(), call)
}

/// Takes the caller's rounding for the program's common one. Call it before a second thread can call MPI.
pub fn watch_rounding() {
    ROUNDINGS.watch(Rounding::current().bits());
}

/// Whether the caller's rounding is known to differ from the common one, or from that of some reduction.
#[inline(always)]
pub fn rounds_otherwise() -> bool {
    ROUNDINGS.must_record(|| Rounding::current().bits())
}

/// A nonblocking reduction that stands for a blocking one. Whichever call advances it rounds as its caller does.
pub struct Reduction(Claim<'static>);

impl Reduction {
    /// How long it waits for another thread's call, which may in turn be waiting for the reduction.
    const PATIENCE: Duration = Duration::from_secs(10);

    /// `None` if a reduction or a lasting call that rounds otherwise is under way.
    pub fn begin(call: impl Fn() -> Reason) -> Option<Self> {
        let claim = ROUNDINGS.claim(Rounding::current().bits())?;
        // At a lower level, the calls take turns.
        if super::level() < ThreadLevel::Multiple || claim.is_clear() {
            return Some(Self(claim));
        }
        let end = Instant::now() + Self::PATIENCE;
        poll_alone(&call(), PollBackoff::NAP, &mut || claim.is_clear() || Instant::now() > end);
        claim.is_clear().then_some(Self(claim))
    }

    /// Whether it is the first with an uncommon rounding, so that a call already under way may not have been waited for.
    pub fn is_first_to_differ(&self) -> bool {
        self.0.is_first_to_differ
    }
}
