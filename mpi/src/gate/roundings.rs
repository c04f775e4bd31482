//! Which rounding an MPI call must have. It knows nothing of MPI or of the registers, so that loom can run it.
//!
//! Any call may compute a nonblocking reduction that stands for a blocking one. So a call that begins during the
//! reduction takes its rounding, and the reduction waits to begin until earlier calls that round otherwise are over.
//!
//! Most programs have one rounding, the common one. A call with it is not recorded until a reduction has had another.

use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::const_fn;
use roving_pthread::shim::atomic::AtomicU32;
use roving_pthread::shim::{Mutex, lock};

/// The values of `common` that are no rounding.
const UNWATCHED: u32 = u32::MAX;
const MIXED: u32 = u32::MAX - 1;

pub struct Roundings {
    /// Once watched, it is written only under the lock. MPI's own locks order that before a call that sees the request.
    common: AtomicU32,
    under_way: Mutex<UnderWay>,
}

struct UnderWay {
    reductions: usize,
    /// That of the reductions, if there are any.
    rounding: u32,
    /// That of each recorded call.
    calls: Vec<u32>,
}

/// A recorded call.
pub struct Call<'r> {
    roundings: &'r Roundings,
    /// What it must put in force.
    pub rounding: u32,
}

/// A reduction. It may be started once it [`is_clear`](Self::is_clear).
pub struct Claim<'r> {
    roundings: &'r Roundings,
    /// Whether it is the first with another rounding than the common one. It cannot wait for calls that were not recorded.
    pub is_first_to_differ: bool,
}

impl Roundings {
    const_fn! {
        pub fn new() -> Self {
            let under_way = Mutex::new(UnderWay { reductions: 0, rounding: 0, calls: Vec::new() });
            Self { common: AtomicU32::new(UNWATCHED), under_way }
        }
    }

    /// Makes this the common rounding, unless there is one.
    pub fn watch(&self, rounding: u32) {
        if self.common.load(Relaxed) == UNWATCHED {
            let _ = self.common.compare_exchange(UNWATCHED, rounding, Relaxed, Relaxed);
        }
    }

    /// Whether a call by a caller with the rounding `own` must be [recorded](Self::record).
    #[inline(always)]
    pub fn must_record(&self, own: impl FnOnce() -> u32) -> bool {
        let common = self.common.load(Relaxed);
        common != UNWATCHED && common != own()
    }

    pub fn record(&self, own: u32) -> Call<'_> {
        let mut under_way = lock(&self.under_way);
        let rounding = if under_way.reductions > 0 { under_way.rounding } else { own };
        under_way.calls.push(rounding);
        Call { roundings: self, rounding }
    }

    /// `None` if a reduction that rounds otherwise is under way.
    pub fn claim(&self, rounding: u32) -> Option<Claim<'_>> {
        self.watch(rounding);
        let mut under_way = lock(&self.under_way);
        if under_way.reductions > 0 && under_way.rounding != rounding {
            return None;
        }
        under_way.reductions += 1;
        under_way.rounding = rounding;
        let is_first_to_differ = ![rounding, MIXED].contains(&self.common.load(Relaxed));
        if is_first_to_differ {
            self.common.store(MIXED, Relaxed);
        }
        Some(Claim { roundings: self, is_first_to_differ })
    }
}

impl Claim<'_> {
    /// Whether every recorded call rounds as the reduction does. That then stays so.
    pub fn is_clear(&self) -> bool {
        let under_way = lock(&self.roundings.under_way);
        under_way.calls.iter().all(|&rounding| rounding == under_way.rounding)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(&self.roundings.under_way).reductions -= 1;
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let calls = &mut lock(&self.roundings.under_way).calls;
        if let Some(place) = calls.iter().position(|&rounding| rounding == self.rounding) {
            calls.swap_remove(place);
        }
    }
}
