//! The predefined schedulers.
//!
//! While all their pools are predefined, a ULT that suspends picks its own successor by their rule and switches
//! straight to it. The scheduler's ULT runs only to deal with anything unusual, and to sleep when there is no work.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use roving_sync::wait::{WaitClass, WaitKind};
use roving_ult::ext::{Pick, Policy, Runnable, Ult, Worker};

use super::turn::Turn;
use super::{Sched, Use, request};
use crate::ffi::Error;
use crate::pool::{Access, Context, Pool, until_next_timer};
use crate::ready::{FirstPool, wait_for_queues};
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
    /// One for each pool, in that order.
    turns: Box<[Turn]>,
    /// Every so many yields, the pools that the yielders shut out may get a turn.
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
        // With no other pool, such a turn only lets another stream take a yielder, which can wait.
        let frequency = if order.len() == 1 { frequency.max(256) } else { frequency };
        Self { rule, turns: order.iter().map(|_| Turn::new()).collect(), order, frequency }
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
            first: FirstPool {
                queue: self.order.first().map_or(&sched.bell, |pool| &pool.queue),
                yields_left: self.frequency.into(),
            },
            rotation: Cell::new(ptr::from_ref(sched).addr() >> 7),
            held: Cell::new(None),
        };
        loop {
            run.count_turn();
            let mut next = run.take().or_else(|| run.wait());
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
pub struct Run<'a> {
    rule: &'a Predefined,
    sched: &'a Sched,
    stream: Cell<&'static Stream>,
    pub first: FirstPool<'a>,
    /// Decides which of the later pools is tried first, by a thief or when they get a turn.
    rotation: Cell<usize>,
    /// A unit that was picked but has a request, which only the scheduler's own ULT can deal with.
    held: Cell<Option<Ready>>,
}

impl Policy for Run<'_> {
    fn pick(&self, worker: &Worker) -> Pick {
        self.first.take(worker).map_or_else(|| self.pick_by_rule(worker), Pick::Run)
    }

    unsafe fn yield_running(&self, worker: &Worker, is_polling: bool) -> bool {
        // SAFETY: the caller's promise, and the worker asks only the caller's runner.
        unsafe { self.first.yield_running(worker).unwrap_or_else(|| self.yield_by_rule(worker, is_polling)) }
    }

    fn has_work(&self) -> bool {
        let watched = if self.rule.has_many_victims() { &self.rule.order[..1] } else { &self.rule.order };
        watched.iter().any(|pool| !pool.queue.is_empty())
    }
}

impl Run<'_> {
    /// The scheduler that picks the caller's successor.
    #[inline(always)]
    pub fn picking(worker: &Worker) -> Option<&Self> {
        worker.picking_policy().map(Self::behind)
    }

    /// The scheduler under which the caller runs, even as the child of a joiner.
    #[inline(always)]
    pub fn around(worker: &Worker) -> Option<&Self> {
        worker.policy().map(Self::behind)
    }

    #[inline(always)]
    fn behind(policy: &dyn Policy) -> &Self {
        // SAFETY: `Ready::run` alone gives the core a policy, and takes no other kind.
        unsafe { &*ptr::from_ref(policy).cast() }
    }

    #[inline(always)]
    pub fn stream(&self) -> &'static Stream {
        self.stream.get()
    }

    /// Whether the scheduler's own ULT has to run. If not, the worker's budget has been refilled.
    #[inline(never)]
    fn is_needed(&self, worker: &Worker) -> bool {
        tool::is_alert() || self.stream().has_requests() || self.sched.has_request(request::EXIT) || worker.collect()
    }

    /// Takes `target`, if it is next and has not started.
    #[inline(always)]
    pub fn take_for_joiner(&self, worker: &Worker, target: &Ult) -> Option<Runnable> {
        // Without a new budget, a whole chain of joiners would have to wait in earnest.
        self.first.take_if(worker, || !self.is_needed(worker), |next| ptr::eq(next, target) && !next.has_started())
    }

    #[inline(never)]
    fn pick_by_rule(&self, worker: &Worker) -> Pick {
        // The scheduler itself picks after a tasklet. Its loop must come round, or tasklets could starve later pools.
        if self.is_needed(worker) || caller::known().is_some_and(|caller| self.sched.thread.is(caller)) {
            return Pick::Return;
        }
        match self.take() {
            Some(unit) => self.admit(unit),
            // A stacked scheduler's parent may have something to run.
            None if self.sched.usage() == Use::Main => Pick::Nothing,
            None => Pick::Return,
        }
    }

    #[inline(always)]
    fn admit(&self, unit: Ready) -> Pick {
        let stream = self.stream.get();
        if !unit.is_plain_for(stream) {
            self.held.set(Some(unit));
            return Pick::Return;
        }
        Pick::Run(unit.enter(stream))
    }

    /// For a yield that the first pool has declined. Returns whether other ULTs ran.
    ///
    /// # Safety
    ///
    /// As for [`Policy::yield_running`].
    #[inline(never)]
    pub unsafe fn yield_by_rule(&self, worker: &Worker, is_polling: bool) -> bool {
        match self.pick_for_yield(worker, is_polling) {
            Pick::Nothing => return false,
            // SAFETY: the caller's promise.
            pick => unsafe { worker.yield_to(pick.into_next()) },
        }
        true
    }

    /// Picks as if the yielder were in its pool already. Now and then it really goes there, so that another stream can
    /// take it.
    #[inline(always)]
    fn pick_for_yield(&self, worker: &Worker, is_polling: bool) -> Pick {
        let Some(yielder) = caller::known().filter(|_| !self.is_needed(worker)) else { return Pick::Return };
        self.first.yields_left.set(self.first.yields_left.get().saturating_sub(1));
        let has_many_victims = self.rule.has_many_victims();
        if self.first.yields_left.get() == 0 {
            // A poller backs off only if it hears that it is alone.
            if !(is_polling && self.rule.order.iter().all(|pool| pool.is_empty())) {
                return Pick::Return;
            }
            if has_many_victims {
                self.first.yields_left.set(self.rule.frequency);
            }
        }
        for (index, pool) in self.rule.order.iter().enumerate() {
            if has_many_victims && index > 0 && !yielder.belongs_to(pool) {
                continue;
            }
            if let Some(unit) = self.take_from(index) {
                return self.admit(unit);
            }
            if yielder.belongs_to(pool) {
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

    #[inline(always)]
    fn take_from(&self, index: usize) -> Option<Ready> {
        self.rule.turns[index].note_let_in();
        self.rule.order[index].pop(self.context(index))
    }

    #[inline(never)]
    fn take_elsewhere(&self) -> Option<Ready> {
        if self.rule.has_many_victims() {
            return (0..VICTIMS).find_map(|_| self.take_from(self.later(true).next()?));
        }
        self.later(self.rule.rule == Rule::WorkStealing).find_map(|index| self.take_from(index))
    }

    /// Like [`take`](Self::take), but it leaves no pool out, so the scheduler may sleep if it finds nothing.
    fn take_any(&self) -> Option<Ready> {
        let take_from_all = || self.later(true).find_map(|index| self.take_from(index));
        self.take().or_else(|| self.rule.has_many_victims().then(take_from_all)?)
    }

    /// The places of all pools but the first. With `rotate`, each call begins at the next.
    #[inline(always)]
    fn later(&self, rotate: bool) -> impl Iterator<Item = usize> {
        let count = self.rule.order.len().max(1);
        let skipped = if rotate { self.rotation.replace(self.rotation.get().wrapping_add(1)) } else { 0 };
        let start = 1 + skipped.checked_rem(count - 1).unwrap_or(0);
        (start..count).chain(1..start)
    }

    /// Keeps ULTs that yield in one pool from starving the others. With user-defined pools every yield comes through here.
    #[inline(always)]
    fn count_turn(&self) {
        match self.first.yields_left.get().checked_sub(1) {
            Some(left) => self.first.yields_left.set(left),
            None => self.offer_turn(),
        }
    }

    #[inline(never)]
    fn offer_turn(&self) {
        self.first.yields_left.set(self.rule.frequency);
        if self.rule.rule == Rule::Priority {
            return;
        }
        for index in self.later(true) {
            let (pool, turn) = (&self.rule.order[index], &self.rule.turns[index]);
            if pool.is_empty() {
                turn.note_let_in();
            } else if turn.is_due()
                && let Some(unit) = self.take_from(index)
            {
                return turn.give(|| {
                    let others = pool.size().unwrap_or(0);
                    unit.run(caller::stream().expect("a scheduler runs on a stream"), None);
                    pool.size().map_or_else(|_| !pool.is_empty(), |size| size > others)
                });
            }
        }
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
            return attempt().or_else(|| caller::collect().then_some(None)).or_else(|| wait().ok()).flatten();
        }
        // Spinning would only hold up the ULTs of a parent scheduler, or of the worker itself.
        let is_main = sched.usage() == Use::Main;
        let spin = || self.take().map(Some).or_else(|| (is_needed() || caller::collect()).then_some(None));
        if let Some(found) = caller::worker().filter(|_| is_main).and_then(|worker| worker.spinner().spin(None, spin)) {
            return found;
        }
        let queues = order.iter().map(|pool| (&pool.queue, Some(pool))).chain([(&sched.bell, None)]);
        let queues = queues.map(|(queue, pool)| (queue, move || pool.is_some_and(|pool| !pool.is_empty())));
        let mut nap = order.iter().any(|pool| pool.user().is_some()).then_some(SHORTEST_NAP);
        loop {
            let wait = (&IDLE.on(sched), nap.map(|nap| Instant::now() + nap));
            if let Some(found) = wait_for_queues(queues.clone(), || sched.is_draining(), wait, attempt) {
                return found;
            }
            nap = nap.map(|nap| LONGEST_NAP.min(nap * 2));
        }
    }
}
