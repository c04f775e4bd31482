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
            #[cfg(roving_loom)]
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
/// A spin that fails doubles the number of waits that go straight to sleep, and one that succeeds clears it. So
/// threads that share a CPU, or whose waits are long, waste little, while a pair on two CPUs never enters the kernel.
#[derive(Debug, Default)]
pub struct Spinner {
    skips_left: Cell<u32>,
    penalty: Cell<u32>,
}

impl Spinner {
    /// Longer than a futex wake-up takes, or two threads that have once slept would never catch each other awake.
    const WINDOW: Duration = Duration::from_micros(50);
    const MAX_PENALTY: u32 = 127;
    const CHECKS_PER_CLOCK_READ: u32 = 32;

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
        let mut end = None;
        loop {
            for _ in 0..Self::CHECKS_PER_CLOCK_READ {
                if let Some(found) = check() {
                    self.penalty.set(0);
                    return Some(found);
                }
                spin_loop();
            }
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return None;
            }
            if now >= *end.get_or_insert(now + Self::WINDOW) {
                self.skips_left.set(self.penalty.get());
                self.penalty.set((self.penalty.get() * 2 + 1).min(Self::MAX_PENALTY));
                return None;
            }
        }
    }
}
