//! A token that keeps its [`WaitSync`] alive.

use std::sync::Arc;

use super::WaitSync;

/// A [`Completer`](super::Completer) that borrows nothing, for a table of requests that outlives their waiters.
///
/// Dropping it unused fails the `WaitSync` with [`WaitSync::ABANDONED`], so clearing the table ends every wait.
///
/// ```
/// use std::collections::HashMap;
/// use std::sync::Arc;
///
/// use roving_sync::WaitSync;
///
/// let sync = Arc::new(WaitSync::new(2));
/// let mut by_tag: HashMap<_, _> = [7, 8].into_iter().zip(sync.owned_completers()).collect();
/// by_tag.remove(&8).unwrap().complete(0);
/// assert_eq!((sync.all().try_wait(), sync.first()), (None, Some(1)));
/// drop(by_tag);
/// assert_eq!(sync.all().wait(), Err(WaitSync::ABANDONED));
/// ```
#[derive(Debug)]
#[must_use = "dropping a completer fails its `WaitSync`"]
pub struct OwnedCompleter {
    sync: Arc<WaitSync>,
    index: u32,
    /// What the drop completes with. With none, it detaches.
    status: Option<i32>,
}

impl OwnedCompleter {
    pub(super) fn new(sync: Arc<WaitSync>, index: u32) -> Self {
        Self { sync, index, status: Some(WaitSync::ABANDONED) }
    }

    /// Which of the tokens this is, from zero.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// Completes, with zero for success or else an error code. What the caller wrote is visible to whoever sees this.
    pub fn complete(mut self, status: i32) {
        self.status = Some(status);
    }

    /// Withdraws, so that nobody waits for this completion any longer.
    pub fn detach(mut self) {
        self.status = None;
    }
}

impl Drop for OwnedCompleter {
    fn drop(&mut self) {
        WaitSync::give_back(self.sync.lock(), self.status.map(|status| (self.index, status)));
    }
}
