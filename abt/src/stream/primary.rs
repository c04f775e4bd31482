//! Getting the primary ULT home, and run there.
//!
//! It is on its OS thread's own stack, so a stream that takes it from a shared pool sends it to the primary stream. On
//! Argobots it would have run at once, beside whichever ULT has the primary stream. That one may be polling for it under
//! a mutex with no yield, as MPICH's `MPI_Iprobe` loops do. So such a ULT takes turns with the primary ULT as they lock.
//! No other ULT runs meanwhile.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use roving_pthread::lock;
use roving_ult::ext::Ult;

use super::{FORWARDED, Stream};
use crate::ffi::CachePadded;
use crate::thread::Ready;

/// How long a ULT may keep the primary ULT waiting before the two take turns.
const PATIENCE: Duration = Duration::from_millis(1);
/// How long the primary ULT may keep that one waiting in turn. It may hold a lock that we cannot see, and that the other
/// would block the stream on, so it is interrupted only once it seems to be polling too.
const PATIENCE_WITH_PRIMARY: Duration = Duration::from_millis(100);
/// A prime, so that turns do not always end at the same place in a loop.
const LOCKS_PER_TURN: u32 = 61;

/// Whether the primary ULT waits at home, or is having a turn. Every lock can afford to look here.
static NEEDS_TURNS: CachePadded<AtomicBool> = CachePadded::new(AtomicBool::new(false));

/// The primary stream's.
#[derive(Default)]
pub(super) struct Doorstep {
    primary: Option<Ready>,
    /// The id of the ULT that keeps it waiting, and since when.
    obstacle: Option<(usize, Instant)>,
    /// While it is having a turn, from when that may be ended.
    turn_ends: Option<Instant>,
    /// Whether its last turn was ended for it. It has then used up its time, until it suspends by itself.
    was_interrupted: bool,
    locks: u32,
}

impl Stream {
    /// Sends the primary ULT home.
    pub fn forward_to_primary(unit: Ready) {
        let home = unit.stream.get().expect("the primary ULT has run on the primary stream");
        let mut doorstep = lock(&home.doorstep);
        doorstep.primary = Some(unit);
        NEEDS_TURNS.store(true, Relaxed);
        drop(doorstep);
        home.request(FORWARDED);
    }

    /// Runs the primary ULT, if it has been sent here. The caller is a scheduler's ULT, and may suspend.
    #[cold]
    pub(super) fn run_forwarded(&self) {
        self.requests.fetch_and(!FORWARDED, Relaxed);
        let mut doorstep = lock(&self.doorstep);
        let primary = doorstep.primary.take();
        (doorstep.obstacle, doorstep.was_interrupted) = (None, false);
        NEEDS_TURNS.store(false, Relaxed);
        drop(doorstep);
        if let Some(primary) = primary {
            primary.run(self, None);
        }
    }

    /// Whether a caller that is about to lock must [take turns](Self::take_turns_with_primary) first.
    #[inline(always)]
    pub fn primary_needs_turns() -> bool {
        NEEDS_TURNS.load(Relaxed)
    }

    /// Now and then, gives the primary ULT a turn, or ends the one that it is having. The caller may suspend, and this is
    /// the primary stream.
    pub fn take_turns_with_primary(&self, caller: &Ult) {
        let (caller, mut doorstep) = (caller.id(), lock(&self.doorstep));
        doorstep.locks = (doorstep.locks + 1) % LOCKS_PER_TURN;
        if doorstep.locks != 0 {
            return;
        }
        if let Some(end) = doorstep.turn_ends {
            if Instant::now() >= end {
                doorstep.was_interrupted = true;
                drop(doorstep);
                Ready::end_turn_of_primary();
            }
            return;
        }
        let since = doorstep.obstacle.filter(|&(ult, _)| ult == caller).map_or_else(Instant::now, |(_, since)| since);
        doorstep.obstacle = Some((caller, since));
        let Some(primary) = doorstep.primary.take_if(|_| since.elapsed() >= PATIENCE) else { return };
        let length = if std::mem::take(&mut doorstep.was_interrupted) { Duration::ZERO } else { PATIENCE_WITH_PRIMARY };
        doorstep.turn_ends = Some(Instant::now() + length);
        drop(doorstep);
        primary.run(self, None);
        let mut doorstep = lock(&self.doorstep);
        doorstep.turn_ends = None;
        NEEDS_TURNS.store(doorstep.primary.is_some(), Relaxed);
    }
}
