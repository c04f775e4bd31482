//! What the workers of one runtime share.

use std::ptr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use roving_pthread::CachePadded;
use roving_pthread::shim::atomic::Ordering::{Relaxed, SeqCst};
use roving_pthread::shim::atomic::{AtomicBool, AtomicUsize, fence};
use roving_sync::operation::{Operation, Step};
use roving_sync::wait::{CallerKind, Locked, WaitClass, WaitKind, WaitQueue};

use super::idle::Idle;
use super::queues::deque::{Deque, Injector};
use super::remote::Remote;
use crate::context::Switch;
use crate::published::Published;
use crate::stack::bounds;
use crate::stack::canary::Canaries;
use crate::stack::global::GlobalStacks;
use crate::stack::guard::Guard;
use crate::task::Runnable;
use crate::timekeeper::Timekeeper;

/// In `Shared::admitted`: the runtime has drained, and takes no more ULTs.
const CLOSED: usize = 1 << (usize::BITS - 1);

static DRAINING: WaitKind = WaitKind::plain("every other ULT, at shutdown", WaitClass::JoinAll);

pub(crate) static PUBLISHED: Published<Shared> = Published::new();

/// How many runtimes there have been.
static RUNTIMES: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);

/// How to start a [`Scheduler`](crate::Scheduler).
#[derive(Clone, Debug)]
pub struct Config {
    /// How many OS threads run ULTs, the starting one included. By default, the CPUs that it may run on.
    pub workers: usize,
    /// The bytes of address space in a ULT's stack, unless it asks for another size. By default, 256 KiB.
    pub stack_size: usize,
    /// How stacks are guarded.
    pub guard: Guard,
    /// Whether they may go without guards, once no more can be had.
    pub canaries: Canaries,
    /// How workers switch stacks.
    pub switch: Switch,
}

impl Default for Config {
    fn default() -> Self {
        let workers = roving_pthread::affinity::cpu_count();
        Self {
            workers,
            stack_size: 256 << 10,
            guard: Guard::default(),
            canaries: Canaries::default(),
            switch: Switch::default(),
        }
    }
}

pub(crate) struct Shared {
    /// Tells it from other runtimes. It is never zero.
    pub id: u32,
    /// The workers that steal from one another, by number.
    pub members: Box<[Arc<Remote>]>,
    pub injector: Injector,
    pub idle: CachePadded<Idle>,
    pub stacks: Arc<GlobalStacks>,
    pub stack_size: usize,
    pub timekeeper: Arc<Timekeeper>,
    pub switch: Switch,
    /// How many workers there have been, extra ones included.
    pub numbered: std::sync::atomic::AtomicUsize,
    /// The remotes of extra workers that have ended, for as long as a ULT that last ran there points to them.
    vacated: Mutex<Vec<Arc<Remote>>>,
    /// How many ULTs were spawned by threads other than the members.
    admitted: AtomicUsize,
    draining: AtomicBool,
    drainer: WaitQueue,
}

impl Shared {
    /// The runtime, and the owner's end of each member's deque.
    pub fn new(config: &Config) -> (Arc<Self>, Vec<Deque>) {
        let (members, deques): (Vec<_>, _) =
            (0..config.workers).map(|number| Remote::new(number, config.workers > 1)).unzip();
        let timekeeper = Arc::default();
        let shared = Self {
            id: RUNTIMES.fetch_add(1, Relaxed) % u32::MAX + 1,
            members: members.into(),
            injector: Injector::default(),
            idle: Idle::new(config.workers).into(),
            stacks: GlobalStacks::new(config.guard, config.canaries, &timekeeper),
            stack_size: bounds::exact_size(config.stack_size),
            timekeeper,
            switch: config.switch,
            numbered: config.workers.into(),
            vacated: Mutex::default(),
            admitted: AtomicUsize::new(0),
            draining: AtomicBool::new(false),
            drainer: WaitQueue::new(()),
        };
        (Arc::new(shared), deques)
    }

    /// Keeps the remote of an extra worker that is ending, until its last resident has moved away.
    pub fn keep_vacated(&self, remote: Arc<Remote>) {
        // Not under the lock, since loom sees the counts.
        let mut remotes = std::mem::take(&mut *roving_pthread::lock(&self.vacated));
        remotes.push(remote);
        remotes.retain(|remote| remote.tally.residents.count() > 0);
        roving_pthread::lock(&self.vacated).append(&mut remotes);
    }

    pub fn has_member(&self, remote: &Remote) -> bool {
        self.members.get(remote.number).is_some_and(|member| ptr::eq(&**member, remote))
    }

    /// The size of the stack that a ULT gets if it asks for `requested`.
    #[inline]
    pub fn stack_size_for(&self, requested: Option<usize>) -> usize {
        match requested {
            Some(size) if size != self.stack_size && bounds::exact_size(size) != self.stack_size => {
                bounds::class_size(size)
            }
            _ => self.stack_size,
        }
    }

    /// Queues a new ULT from a thread that is not a member.
    pub fn inject(&self, ult: Runnable) {
        self.injector.push(ult);
        self.announce_work();
    }

    /// Makes sure that somebody will look at stealable work that was just queued.
    #[inline]
    pub fn announce_work(&self) {
        if self.idle.needs_call() {
            self.call_sleeper();
        }
    }

    #[cold]
    pub fn call_sleeper(&self) {
        if let Some(worker) = self.idle.call() {
            self.members[worker].parker.unpark();
        }
    }

    pub fn has_stealable_work(&self) -> bool {
        !self.injector.is_empty() || self.members.iter().any(|member| !member.stealer.is_empty())
    }

    /// Counts a ULT that a thread other than a member is about to spawn. Returns `false` once the runtime has drained.
    pub fn admit(&self) -> bool {
        self.admitted.fetch_add(1, Relaxed) & CLOSED == 0
    }

    /// Waits until every counted ULT has finished, and then admits no more. Returns `false` at the deadline.
    pub fn drain(&self, deadline: Option<Instant>) -> bool {
        Draining(self).block(&self.drainer, DRAINING.with([0; 3]), deadline).is_some()
    }

    /// How many ULTs must have been admitted, if only so many have yet to finish.
    ///
    /// Ends are read before spawns, so every end that is counted has its spawn counted too.
    fn admitted_if(&self, unfinished: usize) -> Option<usize> {
        let finished: usize = self.members.iter().map(|member| member.tally.finished()).sum();
        let spawned: usize = self.members.iter().map(|member| member.tally.spawned()).sum();
        (finished + unfinished).checked_sub(spawned)
    }

    fn close_if_quiet(&self) -> bool {
        let close = |admitted| self.admitted.compare_exchange(admitted, CLOSED, Relaxed, Relaxed).is_ok();
        self.admitted_if(0).is_some_and(close)
    }

    /// Whether a ULT that shutdown would wait for has yet to finish.
    pub fn has_unfinished(&self) -> bool {
        let admitted = self.admitted.load(Relaxed);
        admitted & CLOSED == 0 && self.admitted_if(0) != Some(admitted)
    }

    /// Whether shutdown is waiting, and for one ULT alone.
    pub fn drains_its_last(&self) -> bool {
        self.draining.load(Relaxed) && self.admitted_if(1) == Some(self.admitted.load(Relaxed))
    }

    /// For a worker that is falling asleep, and has finished ULTs since it last did.
    pub fn prompt_drainer(&self) {
        if self.draining.load(Relaxed) {
            self.drainer.lock().claim_one();
        }
    }
}

struct Draining<'t>(&'t Shared);

impl Operation<()> for Draining<'_> {
    type Output = ();

    fn attempt(&mut self, _: &mut Locked<'_, ()>, _: CallerKind) -> Step<()> {
        self.0.draining.store(true, Relaxed);
        // SeqCst: pairs with the fence in `Idle::fall_asleep`. We see a worker's count, or it sees the flag.
        fence(SeqCst);
        if self.0.close_if_quiet() { Step::Done(()) } else { Step::WaitLast }
    }

    fn notified(&mut self) -> Option<()> {
        None
    }
}
