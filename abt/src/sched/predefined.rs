//! The predefined schedulers.
//!
//! While all their pools are predefined, a ULT that suspends picks its own successor by their rule and switches
//! straight to it. The scheduler's ULT runs only to deal with anything unusual, and to sleep when there is no work.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Arc;
use std::time::{Duration, Instant};

use roving_pthread::Spinner;
use roving_sync::wait::{WaitClass, WaitKind};
use roving_ult::ext::{self, End, Pick};

use super::{Sched, Use, request};
use crate::ffi::Error;
use crate::pool::{Access, Context, Pool, until_next_timer};
use crate::stream::Stream;
use crate::thread::Ready;
use crate::{caller, time, tool};

static IDLE: WaitKind = WaitKind::on_object("work for scheduler", WaitClass::Idle);

/// A user-defined pool may fill up without a push, so an idle scheduler looks again, ever more seldom up to this.
const LONGEST_NAP: Duration = Duration::from_millis(100);
const SHORTEST_NAP: Duration = Duration::from_micros(200);
/// How many pools a thief looks at in one go. Each look takes a cache line from that pool's own stream.
const VICTIMS: usize = 4;

/// An `ABT_sched_predef`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The first pool that has a unit, the least shared pools first.
    Basic,
    /// The first pool that has a unit, strictly.
    Priority,
    /// The first pool, or else a steal from another.
    WorkStealing,
    /// As `Basic`, and it waits in a user-defined pool's own function.
    BasicWait,
}

impl Rule {
    pub fn from_c(rule: c_int) -> Result<Self, Error> {
        let rules = [Self::Basic, Self::Basic, Self::Priority, Self::WorkStealing, Self::BasicWait];
        rules.get(rule as usize).copied().ok_or(Error::INV_ARG)
    }
}

pub struct Predefined {
    pub rule: Rule,
    /// The pools in the order of searching.
    order: Box<[Arc<Pool>]>,
    /// Every so many yields, the pools that the yielders shut out get a turn.
    frequency: u32,
}

impl Predefined {
    pub fn new(rule: Rule, pools: &[Arc<Pool>], frequency: u32) -> Self {
        let mut order: Box<[_]> = pools.into();
        if matches!(rule, Rule::Basic | Rule::BasicWait) {
            order.sort_by_key(|pool| match pool.access {
                Access::Private => 0,
                Access::Spsc | Access::Mpsc => 1,
                Access::Spmc | Access::Mpmc => 2,
            });
        }
        Self { rule, order, frequency }
    }

    /// Whether it steals from more pools than it looks at in one go. Other rules owe each pick a look at them all.
    #[inline(always)]
    fn has_many_victims(&self) -> bool {
        self.rule == Rule::WorkStealing && self.order.len() > 1 + VICTIMS
    }

    pub fn run(&self, sched: &Sched) {
        let stream = || caller::stream().expect("a scheduler runs on a stream");
        let is_direct = !self.order.is_empty() && self.order.iter().all(|pool| pool.user().is_none());
        let run = Run {
            rule: self,
            sched,
            stream: Cell::new(stream()),
            yields_left: Cell::new(self.frequency),
            turn: Cell::new(std::ptr::from_ref(sched).addr() >> 7),
            held: Cell::new(None),
            spinner: Spinner::default(),
        };
        loop {
            let mut next = run.take_in_turn().or_else(|| run.wait());
            // A stacked scheduler may have been resumed on another stream.
            run.stream.set(stream());
            let has_run = next.is_some();
            while let Some(unit) = next {
                unit.run(run.stream.get(), is_direct.then_some(&run));
                next = run.held.take();
            }
            stream().check_events(sched);
            if if has_run { sched.has_request(request::EXIT) } else { sched.has_to_stop() } {
                return;
            }
        }
    }
}

/// A predefined scheduler while it runs.
struct Run<'a> {
    rule: &'a Predefined,
    sched: &'a Sched,
    stream: Cell<&'static Stream>,
    yields_left: Cell<u32>,
    /// Decides which of the later pools is tried first, by a thief or when they get a turn.
    turn: Cell<usize>,
    /// A unit that was picked but has a request, which only the scheduler's own ULT can deal with.
    held: Cell<Option<Ready>>,
    spinner: Spinner,
}

impl ext::Policy for Run<'_> {
    #[inline]
    fn pick(&self, is_yield: bool) -> Pick {
        let Some(credit) = self.lend_turns() else { return Pick::Return };
        let found = match &*self.rule.order {
            [only] => only.pop_queued(End::Front, true),
            _ if is_yield => return self.pick_for_yield(credit),
            _ => self.take(),
        };
        match found {
            Some(unit) => self.hand_over(unit),
            None if is_yield => self.pick_for_yield(credit),
            // A stacked scheduler's parent may have something to run.
            None if self.sched.usage() == Use::Main => Pick::Nothing,
            None => Pick::Return,
        }
    }

    fn open_lane(&self) {
        self.lend_turns();
    }

    fn has_work(&self) -> bool {
        let watched = if self.rule.has_many_victims() { &self.rule.order[..1] } else { &self.rule.order };
        watched.iter().any(|pool| !pool.queue.is_empty())
    }
}

impl Run<'_> {
    /// Opens the first pool as the worker's lane and returns its credit, unless the scheduler's own ULT is needed.
    #[inline(always)]
    fn lend_turns(&self) -> Option<u32> {
        let is_needed = tool::is_alert()
            || self.stream.get().has_requests()
            || self.sched.has_request(request::EXIT)
            || ext::collect();
        // With no other pool to share the turns, the worker's chores come often enough.
        let most = if self.rule.order.len() == 1 { u32::MAX } else { self.rule.frequency - 1 };
        // SAFETY: only the worker's calls to this policy come here, and the scheduler keeps its pools.
        (!is_needed).then(|| unsafe { ext::open_lane(&self.rule.order[0].queue, most) })
    }

    #[inline(always)]
    fn hand_over(&self, unit: Ready) -> Pick {
        let stream = self.stream.get();
        if !unit.is_plain_for(stream) {
            self.held.set(Some(unit));
            return Pick::Return;
        }
        Pick::Run(unit.enter(stream))
    }

    /// Picks as if the yielder were in its pool already. Now and then it really goes there, so that another stream can
    /// take it.
    #[inline(never)]
    fn pick_for_yield(&self, credit: u32) -> Pick {
        let Some(yielder) = caller::known() else { return Pick::Return };
        // A poller inside a wait backs off only if it hears that it is alone. Other yields mostly go by the lane.
        let is_polling = yielder.ult().reason().is_some();
        let unseen = if !is_polling && yielder.pool.is(&self.rule.order[0]) { credit } else { 0 };
        self.yields_left.set(self.yields_left.get().saturating_sub(1 + unseen));
        let has_many_victims = self.rule.has_many_victims();
        if self.yields_left.get() == 0 {
            if !(is_polling && self.rule.order.iter().all(|pool| pool.is_empty())) {
                return Pick::Return;
            }
            if has_many_victims {
                self.yields_left.set(self.rule.frequency);
            }
        }
        for (index, pool) in self.rule.order.iter().enumerate() {
            if has_many_victims && index > 0 && !yielder.pool.is(pool) {
                continue;
            }
            if let Some(unit) = pool.pop(self.context(index)) {
                return self.hand_over(unit);
            }
            if yielder.pool.is(pool) {
                return Pick::Nothing;
            }
        }
        Pick::Return
    }

    #[inline(always)]
    fn context(&self, index: usize) -> Context {
        match (self.rule.rule, index) {
            (Rule::WorkStealing, 0) => Context::OWNER,
            (Rule::WorkStealing, _) => Context::THIEF,
            _ => Context::OTHER,
        }
    }

    #[inline]
    fn take(&self) -> Option<Ready> {
        self.rule.order.first()?.pop(self.context(0)).or_else(|| self.take_elsewhere())
    }

    #[inline(never)]
    fn take_elsewhere(&self) -> Option<Ready> {
        if !self.rule.has_many_victims() {
            return self.take_from_later(self.rule.rule == Rule::WorkStealing);
        }
        let victims = &self.rule.order[1..];
        let next = || &victims[self.turn.replace(self.turn.get().wrapping_add(1)) % victims.len()];
        (0..VICTIMS).find_map(|_| next().pop(Context::THIEF))
    }

    /// Like [`take`](Self::take), but it leaves no pool out, so the scheduler may sleep if it finds nothing.
    fn take_any(&self) -> Option<Ready> {
        self.take().or_else(|| self.rule.has_many_victims().then(|| self.take_from_later(true))?)
    }

    #[inline(never)]
    fn take_from_later(&self, rotate: bool) -> Option<Ready> {
        let later = self.rule.order.get(1..)?;
        let start =
            if rotate { self.turn.replace(self.turn.get().wrapping_add(1)).checked_rem(later.len())? } else { 0 };
        later[start..].iter().chain(&later[..start]).find_map(|pool| pool.pop(self.context(1)))
    }

    /// Like [`take`](Self::take), but ULTs that keep yielding in one pool cannot starve the others.
    fn take_in_turn(&self) -> Option<Ready> {
        // With user-defined pools every yield comes through here.
        if let Some(left) = self.yields_left.get().checked_sub(1) {
            self.yields_left.set(left);
            return self.take();
        }
        self.yields_left.set(self.rule.frequency);
        (self.rule.rule != Rule::Priority).then(|| self.take_from_later(true)).flatten().or_else(|| self.take())
    }

    /// Waits for a unit. Returns `None` if something else needs the scheduler.
    fn wait(&self) -> Option<Ready> {
        let (sched, order) = (self.sched, &*self.rule.order);
        let is_needed = || Stream::current().is_some_and(Stream::needs_attention) || sched.has_to_stop();
        let attempt = || self.take_any().map(Some).or_else(|| is_needed().then_some(None));
        if let [pool] = order
            && let Some(user) = pool.user().filter(|user| user.can_wait() && self.rule.rule == Rule::BasicWait)
        {
            let seconds = until_next_timer(LONGEST_NAP.as_secs_f64());
            let wait = || {
                user.pop_wait(pool, seconds, Context::OTHER)
                    .or_else(|_| user.pop_timedwait(pool, time::now() + seconds))
            };
            return attempt().or_else(|| ext::collect().then_some(None)).or_else(|| wait().ok()).flatten();
        }
        // Spinning would only hold up the ULTs of a parent scheduler, or of the worker itself.
        let is_main = sched.usage() == Use::Main;
        let spin = || self.take().map(Some).or_else(|| (is_needed() || ext::collect()).then_some(None));
        if let Some(found) = is_main.then(|| self.spinner.spin(None, spin)).flatten() {
            return found;
        }
        let queues = order.iter().map(|pool| (&pool.queue, Some(pool))).chain([(&sched.bell, None)]);
        let queues = queues.map(|(queue, pool)| (queue, move || pool.is_some_and(|pool| !pool.is_empty())));
        let mut nap = order.iter().any(|pool| pool.user().is_some()).then_some(SHORTEST_NAP);
        loop {
            let wait = (&IDLE.on(sched), nap.map(|nap| Instant::now() + nap));
            if let Some(found) = ext::wait_for_queues(queues.clone(), || sched.is_draining(), wait, attempt) {
                return found;
            }
            nap = nap.map(|nap| LONGEST_NAP.min(nap * 2));
        }
    }
}
