//! The clock that the traces of all ranks share.
//!
//! It counts from the start of the UTC day on which it was first read, so that a JSON reader's doubles still hold
//! nanoseconds. It is set by the wall clock once, and from then on is monotonic.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

const DAY: u64 = 24 * 60 * 60;

/// One moment by both clocks. The wall clock's counts from 1970.
static START: LazyLock<(Instant, Duration)> = LazyLock::new(|| {
    let read_both = |_| {
        let (before, wall, after) = (Instant::now(), SystemTime::now(), Instant::now());
        (after - before, before, wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    };
    // The quickest of a few, since the thread may lose its CPU between the two clocks.
    let (length, before, wall) = (0..8).map(read_both).min().expect("there are several");
    (before + length / 2, wall)
});

/// What times count from, in seconds since 1970.
pub(super) fn origin() -> u64 {
    START.1.as_secs() / DAY * DAY
}

/// Nanoseconds since the origin.
pub(super) fn now() -> u64 {
    (START.1 + START.0.elapsed() - Duration::from_secs(origin())).as_nanos() as u64
}
