//! When a ULT whose calls never have to wait is to let the others run. It only steers, so its updates may race.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Instant;

use roving_sync::wait::host::caller_id;

/// How many such calls it may make in a row.
const CALLS: usize = 32;
/// For how many microseconds it may go on after that, while it works off messages that have come. They lengthen the
/// search of every other receive.
const RECEIVING_MICROS: u64 = 500;

#[derive(Default)]
pub(super) struct Streak {
    /// Who made the last call, by `caller_id`, and how many in a row.
    caller: AtomicUsize,
    calls: AtomicUsize,
    /// Whether a receive was among the last of them, and when it first had [`CALLS`].
    has_received: AtomicBool,
    since: AtomicU64,
}

impl Streak {
    #[inline]
    pub fn end(&self) {
        self.calls.store(0, Relaxed);
    }

    #[inline]
    pub fn note_receive(&self) {
        self.has_received.store(true, Relaxed);
    }

    /// Counts a call that did not have to wait, and returns whether its caller is to yield.
    #[inline]
    pub fn count(&self) -> bool {
        let me = caller_id();
        let calls = if self.caller.load(Relaxed) == me { self.calls.load(Relaxed) + 1 } else { 1 };
        self.caller.store(me, Relaxed);
        self.calls.store(calls, Relaxed);
        calls.is_multiple_of(CALLS) && self.is_over(calls)
    }

    #[inline(never)]
    fn is_over(&self, calls: usize) -> bool {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

        let may_go_on = self.has_received.swap(false, Relaxed) && {
            let now = EPOCH.elapsed().as_micros() as u64;
            if calls == CALLS {
                self.since.store(now, Relaxed);
            }
            now.saturating_sub(self.since.load(Relaxed)) < RECEIVING_MICROS
        };
        if !may_go_on {
            self.end();
        }
        !may_go_on
    }
}
