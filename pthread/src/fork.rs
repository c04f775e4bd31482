//! Whether this process is a forked child, which has a copy of a runtime's state and none of its threads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// What every refusal in such a child says.
pub const REFUSAL: &str = "Roving is unusable in this forked child, which has none of its parent's threads: \
                           call exec or _exit, or fork while no runtime is running";

static STRANDED: AtomicBool = AtomicBool::new(false);

/// Records, for good, that it is such a child.
pub fn strand() {
    STRANDED.store(true, Relaxed);
}

/// Whether it is such a child.
#[inline]
pub fn is_stranded() -> bool {
    !crate::likely(!STRANDED.load(Relaxed))
}
