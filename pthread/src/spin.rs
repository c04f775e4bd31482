//! Busy waiting, in the two forms that the runtime allows itself.

use std::cell::Cell;
use std::hint::spin_loop;
use std::time::{Duration, Instant};

use crate::shim;

/// Waits out another OS thread that is a few instructions from done, such as the holder of an internal lock.
#[derive(Debug, Default)]
pub struct Backoff {
    step: u32,
}

impl Backoff {
    /// Past this step the other thread has probably lost its CPU, and may need ours.
    const LAST_SPIN: u32 = 6;

    /// Waits a little longer than last time.
    #[inline]
    pub fn snooze(&mut self) {
        if shim::MODEL {
            // Two spinners could take turns for ever, and a further fruitless turn shows the model nothing new.
            #[cfg(any(roving_loom, all(loom, feature = "loom")))]
            if self.step == 2 {
                loom::skip_branch();
            }
            self.step += 1;
            shim::thread::yield_now();
        } else if self.step > Self::LAST_SPIN {
            shim::thread::yield_now();
        } else {
            (0..1 << self.step).for_each(|_| spin_loop());
            self.step += 1;
        }
    }
}

/// Decides whether a thread spins before it sleeps, from how its recent spins ended.
///
/// A spin that fails doubles the number of waits that go straight to sleep, and one that succeeds takes a little off.
/// So threads whose waits are long waste little, while a pair on two CPUs never enters the kernel.
///
/// The kernel often wakes a thread on its waker's CPU, and a pair that takes turns to sleep then stays there. So a
/// spin offers its CPU now and then: the other thread can answer, and the kernel sees two to run and moves one. Beside a
/// thread that never sleeps, such an offer costs a whole time slice, so it puts the next spin off for much longer.
#[derive(Debug, Default)]
pub struct Spinner {
    skips_left: Cell<u32>,
    penalty: Cell<u32>,
}

impl Spinner {
    /// Longer than a futex wake-up takes, or two threads that have once slept would never catch each other awake.
    const WINDOW: Duration = Duration::from_micros(50);
    /// An offer that keeps the CPU away for this long went to a thread that computes, which only a sleeper can preempt.
    const LOST_CPU: Duration = Duration::from_micros(500);
    /// The most waits that are skipped after a spin that ran out, and after one that lost its CPU.
    const MAX_PENALTY: u32 = 127;
    const MAX_PENALTY_FOR_LOSS: u32 = 8191;
    const CHECKS_PER_OFFER: u32 = 64;

    /// Calls `check` until it gives a value, the window closes or the deadline passes. It may not call it at all.
    #[inline]
    pub fn spin<T>(&self, deadline: Option<Instant>, mut check: impl FnMut() -> Option<T>) -> Option<T> {
        if shim::MODEL {
            return None;
        }
        if let Some(left) = self.skips_left.get().checked_sub(1) {
            self.skips_left.set(left);
            return None;
        }
        let mut start = None;
        loop {
            for _ in 0..Self::CHECKS_PER_OFFER {
                if let Some(found) = check() {
                    self.penalty.update(|penalty| penalty.saturating_sub(1 + penalty / Self::MAX_PENALTY));
                    return Some(found);
                }
                spin_loop();
            }
            if !self.offer_cpu(*start.get_or_insert_with(Instant::now), deadline) {
                return None;
            }
        }
    }

    /// A first, short spin, which does not count as a failure. Under loom it is one look.
    #[inline]
    pub fn glance<T>(&self, mut check: impl FnMut() -> Option<T>) -> Option<T> {
        let checks = if shim::MODEL || self.skips_left.get() > 0 { 1 } else { Self::CHECKS_PER_OFFER };
        (0..checks).find_map(|_| {
            spin_loop();
            check()
        })
    }

    /// Returns whether to go on spinning.
    #[cold]
    fn offer_cpu(&self, start: Instant, deadline: Option<Instant>) -> bool {
        std::thread::yield_now();
        let now = Instant::now();
        if now - start >= Self::WINDOW {
            let earlier = self.penalty.get();
            let (penalty, next) = if now - start >= Self::LOST_CPU {
                let penalty = earlier.max(Self::MAX_PENALTY);
                (penalty, Self::MAX_PENALTY_FOR_LOSS.min(penalty * 4))
            } else {
                (earlier.min(Self::MAX_PENALTY), Self::MAX_PENALTY.min(earlier * 2 + 1).max(earlier))
            };
            self.skips_left.set(penalty);
            self.penalty.set(next);
            return false;
        }
        deadline.is_none_or(|deadline| now < deadline)
    }
}
