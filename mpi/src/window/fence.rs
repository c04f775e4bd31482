//! This process's windows, and the fence and the sync that cover them.
//!
//! Every window of this process can reach this process, which is a member of each of its teams. So any team's fence
//! covers them all, and needs no look at a rank.
#![allow(unsafe_code)]

use std::iter::successors;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::CachePadded;
use roving_sync::Mutex;

use super::dirty::{Dirty, Ticket};
use super::handle::Handle;
use crate::reason::Reason;
use crate::{Error, Result, Team, gate, raw, reason};

/// A place for one window. Slots are reused and never freed, so a fence walks them with no lock, and the ticket of a
/// window that has gone is simply complete.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Slot {
    pub dirty: Dirty<Option<Handle>>,
    /// Whether MPI has made a write since the last flush began. It is set between issuing and marking, and only
    /// decides which thread flushes.
    has_issued: AtomicBool,
    next: OnceLock<&'static Slot>,
}

static FIRST: OnceLock<&'static Slot> = OnceLock::new();
/// The slots in use. A window is not freed while it is listed. The turns under which windows are made give any two
/// processes the same order for those that both have.
static TAKEN: Mutex<Vec<(&'static Slot, Handle)>> = Mutex::new(Vec::new());
static VACANT: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());
/// The first window in [`TAKEN`], once for each worker, so that teams which sync side by side share no lock.
static OLDEST: [CachePadded<Mutex<Option<Handle>>>; 128] = [const { CachePadded::new(Mutex::new(None)) }; _];

fn change_taken(change: impl FnOnce(&mut Vec<(&'static Slot, Handle)>)) {
    let mut taken = TAKEN.lock();
    change(&mut taken);
    OLDEST.iter().for_each(|oldest| *oldest.lock() = taken.first().map(|&(_, window)| window));
}

#[inline]
fn slots() -> impl Iterator<Item = &'static Slot> {
    successors(FIRST.get().copied(), |slot| slot.next.get().copied())
}

impl Slot {
    /// Brings a window under the fence.
    pub fn take(handle: Handle) -> &'static Self {
        let mut vacant = VACANT.lock();
        let slot = vacant.pop().unwrap_or_else(|| {
            slots().last().map_or(&FIRST, |last| &last.next).get_or_init(|| Box::leak(Box::default()))
        });
        drop(vacant);
        *slot.dirty.window() = Some(handle);
        change_taken(|taken| taken.push((slot, handle)));
        slot
    }

    /// After this nothing here uses the window's handle.
    pub fn vacate(&'static self) {
        change_taken(|taken| taken.retain(|&(slot, _)| !std::ptr::eq(slot, self)));
        *self.dirty.window() = None;
        VACANT.lock().push(self);
    }

    /// Records that MPI has made a write, before it is marked. A stream of them leaves the cache line shared.
    #[inline]
    pub fn note_issue(&self) {
        if !self.has_issued.load(Relaxed) {
            self.has_issued.store(true, Relaxed);
        }
    }

    /// Completes the ticket's writes at their targets.
    #[inline]
    pub fn complete(&self, ticket: Ticket, call: &Reason) -> Result<()> {
        if self.dirty.is_complete(ticket) {
            return Ok(());
        }
        gate::check_may_wait(call).and_then(|()| self.complete_even_in_a_poll(ticket, call))
    }

    /// For a destructor, which can report no refusal, while peers may be waiting for these writes.
    #[inline]
    pub fn complete_even_in_a_poll(&self, ticket: Ticket, call: &Reason) -> Result<()> {
        self.dirty.complete(ticket, |window| {
            let has_issued = self.has_issued.load(Relaxed) && self.has_issued.swap(false, Relaxed);
            // SAFETY: a window is freed only after `vacate`, which waits for a flush in progress.
            window.as_ref().map_or(Ok(()), |window| unsafe { window.flush(window.is_shared() && !has_issued, call) })
        })
    }
}

/// Frees the windows that have not been dropped, with which MPICH cannot finalise.
///
/// # Safety
///
/// Call it on MPI's main thread, between stopping the engine and finalising.
pub(crate) unsafe fn free_leftovers() {
    let leftovers = TAKEN.lock().clone();
    for (slot, window) in leftovers {
        slot.vacate();
        // SAFETY: every use of a handle outside its slot needs a pass, and there are no more.
        let _ = unsafe { window.free(&reason!("MPI_Finalize")) };
    }
}

impl Team {
    /// Completes, at their targets, this process's earlier writes to every window that can reach a member, through
    /// whichever context. It is local, and flushes only the windows that have been written since their last flush.
    #[inline]
    pub fn fence(&self) -> Result<()> {
        flush_dirty(&reason!("Team::fence"))
    }

    /// A [`fence`](Self::fence) and a [`barrier`](Self::barrier): afterwards each member sees all members' writes.
    pub fn sync(&self) -> Result<()> {
        let call = reason!("Team::sync");
        self.check_collectives(&call).and(gate::check_may_wait(&call))?;
        flush_dirty(&call)?;
        sync_memory(&call)?;
        self.barrier_for(&call)?;
        sync_memory(&call)
    }
}

#[inline]
fn flush_dirty(call: &Reason) -> Result<()> {
    slots().try_for_each(|slot| slot.complete(slot.dirty.latest(), call))
}

/// Orders our own loads and stores of windows' memory against a barrier.
///
/// Puts and gets are loads and stores only in shared windows. Those have MPI's unified model, where `MPI_Win_sync` is
/// a memory barrier that is the same for every window, so one call does for all.
fn sync_memory(call: &Reason) -> Result<()> {
    let _pass = gate::enter(call)?;
    let oldest = OLDEST[gate::place_of_caller() % OLDEST.len()].lock();
    // SAFETY: the window is live and locked, since `vacate` waits for the lock that we hold.
    let code = oldest.as_ref().map_or(0, |window| gate::exclusive(|| unsafe { raw::MPI_Win_sync(window.raw) }));
    Error::check(code, call)
}
