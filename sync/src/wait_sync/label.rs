//! A program's own name for a kind of wait.

use std::fmt;

use crate::wait::{Reason, WaitClass, WaitKind};

/// What dumps, stall reports and traces call a wait that is [`labelled`](super::Waiting::labelled) with it.
///
/// It is a `static`, because another thread may read it just after the wait has ended.
///
/// ```
/// use roving_sync::{WaitLabel, WaitSync};
///
/// static RECEIVE: WaitLabel = WaitLabel::new("receive by peer and tag");
///
/// let sync = WaitSync::new(0);
/// // While a ULT waits here, a dump says "waiting 2 s for receive by peer and tag (3, -1)".
/// assert_eq!(sync.all().labelled(&RECEIVE, [3, -1]).wait(), Ok(()));
/// ```
#[derive(Debug)]
#[repr(transparent)]
pub struct WaitLabel(WaitKind);

impl WaitLabel {
    /// A label that shows as `text`, with any character that cannot be printed escaped.
    pub const fn new(text: &'static str) -> Self {
        Self(WaitKind { name: text, class: WaitClass::Other, describe })
    }

    /// The details are how many numbers there are, and then the numbers.
    #[inline]
    pub(super) fn with<const N: usize>(&'static self, numbers: [i64; N]) -> Reason {
        const { assert!(N <= 2, "a wait has room for two numbers") };
        let number = |index| numbers.get(index).map_or(0, |&number: &i64| number as usize);
        self.0.with([N, number(0), number(1)])
    }
}

fn describe([count, first, second]: [usize; 3], out: &mut fmt::Formatter<'_>) -> fmt::Result {
    match count {
        0 => Ok(()),
        1 => write!(out, " ({})", first as i64),
        _ => write!(out, " ({}, {})", first as i64, second as i64),
    }
}
