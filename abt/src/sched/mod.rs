//! Schedulers: a list of pools, a policy for taking from them, and requests to stop.

mod api;
mod predefined;
mod turn;

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};

use roving_ult::ext::Stack;

pub use predefined::{Predefined, Rule, Run};

use crate::config::SchedConfig;
use crate::ffi::{Counted, Error, Handle, Kept, Kind, Link, Out, Status, non_negative, object};
use crate::pool::{Access, Pool, Storage};
use crate::ready::Queue;
use crate::thread::Thread;
use crate::thread::attr::Attr;
use crate::{reserve, runtime};

/// The bits of `Sched::requests`.
pub mod request {
    /// Stop once no work is left.
    pub const FINISH: u8 = 1;
    /// The same, to make way for another main scheduler.
    pub const REPLACE: u8 = 2;
    /// Stop now.
    pub const EXIT: u8 = 4;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    None,
    Main,
    Stacked,
}

/// An `ABT_sched_def`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Definition {
    _kind: std::mem::MaybeUninit<c_int>,
    init: Option<extern "C" fn(Handle<Sched>, Handle<SchedConfig>) -> Status>,
    run: Option<extern "C" fn(Handle<Sched>)>,
    free: Option<extern "C" fn(Handle<Sched>) -> c_int>,
    migration_pool: Option<extern "C" fn(Handle<Sched>) -> Handle<Pool>>,
}

pub enum Policy {
    Predefined(Predefined),
    User(Definition),
}

/// An `ABT_sched`.
pub struct Sched {
    /// Holds nothing. Its ULT listens to it while it sleeps, to hear of requests.
    pub bell: Queue,
    requests: AtomicU8,
    usage: AtomicU8,
    /// Whether it is freed when its use ends.
    pub is_automatic: bool,
    pub pools: Box<[Arc<Pool>]>,
    pub policy: Policy,
    /// The ULT that runs it.
    pub thread: Link<Thread>,
    data: AtomicPtr<c_void>,
    kept: Kept<Self>,
}

object!(Sched, Kind::Sched, Error::INV_SCHED);

impl Counted for Sched {
    fn kept(&self) -> &Kept<Self> {
        &self.kept
    }
}

/// The pools that C lists, with a new one of this access mode for each null handle.
fn pools_from(handles: &[Handle<Pool>], access: Access) -> Box<[Arc<Pool>]> {
    handles
        .iter()
        .map(|pool| pool.optional().map_or_else(|| Pool::new(Storage::Fifo, access, true), Pool::share))
        .collect()
}

impl Sched {
    fn new(policy: Policy, pools: Box<[Arc<Pool>]>, is_automatic: bool) -> Arc<Self> {
        for pool in &pools {
            // A scheduler that is waiting only for this pool's blocked units may now leave them to us.
            if pool.scheds.fetch_add(1, Relaxed) == 1 {
                pool.queue.wake_all();
            }
        }
        let (bell, requests, usage, data) = Default::default();
        Self::counted(|kept| Self {
            bell,
            requests,
            usage,
            is_automatic,
            pools,
            policy,
            thread: Link::none(),
            data,
            kept,
        })
    }

    /// A predefined scheduler. With no list it makes its own pools.
    pub fn predefined(
        rule: c_int,
        count: c_int,
        pools: &Out<Handle<Pool>>,
        config: Handle<SchedConfig>,
    ) -> Result<Arc<Self>, Error> {
        let (count, rule) = (non_negative(count)?, Rule::from_c(rule)?);
        Self::following(rule, pools.is_given().then(|| pools.slice(count)).transpose()?, config.optional())
    }

    /// The scheduler of a stream for which the program names none.
    pub fn by_default() -> Result<Arc<Self>, Error> {
        Self::following(Rule::Basic, None, None)
    }

    fn following(rule: Rule, pools: Option<&[Handle<Pool>]>, config: Option<&SchedConfig>) -> Result<Arc<Self>, Error> {
        reserve::check()?;
        let default_frequency = runtime::globals()?.settings.sched_event_freq;
        let frequency =
            config.and_then(SchedConfig::event_frequency).map_or(default_frequency, |given| given.max(1) as u32);
        let own = [Handle::NULL; 3];
        let pools = pools_from(pools.unwrap_or(&own[..if rule == Rule::Priority { 3 } else { 1 }]), Access::Mpmc);
        let policy = Policy::Predefined(Predefined::new(rule, &pools, frequency));
        Ok(Self::new(policy, pools, config.and_then(SchedConfig::automatic).unwrap_or(true)))
    }

    /// The attributes of a ULT that runs a scheduler.
    pub fn thread_attr() -> Result<Attr, Error> {
        Ok(Attr::new(Stack { bottom: 0, size: runtime::globals()?.settings.sched_stacksize }, false))
    }

    /// Frees it, with each of its pools that is automatic and has no other scheduler.
    pub fn free(this: &Arc<Self>) {
        if let Policy::User(Definition { free: Some(free), .. }) = this.policy {
            free(Handle::of(this));
        }
        Self::leave_pools(this, |pool| pool.is_automatic);
    }

    /// Undoes [`new`](Self::new). A pool that has no other scheduler is freed if it is `doomed`.
    fn leave_pools(this: &Arc<Self>, doomed: impl Fn(&Pool) -> bool) {
        for pool in &this.pools {
            // AcqRel: pairs with itself, so that every other scheduler's use precedes the pool's `free` function.
            if pool.scheds.fetch_sub(1, AcqRel) == 1 && doomed(pool) {
                Pool::free(pool);
            }
        }
        Self::release(this);
    }

    /// Frees one that never came into use, and of its pools only those that were made for it.
    pub fn undo(this: &Arc<Self>, given: &[Handle<Pool>]) {
        Self::leave_pools(this, |pool| !given.contains(&Handle::of(pool)));
    }

    pub fn usage(&self) -> Use {
        // Acquire: pairs with the release in `end_use`.
        [Use::None, Use::Main, Use::Stacked][usize::from(self.usage.load(Acquire))]
    }

    pub fn begin_use(&self, usage: Use) -> Status {
        // Acquire: pairs with the release in `end_use`.
        self.usage
            .compare_exchange(Use::None as u8, usage as u8, Acquire, Relaxed)
            .map(drop)
            .map_err(|_| Error::INV_SCHED)
    }

    pub fn end_use(&self) {
        self.thread.set(None);
        self.withdraw(!0);
        // Release: pairs with the acquires in `usage` and `begin_use`.
        self.usage.store(Use::None as u8, Release);
    }

    /// Ends its use, and frees it if it is automatic.
    pub fn dismiss(this: Arc<Self>) {
        this.end_use();
        if this.is_automatic {
            Self::free(&this);
        }
    }

    /// Makes a request, upon which the scheduler may stop and be freed at once.
    pub fn request(&self, request: u8) {
        if !self.has_request(request) {
            let this = self.share();
            // Release: pairs with the acquire in `has_request`, so that units pushed before a request to finish are run.
            this.requests.fetch_or(request, Release);
            this.bell.wake_all();
            if let Some(stream) = crate::stream::Stream::current() {
                stream.worker.interrupt();
            }
        }
    }

    #[inline(always)]
    pub fn has_request(&self, requests: u8) -> bool {
        // Acquire: pairs with the release in `request`.
        self.requests.load(Acquire) & requests != 0
    }

    /// Forgets these requests, for a main scheduler that must run again.
    pub fn withdraw(&self, requests: u8) {
        self.requests.fetch_and(!requests, Relaxed);
    }

    /// Whether it stops as soon as it has no work left.
    fn is_draining(&self) -> bool {
        self.has_request(request::FINISH | request::REPLACE) || self.usage() == Use::Stacked
    }

    pub fn has_work_left(&self) -> bool {
        self.pools.iter().any(|pool| pool.has_work_left())
    }

    pub fn has_to_stop(&self) -> bool {
        self.has_request(request::EXIT) || (self.is_draining() && !self.has_work_left())
    }

    pub fn migration_pool(&self) -> Option<&Pool> {
        match self.policy {
            Policy::User(Definition { migration_pool: Some(choose), .. }) => choose(Handle::of(self)).optional(),
            _ => self.pools.first().map(|pool| &**pool),
        }
    }

    /// Runs units until it stops. The caller is its ULT.
    pub fn run(&self) {
        match &self.policy {
            Policy::Predefined(predefined) => predefined.run(self),
            Policy::User(definition) => {
                if let Some(run) = definition.run {
                    run(Handle::of(self));
                }
            }
        }
    }
}
