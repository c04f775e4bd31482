//! Windows: arrays that every member of a team has one of, and that any of them can read and write.
//!
//! | Module | Its job |
//! |---|---|
//! | `access`, `layout` | The operations, and the elements that they touch |
//! | `dirty`, `fence` | Which writes are incomplete, and completing them |
//! | `context` | The same, for one stream of operations |
//! | `handle` | MPI's window |
//! | `progress` | Answering peers |
#![allow(unsafe_code)]

mod access;
mod context;
mod dirty;
mod fence;
mod handle;
mod layout;
mod progress;

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;

pub use access::Access;
pub use context::Context;
use fence::Slot;
pub(crate) use fence::free_leftovers;
use handle::Handle;
pub use layout::Strided;

use crate::reason::Reason;
use crate::{Element, Error, ErrorKind, Result, SystemOperation, Team, gate, raw, reason};

/// Each rank's memory is a multiple of this, which keeps the next rank's aligned in a shared window.
const GRAIN: usize = 64;

/// An array of the same length on each member of a team. Its operations are those of [`Access`].
///
/// It lends no reference to its memory, which a peer may write at any time: a rank reads its own array with `get` too.
/// Dropping it is collective, like [`free`](Self::free).
///
/// ```standalone_crate
/// # use roving_mpi::{Mpi, Team, Window};
/// # let mpi = Mpi::init()?;
/// let team = Team::world(&mpi)?;
/// let window = Window::<i32>::new(&team, 1)?;
/// window.put(&[team.rank()], (team.rank() + 1) % team.size(), 0)?;
/// team.sync()?;
/// assert_eq!(window.fetch(team.rank(), 0)?, (team.rank() + team.size() - 1) % team.size());
/// # Ok::<(), roving_mpi::Error>(())
/// ```
pub struct Window<T: Element> {
    access: Access<'static, T>,
    /// The members again, so that freeing takes no place in the order of their team's collectives. `None` once freed.
    owners: Option<Team>,
}

/// What the operations need of a window.
struct Segment {
    team: Team,
    length: usize,
    handle: Handle,
    slot: &'static Slot,
    _attendance: Option<progress::Attendance>,
}

impl<T: Element> Window<T> {
    /// Makes `length` zeros on each member, in shared memory if they are all on one machine.
    ///
    /// It is collective, and gives the team a communicator as [`Team::to_comm`] does.
    pub fn new(team: &Team, length: usize) -> Result<Self> {
        Self::create(team, length, team.shares_memory(), &reason!("Window::new"))
    }

    /// Like [`new`](Self::new), but as though the members were on different machines.
    ///
    /// Open MPI 4 crashes on a 64-bit compare-and-swap in such a window if they are not, so there a window of 64-bit
    /// integers is shared all the same.
    pub fn unshared(team: &Team, length: usize) -> Result<Self> {
        let must_share = raw::is_before_open_mpi_5() && T::IS_INTEGER && size_of::<T>() == 8 && team.shares_memory();
        Self::create(team, length, must_share, &reason!("Window::unshared"))
    }

    fn create(team: &Team, length: usize, is_shared: bool, call: &Reason) -> Result<Self> {
        team.check_collectives(call)?;
        let bytes = agree_on_bytes::<T>(team, length, is_shared, call)?;
        let (handle, slot) = team.with_turns(call, || {
            Handle::allocate(team.convert()?, bytes, is_shared, call).map(|handle| (handle, Slot::take(handle)))
        })?;
        team.barrier_for(call)?;
        let _attendance = (handle.needs_target() && team.size() > 1).then(progress::attend);
        let segment =
            NonNull::from(Box::leak(Box::new(Segment { team: team.clone(), length, handle, slot, _attendance })));
        Ok(Self { access: Access { segment, context: None, element: PhantomData }, owners: Some(team.twin()) })
    }

    /// The same operations as part of `context`'s stream, and addressed by the ranks of its team.
    pub fn on<'a>(&'a self, context: &'a Context) -> Access<'a, T> {
        Access { segment: self.segment, context: Some(context), element: PhantomData }
    }

    /// The team that it was made on.
    pub fn team(&self) -> &Team {
        &self.segment().team
    }

    /// The number of elements on each member.
    pub fn len(&self) -> usize {
        self.segment().length
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it is in shared memory.
    pub fn is_shared(&self) -> bool {
        self.segment().handle.is_shared()
    }

    /// Completes its operations, waits until every member has called this or dropped it, and frees the memory.
    pub fn free(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let Some(owners) = self.owners.take() else { return Ok(()) };
        let (call, Segment { handle, slot, .. }) = (reason!("Window::free"), self.segment());
        let completed = slot.complete_even_in_a_poll(slot.dirty.latest(), &call);
        completed.and(owners.with_turns(&call, || {
            let _pass = gate::enter(&call)?;
            slot.vacate();
            // SAFETY: we hold a pass. The slot has given up its copies, and each `Access` borrows this window.
            unsafe { handle.free(&call) }
        }))
    }
}

/// How much memory each member needs. They all fail if any has asked for another window than the rest, or for more
/// than its machine has, which MPI would tell only some of them.
fn agree_on_bytes<T>(team: &Team, length: usize, is_shared: bool, call: &Reason) -> Result<usize> {
    let bytes = length.max(1).saturating_mul(size_of::<T>()).checked_next_multiple_of(GRAIN).unwrap_or(usize::MAX);
    let on_this_machine = bytes.saturating_mul(team.members_on_this_machine());
    let fits = on_this_machine <= machine_memory().unwrap_or(isize::MAX as usize);
    let wishes = [length as i64, size_of::<T>() as i64, is_shared.into(), fits.into()];
    // The largest of the complements is the complement of the smallest.
    let mut extremes = [wishes, wishes.map(|wish| !wish)];
    team.all_reduce(extremes.as_flattened_mut(), SystemOperation::max())?;
    let cause = match (extremes[1].map(|wish| !wish), extremes[0]) {
        ([least, ..], [most, ..]) if least != most => {
            format!("the members gave different lengths, such as {} and {}", least as usize, most as usize)
        }
        ([.., 0], _) => format!("{length} elements do not fit in memory"),
        (least, most) if least != most => "the members differ in the size of an element, or in sharing".to_owned(),
        _ => return Ok(bytes),
    };
    Err(Error::invalid(call, cause))
}

/// In bytes, with the swap space.
fn machine_memory() -> Option<usize> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = |name| text.split_once(name)?.1.split_whitespace().next()?.parse::<usize>().ok();
    Some((kibibytes("MemTotal:")? + kibibytes("SwapTotal:")?) << 10)
}

impl<T: Element> Deref for Window<T> {
    type Target = Access<'static, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.access
    }
}

impl<T: Element> Drop for Window<T> {
    fn drop(&mut self) {
        // The other members know nothing of a panic, and may never come, so then finalising frees the memory.
        if !roving_ult::ext::is_unwinding()
            && let Err(error) = self.release()
            && error.kind() != ErrorKind::Lifecycle
        {
            eprintln!("roving: {error}");
        }
        // SAFETY: it came from a `Box`, and no `Access` borrows this window any longer.
        drop(unsafe { Box::from_raw(self.segment.as_ptr()) });
    }
}

impl<T: Element> fmt::Debug for Window<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.access.fmt(out)
    }
}
