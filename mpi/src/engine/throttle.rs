//! Holds blocking sends back while their peer's queue is full. It knows nothing of MPI, so that loom can run it.
//!
//! A thread in `MPI_Send` would just wait there. ULTs go on to start thousands more, which MPI has to keep aside. Open
//! MPI then walks them all in every call, and delivers them out of sequence. So only a window of unfinished sends to
//! one peer is under way, and later small ones wait their turn, in order, before they start.
//!
//! That changes nothing that a program can see, provided that small sends need no matching receive. Should they need
//! one, the turns stop coming, and so the window doubles each time that it has stood still for a while. It
//! shrinks again by one with each send that ends.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use roving_pthread::shim::atomic::AtomicBool;
use roving_pthread::shim::{self, MODEL, Mutex, lock};
use roving_sync::wait::{Reason, block_on};
use rustc_hash::FxBuildHasher;

/// More than a poller wakes in a round, so that the senders keep up with it.
const WINDOW: usize = if MODEL { 1 } else { 128 };
/// How long a window may stand still.
const PATIENCE: Duration = if MODEL { Duration::ZERO } else { Duration::from_millis(500) };

/// Which sends share a window. Those that may wait for their receive are only counted, and keep no others back.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Peer {
    pub comm: usize,
    pub rank: i32,
    pub is_small: bool,
}

#[derive(Default)]
pub(super) struct Throttle {
    /// Only for peers with an unfinished send.
    windows: Mutex<HashMap<Peer, Window, FxBuildHasher>>,
    /// Whether there is any. Written under their lock.
    is_in_use: AtomicBool,
}

struct Window {
    size: usize,
    taken: usize,
    /// Not a `WaitQueue`, whose links lie in the waiters' stacks: in a crowd, each of those is a cache miss.
    queue: VecDeque<Waker>,
    /// How many have left the queue, each with a turn.
    served: u64,
    /// Since when none has, as far as anybody has looked.
    still_since: Option<Instant>,
}

impl Window {
    fn serve_next(&mut self) -> Option<Waker> {
        if self.taken >= self.size {
            return None;
        }
        let next = self.queue.pop_front()?;
        (self.taken, self.served, self.still_since) = (self.taken + 1, self.served + 1, None);
        Some(next)
    }
}

/// What a send is to do.
pub(super) enum Admission<'t> {
    /// Start, since its peer has no unfinished send. If it does not end at once, it is to [`join`](Throttle::join).
    Free,
    /// Start, with this turn.
    Turn(Turn<'t>),
    /// Start, though the window is full. It is unlikely to end soon.
    Beyond,
}

impl Throttle {
    /// Whether any peer has an unfinished send. If not, every send is free to start.
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(Relaxed)
    }

    /// Waits for a turn if the window is full, the send is small and the caller `may_sleep`.
    pub fn admit(&self, reason: &Reason, peer: Peer, may_sleep: bool) -> Admission<'_> {
        let mut ticket = None;
        let turn = || Poll::Ready(Admission::Turn(Turn { throttle: self, peer }));
        let admission = block_on(reason, None, |caller| {
            let mut windows = lock(&self.windows);
            let Some(window) = windows.get_mut(&peer) else { return Poll::Ready(Admission::Free) };
            match ticket {
                Some(ticket) if window.served > ticket => turn(),
                Some(_) => Poll::Pending,
                // While anybody is queued every turn is taken, so this overtakes nobody.
                None if window.taken < window.size => {
                    window.taken += 1;
                    turn()
                }
                None if !(peer.is_small && may_sleep) => Poll::Ready(Admission::Beyond),
                None => {
                    ticket = Some(window.served + window.queue.len() as u64);
                    window.queue.push_back(caller.waker.clone());
                    Poll::Pending
                }
            }
        });
        admission.expect("a wait with no deadline cannot time out")
    }

    /// Gives a turn to every send that waits for one, and returns whether there was any.
    pub fn let_all_start(&self) -> bool {
        let mut served = Vec::new();
        if self.is_in_use() {
            for window in lock(&self.windows).values_mut() {
                window.size = window.size.max(window.taken + window.queue.len());
                served.extend(std::iter::from_fn(|| window.serve_next()));
            }
        }
        let is_any = !served.is_empty();
        served.into_iter().for_each(Waker::wake);
        is_any
    }

    /// Counts a send that was free to start, and has not ended at once.
    pub fn join(&self, peer: Peer) -> Turn<'_> {
        let mut windows = lock(&self.windows);
        let new = || Window { size: WINDOW, taken: 0, queue: VecDeque::new(), served: 0, still_since: None };
        windows.entry(peer).or_insert_with(new).taken += 1;
        self.is_in_use.store(true, Relaxed);
        Turn { throttle: self, peer }
    }
}

/// Leave to have one send under way. Dropping it passes it on.
pub(super) struct Turn<'t> {
    throttle: &'t Throttle,
    peer: Peer,
}

impl Turn<'_> {
    /// Doubles the window if it has stood still for too long. Its holder is to call this now and then, while it waits.
    pub fn widen_if_still(&self) {
        let mut windows = lock(&self.throttle.windows);
        let Some(window) = windows.get_mut(&self.peer).filter(|window| !window.queue.is_empty()) else { return };
        let now = shim::now();
        if now - *window.still_since.get_or_insert(now) >= PATIENCE {
            window.size *= 2;
            let served = Vec::from_iter(std::iter::from_fn(|| window.serve_next()));
            drop(windows);
            served.into_iter().for_each(Waker::wake);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut windows = lock(&self.throttle.windows);
        let Some(window) = windows.get_mut(&self.peer) else { return };
        window.taken -= 1;
        window.size = WINDOW.max(window.size - 1);
        let next = window.serve_next();
        if window.taken == 0 {
            windows.remove(&self.peer);
            self.throttle.is_in_use.store(!windows.is_empty(), Relaxed);
        }
        drop(windows);
        if let Some(next) = next {
            next.wake();
        }
    }
}
