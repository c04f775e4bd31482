//! Contexts: streams of operations that are completed and ordered apart from each other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::{fmt, ptr};

use mpi::Rank;
use roving_sync::Mutex;

use super::dirty::Ticket;
use super::fence::Slot;
use crate::reason::Reason;
use crate::{Error, ErrorKind, Result, Team, reason};

/// A stream of operations on any windows, addressed by the ranks of the team that it came from.
///
/// Give each ULT its own, so that it waits only for windows that it has written. Dropping it implies
/// [`quiet`](Self::quiet).
///
/// ```standalone_crate
/// # use roving_mpi::{Mpi, Team, Window};
/// # let mpi = Mpi::init()?;
/// # let team = Team::world(&mpi)?;
/// let (data, flag) = (Window::<f64>::new(&team, 2)?, Window::<u8>::new(&team, 1)?);
/// let next = (team.rank() + 1) % team.size();
/// let context = team.context()?;
/// data.on(&context).put(&[1.5, 2.5], next, 0)?;
/// context.order();
/// flag.on(&context).put(&[1], next, 0)?;
/// context.quiet()?;
///
/// flag.wait_until(0, |flag| flag == 1)?;
/// assert_eq!(data.fetch(team.rank(), 1)?, 2.5);
/// # Ok::<(), roving_mpi::Error>(())
/// ```
pub struct Context {
    team: Team,
    /// Held while they are flushed, so that whoever shares the context waits too.
    debts: Mutex<Debts>,
    /// Whether there are any. Written under their lock.
    is_in_debt: AtomicBool,
}

/// Writes that may be incomplete, with one entry for each window. A plain store is none: a CPU fence completes it.
#[derive(Default)]
struct Debts {
    /// Those since the last `order`.
    recent: Vec<Debt>,
    /// Those that must be complete before their target is written again.
    ordered: Vec<Debt>,
}

struct Debt {
    slot: &'static Slot,
    ticket: Ticket,
    /// The one target, or `None` if there were several.
    target: Option<Rank>,
}

impl Team {
    /// A new context. It is local, and fails while this process holds as many as the team's configuration allows.
    pub fn context(&self) -> Result<Context> {
        let limit = self.config().contexts();
        let one_more = |live| (live < limit).then(|| live + 1);
        if self.live_contexts().is_some_and(|live| live.fetch_update(Relaxed, Relaxed, one_more).is_err()) {
            let cause = format_args!("the team's limit of {limit} contexts has been reached");
            return Err(Error::new(ErrorKind::TooManyContexts, "Team::context", cause));
        }
        Ok(Context { team: self.clone(), debts: Mutex::default(), is_in_debt: false.into() })
    }
}

impl Context {
    /// The team whose ranks it uses.
    #[inline]
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// Completes this context's earlier writes at their targets. It flushes no window that only others have written.
    #[inline]
    pub fn quiet(&self) -> Result<()> {
        // SeqCst: completes plain stores, and pairs with the fence after a load in `access`.
        fence(SeqCst);
        let call = reason!("Context::quiet");
        self.if_in_debt(|debts| {
            settle(&mut debts.recent, &call, |_| true).and(settle(&mut debts.ordered, &call, |_| true))
        })
    }

    /// Makes this context's earlier writes reach each target before its later writes to that target do.
    ///
    /// This is OpenSHMEM's fence. It completes nothing itself: the next write to such a target flushes them.
    pub fn order(&self) {
        // SeqCst: as in `quiet`.
        fence(SeqCst);
        self.with_debts(|Debts { recent, ordered }| recent.drain(..).for_each(|debt| owe(ordered, debt)));
    }

    /// Completes the writes that must reach `target` before another is issued.
    #[inline]
    pub(super) fn before_write(&self, target: Rank, call: &Reason) -> Result<()> {
        self.if_in_debt(|debts| settle(&mut debts.ordered, call, |debt| debt.target.is_none_or(|only| only == target)))
    }

    /// Marks the window in `slot` dirty with a write to `target` that needs a flush.
    pub(super) fn after_write(&self, slot: &'static Slot, target: Rank) {
        self.with_debts(|debts| owe(&mut debts.recent, Debt { slot, ticket: slot.dirty.mark(), target: Some(target) }));
    }

    #[inline]
    fn if_in_debt(&self, pay: impl FnOnce(&mut Debts) -> Result<()>) -> Result<()> {
        // Acquire: pairs with the store in `with_debts`, after another ULT's flush.
        if self.is_in_debt.load(Acquire) { self.with_debts(pay) } else { Ok(()) }
    }

    fn with_debts<R>(&self, change: impl FnOnce(&mut Debts) -> R) -> R {
        let mut debts = self.debts.lock();
        let result = change(&mut debts);
        // Release: pairs with the load in `if_in_debt`.
        self.is_in_debt.store(!(debts.recent.is_empty() && debts.ordered.is_empty()), Release);
        result
    }
}

/// Adds a debt that is no older than those in the list.
#[inline]
fn owe(debts: &mut Vec<Debt>, new: Debt) {
    match debts.iter_mut().find(|old| ptr::eq(old.slot, new.slot)) {
        Some(old) => *old = Debt { target: new.target.filter(|_| old.target == new.target), ..new },
        None => debts.push(new),
    }
}

#[inline]
fn settle(debts: &mut Vec<Debt>, call: &Reason, is_due: impl Fn(&Debt) -> bool) -> Result<()> {
    while let Some(place) = debts.iter().rposition(&is_due) {
        debts[place].slot.complete(debts[place].ticket, call)?;
        debts.swap_remove(place);
    }
    Ok(())
}

impl Drop for Context {
    fn drop(&mut self) {
        // SeqCst: as in `quiet`.
        fence(SeqCst);
        let Debts { recent, ordered } = self.debts.get_mut();
        for debt in recent.iter().chain(&*ordered) {
            // After a failure the window is still dirty, and the next fence tries again and reports it.
            let _ = debt.slot.complete_even_in_a_poll(debt.ticket, &reason!("Context::quiet"));
        }
        if let Some(live) = self.team.live_contexts() {
            live.fetch_sub(1, Relaxed);
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Context").field("team", &self.team).finish_non_exhaustive()
    }
}
