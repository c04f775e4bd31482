//! Puts one OS thread to sleep until another wakes it.

use std::task::Wake;
use std::time::Instant;

use crate::shim::Futex;
use crate::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::spin::Spinner;

const EMPTY: u32 = 0;
const NOTIFIED: u32 = 1;
/// One below `EMPTY`, so that a single decrement either takes the token or announces the sleep.
const ASLEEP: u32 = u32::MAX;

/// A wake-up token for one OS thread, on a futex.
///
/// One thread at a time parks; any thread unparks. Wake-ups do not add up, and one that comes early is kept.
///
/// ```
/// let parker = roving_pthread::Parker::new();
/// parker.unpark();
/// assert!(parker.park(None));
/// assert!(!parker.park(Some(std::time::Instant::now())));
/// ```
#[derive(Debug)]
pub struct Parker {
    futex: Futex,
}

impl Parker {
    crate::const_fn! {
        /// A parker that holds no token.
        pub fn new() -> Self {
            Self { futex: Futex::new(EMPTY) }
        }
    }

    /// Sleeps until there is a token, and takes it. Returns `false` if the deadline came first.
    pub fn park(&self, deadline: Option<Instant>) -> bool {
        // Acquire, here and below: pairs with the release in `unpark`.
        if self.futex.word.fetch_sub(1, Acquire) == NOTIFIED {
            return true;
        }
        while self.futex.word.load(Relaxed) == ASLEEP && !crate::shim::has_passed(deadline) {
            self.futex.wait(ASLEEP, deadline);
        }
        self.futex.word.swap(EMPTY, Acquire) == NOTIFIED
    }

    /// Like [`park`](Self::park), but spins first for as long as `spinner` finds it worthwhile.
    #[doc(hidden)]
    pub fn spin_then_park(&self, spinner: &Spinner, deadline: Option<Instant>) -> bool {
        spinner.spin(deadline, || (self.futex.word.load(Relaxed) == NOTIFIED).then_some(()));
        self.park(deadline)
    }

    /// Leaves a token, and wakes the thread if it sleeps.
    #[inline]
    pub fn unpark(&self) {
        // Release: pairs with the acquires in `park`.
        if self.futex.word.swap(NOTIFIED, Release) == ASLEEP {
            self.futex.wake();
        }
    }
}

/// Sleeps until the deadline. `std::thread::sleep` adds the timer's slack at each signal, and under a profiler may never end.
pub fn sleep_until(deadline: Instant) {
    Parker::new().park(Some(deadline));
}

impl Default for Parker {
    fn default() -> Self {
        Self::new()
    }
}

impl Wake for Parker {
    fn wake(self: std::sync::Arc<Self>) {
        self.unpark();
    }

    fn wake_by_ref(self: &std::sync::Arc<Self>) {
        self.unpark();
    }
}
