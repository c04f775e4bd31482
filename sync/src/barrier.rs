//! A reusable barrier.

use std::fmt;
use std::time::{Duration, Instant};

use roving_pthread::const_fn;
use roving_pthread::shim::deadline_after;

use crate::operation::{Operation, Step, Wait};
use crate::wait::{CallerKind, Locked, WaitClass, WaitKind, WaitQueue};

static WAITING: WaitKind = WaitKind::on_object("barrier", WaitClass::Other);

/// Holds ULTs, OS threads and async tasks until a given number have arrived, round after round.
///
/// A wait that times out or is dropped takes its arrival back, unless the round was already complete.
///
/// ```
/// let barrier = roving_sync::Barrier::new(2);
/// std::thread::scope(|scope| {
///     let other = scope.spawn(|| barrier.wait().is_leader());
///     assert_ne!(barrier.wait().is_leader(), other.join().unwrap());
/// });
/// ```
pub struct Barrier {
    queue: WaitQueue<Round>,
}

/// The queue holds exactly the arrivals of the current round, so rounds need no number.
struct Round {
    size: usize,
    arrived: usize,
}

/// What a wait on a [`Barrier`] returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BarrierWaitResult(bool);

impl BarrierWaitResult {
    /// Whether this was the round's last arrival. Each round has exactly one.
    pub fn is_leader(&self) -> bool {
        self.0
    }
}

impl Barrier {
    const_fn! {
        /// A barrier for rounds of `size` waiters. With a size of 0 or 1, nobody waits.
        pub fn new(size: usize) -> Self {
            Self { queue: WaitQueue::new(Round { size, arrived: 0 }) }
        }
    }

    /// Waits for the rest of the round.
    pub fn wait(&self) -> BarrierWaitResult {
        self.wait_with(None).expect("a wait with no deadline cannot time out")
    }

    /// Waits for the rest of the round, for at most `timeout`.
    #[must_use]
    pub fn wait_for(&self, timeout: Duration) -> Option<BarrierWaitResult> {
        self.wait_with(deadline_after(timeout))
    }

    /// Waits for the rest of the round, no later than `deadline`.
    #[must_use]
    pub fn wait_until(&self, deadline: Instant) -> Option<BarrierWaitResult> {
        self.wait_with(Some(deadline))
    }

    /// Waits from an async task, which arrives when it first polls the future.
    pub async fn wait_async(&self) -> BarrierWaitResult {
        Wait::new(&self.queue, Arrive).await
    }

    /// How many waiters make a round.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        self.queue.lock().size
    }

    /// Changes the size, unless somebody is waiting. Returns whether it did.
    #[doc(hidden)]
    pub fn resize(&self, size: usize) -> bool {
        let mut round = self.queue.lock();
        if round.is_empty() {
            round.size = size;
        }
        round.is_empty()
    }

    fn wait_with(&self, deadline: Option<Instant>) -> Option<BarrierWaitResult> {
        Arrive.block(&self.queue, WAITING.on(self), deadline)
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Barrier").field("size", &self.size()).finish_non_exhaustive()
    }
}

struct Arrive;

impl Operation<Round> for Arrive {
    type Output = BarrierWaitResult;

    fn attempt(&mut self, round: &mut Locked<'_, Round>, _: CallerKind) -> Step<BarrierWaitResult> {
        round.arrived += 1;
        if round.arrived < round.size {
            return Step::WaitLast;
        }
        round.arrived = 0;
        round.claim_all();
        Step::Done(BarrierWaitResult(true))
    }

    fn notified(&mut self) -> Option<BarrierWaitResult> {
        Some(BarrierWaitResult(false))
    }

    fn withdraw(&mut self, round: &mut Locked<'_, Round>) {
        round.arrived -= 1;
    }
}
