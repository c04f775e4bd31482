//! Forks. A child has a copy of a runtime's state and none of its threads, so it is *stranded* unless it needs none.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};
use std::time::{Duration, Instant};

/// What every refusal in a stranded child says.
pub const REFUSAL: &str = "Roving is unusable in this forked child, which has none of its parent's threads: \
                           call exec or _exit, or fork while no runtime is running, or while a C program has one stream";

static STRANDED: AtomicBool = AtomicBool::new(false);
static SERVICES: RwLock<()> = RwLock::new(());

/// A service thread that a child can do without holds this while it works, so that it leaves the child no lock held.
pub fn put_off() -> impl Sized {
    SERVICES.read().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps those threads from working. It gives up in the end, since one may need a lock of the caller's: a signal
/// handler can fork anywhere.
pub fn hold_services() -> Option<RwLockWriteGuard<'static, ()>> {
    const PATIENCE: Duration = Duration::from_secs(5);
    let start = Instant::now();
    loop {
        match SERVICES.try_write() {
            Ok(held) => return Some(held),
            Err(_) if start.elapsed() > PATIENCE => return None,
            Err(_) => std::thread::yield_now(),
        }
    }
}

/// Records, for good, that this process is stranded.
pub fn strand() {
    STRANDED.store(true, Relaxed);
}

/// Whether this process is stranded.
#[inline]
pub fn is_stranded() -> bool {
    !crate::likely(!STRANDED.load(Relaxed))
}
