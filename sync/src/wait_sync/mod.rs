//! Waiting for a number of completions, while one of the waiters polls for them.
//!
//! All state is under the queue's lock, and waiters read it there. So a completer's unlock is its last access, and
//! whoever sees that no token is out may free the object at once.
#![allow(unsafe_code)]

mod failures;
mod label;
mod owned;
mod poll_backoff;
mod progress;
#[cfg(all(test, not(roving_loom)))]
mod tests;
mod time_share;
mod waiting;

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use roving_pthread::const_fn;

pub use failures::Failures;
pub use label::WaitLabel;
pub use owned::OwnedCompleter;
pub use poll_backoff::PollBackoff;
pub use progress::Progress;
pub use time_share::TimeShare;
use waiting::Goal;
pub use waiting::Waiting;

use crate::wait::{Locked, WaitQueue};

/// A count of completions that arrive from any thread, and the first error among them.
///
/// Each completion is made through one of `count` tokens. A status is zero for success, as in MPI. A waiter can lend
/// its time to a [`Progress`] domain, whose polling is what makes the completions happen.
///
/// ```
/// use roving_sync::WaitSync;
///
/// let sync = WaitSync::new(3);
/// std::thread::scope(|scope| {
///     for completer in sync.completers() {
///         scope.spawn(|| completer.complete(0));
///     }
///     assert_eq!(sync.all().wait(), Ok(()));
/// });
/// ```
pub struct WaitSync {
    queue: WaitQueue<State>,
    failures: Option<&'static Failures>,
}

struct State {
    count: u32,
    /// How many tokens have been given out.
    issued: u32,
    /// Tokens not yet completed or detached. An error ends waits, but leaves this alone.
    outstanding: u32,
    /// One more than the index of the first token to complete, or zero.
    first: u32,
    /// The first error, or zero.
    error: i32,
    /// The failure epoch at creation.
    epoch: u32,
    /// Whether somebody waits for the first completion, which otherwise wakes nobody.
    first_is_awaited: bool,
}

impl WaitSync {
    /// The error left by a [`Completer`] or an [`OwnedCompleter`] that is dropped unused, as in a panic.
    pub const ABANDONED: i32 = i32::MIN;

    const_fn! {
        /// Expects `count` completions.
        #[inline]
        pub fn new(count: u32) -> Self {
            Self::with_failures(count, None, 0)
        }
    }

    /// Expects `count` completions, and fails if [`Failures::raise`] is called between now and the last of them.
    pub fn watching(count: u32, failures: &'static Failures) -> Self {
        Self::with_failures(count, Some(failures), failures.epoch())
    }

    const_fn! {
        #[inline]
        fn with_failures(count: u32, failures: Option<&'static Failures>, epoch: u32) -> Self {
            let state =
                State { count, issued: 0, outstanding: count, first: 0, error: 0, epoch, first_is_awaited: false };
            Self { queue: WaitQueue::new(state), failures }
        }
    }

    /// The tokens that have not been taken yet, in order of index.
    pub fn completers(&self) -> impl Iterator<Item = Completer<'_>> {
        std::iter::from_fn(|| Some(Completer { sync: self, index: self.issue()? }))
    }

    /// Like [`completers`](Self::completers), but each token keeps the object alive, and so can be stored anywhere.
    pub fn owned_completers(self: &Arc<Self>) -> impl Iterator<Item = OwnedCompleter> {
        std::iter::from_fn(|| self.issue().map(|index| OwnedCompleter::new(self.clone(), index)))
    }

    /// Takes the next token, and returns its index.
    fn issue(&self) -> Option<u32> {
        let mut state = self.queue.lock();
        let index = state.issued;
        (index < state.count).then(|| {
            state.issued += 1;
            index
        })
    }

    /// A wait for every completion, which the first error ends at once.
    #[inline]
    pub fn all(&self) -> Waiting<'_> {
        Waiting::new(self, Goal::All)
    }

    /// A wait for one completion, whose index [`first`](Self::first) then gives. It also ends if none can come.
    ///
    /// ```
    /// let sync = roving_sync::WaitSync::new(3);
    /// let mut completers: Vec<_> = sync.completers().collect();
    /// completers.remove(1).complete(0);
    /// assert_eq!((sync.any().wait(), sync.first()), (Ok(()), Some(1)));
    /// ```
    #[inline]
    pub fn any(&self) -> Waiting<'_> {
        Waiting::new(self, Goal::Any)
    }

    /// A wait until every token is completed or detached, errors or not. No completer touches the object after that.
    #[inline]
    pub fn released(&self) -> Waiting<'_> {
        Waiting::new(self, Goal::Released)
    }

    /// The index of the token that completed first.
    pub fn first(&self) -> Option<usize> {
        self.queue.lock().first.checked_sub(1).map(|index| index as usize)
    }

    /// How many tokens are neither completed nor detached.
    pub fn pending(&self) -> u32 {
        self.queue.lock().outstanding
    }

    /// Completes a token that the caller keeps count of, as C does. Returns `false` if none was outstanding.
    ///
    /// # Safety
    ///
    /// `this` must be valid when the call starts, and until a [`released`](Self::released) wait, or another that
    /// shows every token to be back, has ended. That may be before this call returns.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn complete_raw(this: *const Self, status: i32) -> bool {
        // SAFETY: the token keeps the object alive until `give_back` unlocks.
        Self::give_back(unsafe { (*this).lock() }, Some((0, status)))
    }

    /// Gives up such a token without completing it. Returns `false` if none was outstanding.
    ///
    /// # Safety
    ///
    /// As for [`complete_raw`](Self::complete_raw).
    #[doc(hidden)]
    pub unsafe fn detach_raw(this: *const Self) -> bool {
        // SAFETY: as in `complete_raw`.
        Self::give_back(unsafe { (*this).lock() }, None)
    }

    /// Locks, and first records a failure that has been raised meanwhile, so that it keeps its place among the errors.
    #[inline]
    fn lock(&self) -> Locked<'_, State> {
        let mut state = self.queue.lock();
        if let Some(failures) = self.failures
            && state.error == 0
            && state.outstanding > 0
        {
            state.error = failures.status_since(state.epoch);
        }
        state
    }

    /// Takes a token back, with its index and status if it completed.
    #[inline]
    fn give_back(mut state: Locked<'_, State>, completion: Option<(u32, i32)>) -> bool {
        let Some(outstanding) = state.outstanding.checked_sub(1) else { return false };
        state.outstanding = outstanding;
        let mut is_news = outstanding == 0;
        if let Some((index, status)) = completion {
            if state.first == 0 {
                state.first = index + 1;
                is_news |= state.first_is_awaited;
            }
            if state.error == 0 && status != 0 {
                state.error = status;
                is_news = true;
            }
        }
        if is_news {
            state.claim_all();
        }
        true
    }
}

impl fmt::Debug for WaitSync {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("WaitSync").field("pending", &self.pending()).finish_non_exhaustive()
    }
}

/// The right, and the duty, to make one completion of a [`WaitSync`].
#[derive(Debug)]
#[must_use = "dropping a completer fails its `WaitSync`"]
pub struct Completer<'s> {
    sync: &'s WaitSync,
    index: u32,
}

impl Completer<'_> {
    /// Which of the tokens this is, from zero.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// Completes, with zero for success or else an error code. What the caller wrote is visible to whoever sees this.
    pub fn complete(self, status: i32) {
        let this = ManuallyDrop::new(self);
        WaitSync::give_back(this.sync.lock(), Some((this.index, status)));
    }

    /// Withdraws, so that nobody waits for this completion any longer.
    pub fn detach(self) {
        WaitSync::give_back(ManuallyDrop::new(self).sync.lock(), None);
    }
}

impl Drop for Completer<'_> {
    fn drop(&mut self) {
        WaitSync::give_back(self.sync.lock(), Some((self.index, WaitSync::ABANDONED)));
    }
}
