//! A runtime's stacks, but for those that workers have cached.
//!
//! Spawning gets a *promise* of a stack, which maps address space if need be and so is where a shortage is reported.
//! The ULT redeems it when it first runs, so short ULTs take turns on the same few warm stacks.
//!
//! Free stacks are kept by age, so a steady load reuses them all. The timekeeper gives back those that lie unused.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::time::{Duration, Instant};

use roving_pthread::lock;

use super::canary::Canaries;
use super::class::{Class, Free, Recipe, stride_for};
use super::faults;
use super::guard::{GUARD_SIZE, Guard, Mapping};
use super::limits::{Permit, Share, address_limit};
use crate::slabs::MAX_SLOTS;
use crate::timekeeper::{Duty, Timekeeper};

/// The most address space in one slab. So much in free stacks is also too little to be worth giving back.
pub(super) const SLAB_BYTES: usize = 32 << 20;
/// A stack that lies unused from one sweep to the next is given back.
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
struct State {
    classes: BTreeMap<usize, Class>,
    /// The process's limit on address space, when a slab was last mapped.
    limit: Option<usize>,
    next_sweep: Option<Instant>,
}

impl State {
    fn class(&mut self, size: usize) -> &mut Class {
        self.classes.entry(size).or_insert_with(|| Class::new(size))
    }

    fn total(&self, amount: fn(&Class) -> usize) -> usize {
        self.classes.values().map(amount).sum()
    }
}

/// Dropping it unmaps every stack, in use or not.
pub(crate) struct GlobalStacks {
    guard: Guard,
    canaries: Canaries,
    timekeeper: Arc<Timekeeper>,
    state: Mutex<State>,
    guarded_late: AtomicUsize,
    most_kept: AtomicUsize,
}

impl GlobalStacks {
    /// Guard regions that do not hold, as under an emulator that accepts any advice, give way to `mprotect`.
    pub fn new(guard: Guard, canaries: Canaries, timekeeper: &Arc<Timekeeper>) -> Arc<Self> {
        let guard = if guard == Guard::Madvise { Guard::default() } else { guard };
        let (state, guarded_late) = Default::default();
        let (timekeeper, most_kept) = (timekeeper.clone(), AtomicUsize::new(usize::MAX));
        let global = Arc::new(Self { guard, canaries, timekeeper, state, guarded_late, most_kept });
        global.timekeeper.add(Arc::<Self>::downgrade(&global));
        global
    }

    /// How many free stacks of one size a worker may cache. If more than that lie here, they age, however small they are.
    #[inline]
    pub fn most_kept(&self) -> usize {
        self.most_kept.load(Relaxed)
    }

    pub fn set_most_kept(&self, count: usize) {
        self.most_kept.store(count, Relaxed);
    }

    /// Under a limit slabs are smaller, since one stack that is in use keeps all of its slab.
    fn grow(&self, state: &mut State, size: usize, most_bytes: usize) -> io::Result<()> {
        state.limit = address_limit();
        let recipe = Recipe {
            guard: self.guard,
            allows_canaries: self.canaries != Canaries::Refused,
            most_bytes: state.limit.map_or(most_bytes, |limit| most_bytes.min(limit / 512)),
            is_limited: state.limit.is_some(),
        };
        state.class(size).grow(recipe)
    }

    /// Promises between one and `most` stacks, and returns how many.
    pub fn promise(&self, size: usize, most: usize) -> io::Result<usize> {
        let mut state = lock(&self.state);
        if state.class(size).unpromised() == 0 && self.grow(&mut state, size, SLAB_BYTES).is_err() {
            self.shed(state, None);
            state = lock(&self.state);
            if state.class(size).unpromised() == 0 {
                self.grow(&mut state, size, 0)?;
            }
        }
        let class = state.class(size);
        let count = class.unpromised().min(most);
        class.promised += count;
        Ok(count)
    }

    /// Takes back promises that will not be redeemed.
    pub fn release(&self, size: usize, count: usize) {
        let mut state = lock(&self.state);
        state.class(size).promised -= count;
        self.bound_spares(state);
    }

    /// Trades a promise for a stack. The bottoms of up to `extras` more that are warm and guarded go to `keep`.
    pub fn redeem(&self, size: usize, extras: usize, keep: impl FnMut(usize)) -> Free {
        let mut state = lock(&self.state);
        let free = state.class(size).redeem();
        // In a burst every warm stack is promised, and could be had only singly. New ones can stand for them.
        if state.class(size).withholds(extras) {
            let _ = self.grow(&mut state, size, SLAB_BYTES);
        }
        let class = state.class(size);
        std::iter::from_fn(|| class.take_spare()).take(extras).for_each(keep);
        drop(state);
        Free { is_guarded: free.is_guarded || self.guard_late(size, free.bottom), ..free }
    }

    /// Guards a stack that is about to be used. Returns `false` if a canary has to do.
    fn guard_late(&self, size: usize, bottom: usize) -> bool {
        // SAFETY: the guard's place under a stack that is now ours.
        let install = |guard: Guard| unsafe { guard.install(bottom - GUARD_SIZE) }.is_ok();
        let share = if self.canaries == Canaries::Refused { Share::Most } else { Share::Half };
        let protect = |share| Permit::new(1, share).filter(|_| install(Guard::Mprotect));
        let region = || (self.guard == Guard::Madvise && install(Guard::Madvise)).then(Permit::default);
        let Some(permit) = protect(Share::Few).or_else(region).or_else(|| protect(share)) else {
            self.do_without_guard();
            return false;
        };
        lock(&self.state).class(size).note_guard(bottom, permit);
        // A library may have displaced the handler since. Looking takes a system call, so a burst seldom does.
        let number = self.guarded_late.fetch_add(1, Relaxed);
        if number < MAX_SLOTS || number.is_multiple_of(MAX_SLOTS) {
            faults::rearm_overflow_report();
        }
        true
    }

    fn do_without_guard(&self) {
        static NOTICE: Once = Once::new();
        match self.canaries {
            // Guard regions worked when its slab was mapped, and the program has locked its memory since.
            Canaries::Refused => {
                _ = writeln!(io::stderr(), "roving: a ULT cannot start: {}", Permit::refusal());
                std::process::abort();
            }
            Canaries::Announced => NOTICE.call_once(|| {
                _ = writeln!(
                    io::stderr(),
                    "roving: the guards of the stacks have taken their share of vm.max_map_count, so further stacks \
                     are checked for overflow only when their ULTs switch. Raise that limit or use Linux 6.13 to \
                     guard them all. ROVING_CANARIES=yes hides this notice, and ROVING_CANARIES=no refuses such ULTs."
                );
            }),
            Canaries::Allowed => {}
        }
    }

    /// Takes back stacks on which nothing runs any more.
    pub fn put(&self, size: usize, stacks: impl Iterator<Item = Free>) {
        let mut state = lock(&self.state);
        let class = state.class(size);
        stacks.for_each(|free| class.put(free));
        self.bound_spares(state);
    }

    /// A program that runs short cannot ask for our free stacks, so they never take over a quarter of its limit.
    fn bound_spares(&self, mut state: MutexGuard<'_, State>) {
        let spare = state.total(Class::spare_bytes);
        if let Some(allowance) = state.limit.map(|limit| limit / 4).filter(|&allowance| spare > allowance) {
            if state.total(Class::warm_bytes) > allowance {
                return self.shed(state, Some(2));
            }
            state.classes.values_mut().for_each(Class::unmap_empty_slabs);
        }
        if spare > SLAB_BYTES || state.total(Class::warm_spares) > self.most_kept() {
            let sweep = *state.next_sweep.get_or_insert_with(|| Instant::now() + SWEEP_PERIOD);
            drop(state);
            self.timekeeper.attend_by(sweep);
        }
    }

    /// Gives free stacks back now, as [`Class::expire`] chooses them.
    fn shed(&self, mut state: MutexGuard<'_, State>, kept_one_in: Option<usize>) {
        for class in state.classes.values_mut() {
            class.unmap_empty_slabs();
            class.expire(kept_one_in);
        }
        drop(state);
        while self.give_back_some() {}
    }

    /// Gives back the pages of a batch of expired stacks, and any slab that they leave empty. Returns whether there were any.
    fn give_back_some(&self) -> bool {
        let mut batch = [Free::default(); MAX_SLOTS];
        let take = |(&size, class): (&usize, &mut Class)| (size, class.take_expired(&mut batch));
        let Some((size, count)) = lock(&self.state).classes.iter_mut().map(take).find(|taken| taken.1 > 0) else {
            return false;
        };
        let batch = &mut batch[..count];
        batch.sort_unstable();
        for run in batch.chunk_by(|lower, upper| upper.bottom - lower.bottom == stride_for(size)) {
            // SAFETY: the stacks are unused, and ours alone. Only the places of their guards lie between them.
            unsafe { Mapping::discard(run[0].bottom, run[run.len() - 1].bottom + size - run[0].bottom) };
        }
        let mut state = lock(&self.state);
        batch.iter().for_each(|free| state.class(size).put_cold(free.bottom));
        true
    }
}

impl Duty for GlobalStacks {
    fn attend(&self, now: Instant) -> Option<Instant> {
        let mut state = lock(&self.state);
        if state.next_sweep.is_some_and(|sweep| sweep <= now) {
            for class in state.classes.values_mut() {
                class.unmap_empty_slabs();
                class.sweep();
            }
            state.next_sweep = (state.total(Class::warm_bytes) > 0).then(|| now + SWEEP_PERIOD);
        }
        let next_sweep = state.next_sweep;
        drop(state);
        if self.give_back_some() { Some(now) } else { next_sweep }
    }
}
