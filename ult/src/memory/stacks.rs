//! A runtime's stacks.
//!
//! Spawning gets a *promise* of a stack, which maps address space if need be and so is where a shortage is reported.
//! The ULT redeems it when it first runs, so short ULTs take turns on the same few warm stacks.
//!
//! ```text
//! a slab:  | guard | stack 0 | guard | stack 1 | ...      stacks grow to the left
//! ```
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::lock;

use super::faults;
use super::guard::{GUARD_SIZE, Guard, Mapping, page_size};
use super::slabs::{Handful, MAX_SLOTS, Slabs};
use super::valgrind::Registration;

/// Enough for the scheduler's own frames and a small body. A smaller request is rounded up to this.
const MIN_SIZE: usize = 16 << 10;
/// The most address space in one slab, unless a single stack is larger.
const SLAB_BYTES: usize = 32 << 20;
/// Of each size, how much address space in free stacks keeps its pages. Beyond it, pages and empty slabs are returned.
const SPARE_BYTES: usize = 2 << 30;
/// A large team keeps this much for each worker instead.
const SPARE_BYTES_PER_WORKER: usize = 256 << 20;
/// Once there are stacks of so many sizes, a new size displaces those that are not in use.
const MAX_CLASSES: usize = 16;

static MAPPED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The address space that the process has mapped for stacks and their guards.
pub(crate) fn mapped_bytes() -> usize {
    MAPPED_BYTES.load(Relaxed)
}

/// Where a ULT's stack is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    /// Its lowest usable address, or zero while the ULT has none.
    pub bottom: usize,
    /// Its size in bytes.
    pub size: usize,
}

impl Stack {
    /// The part to run on. Tops are staggered, because stacks with one page offset would share their cache sets.
    #[inline]
    pub(crate) fn staggered(self) -> Range<usize> {
        let colour = (self.bottom >> 12).wrapping_mul(0x9e37_79b9) >> 20 & 31;
        self.bottom..self.bottom + self.size - colour * 64
    }

    /// All of it, up to an aligned top.
    pub(crate) fn whole(self) -> Range<usize> {
        self.bottom..(self.bottom + self.size) & !15
    }
}

struct Slab {
    /// A bit for each stack that has its guard, and one for each that valgrind knows of.
    guarded: u64,
    announced: u64,
    registrations: Vec<Registration>,
    bytes: usize,
    _mapping: Mapping,
}

impl Drop for Slab {
    fn drop(&mut self) {
        MAPPED_BYTES.fetch_sub(self.bytes, Relaxed);
    }
}

/// How far apart stacks lie in a slab. An odd number of pages spreads their tops over all the sets of the TLB.
fn stride_for(size: usize) -> usize {
    (size + GUARD_SIZE) | page_size()
}

/// The stacks of one size. `warm.len() + slabs.free_slots()` is never below `promised`.
struct Class {
    size: usize,
    slabs: Slabs<Slab>,
    /// The bottoms of free stacks that still have their pages.
    warm: Vec<usize>,
    promised: usize,
    spare_limit: usize,
    guarded_late: usize,
}

impl Class {
    fn new(size: usize, spare_bytes: usize) -> Self {
        let stride = stride_for(size);
        Self {
            size,
            slabs: Slabs::new(stride),
            warm: Vec::new(),
            promised: 0,
            spare_limit: spare_bytes / stride,
            guarded_late: 0,
        }
    }

    fn unpromised(&self) -> usize {
        self.warm.len() + self.slabs.free_slots() - self.promised
    }

    fn largest_slab(&self) -> usize {
        (SLAB_BYTES / stride_for(self.size)).clamp(1, MAX_SLOTS)
    }

    /// Slabs start small and double, so that a size that is used once takes little.
    fn grow(&mut self, guard: Guard) -> io::Result<()> {
        let count = self.largest_slab().min(4 << self.slabs.slab_count().min(4));
        self.add_slab(guard, count).or_else(|_| {
            // Address space is scarce, so from now on hoard none.
            self.spare_limit = 0;
            self.add_slab(guard, 1)
        })
    }

    fn add_slab(&mut self, guard: Guard, count: usize) -> io::Result<()> {
        let stride = stride_for(self.size);
        let mapping = Mapping::new(count * stride)?;
        let base = mapping.base;
        // Once one guard region holds, the rest can wait until their stacks are used. `mprotect` may run out at any
        // stack, and spawning has to hear of it, so it guards them all now.
        // SAFETY: the start of a new mapping.
        let guarded = if guard == Guard::Madvise && unsafe { guard.install(base) }.is_ok() {
            1
        } else {
            // SAFETY: parts of a new mapping, at multiples of the page size.
            (0..count).try_for_each(|index| unsafe { Guard::Mprotect.install(base + index * stride) })?;
            u64::MAX
        };
        let bytes = count * stride;
        MAPPED_BYTES.fetch_add(bytes, Relaxed);
        self.slabs.add(
            base,
            count,
            Slab { guarded, announced: 0, registrations: Vec::new(), bytes, _mapping: mapping },
        );
        Ok(())
    }

    /// A stack that has no pages, and if it still lacks its guard, how many have got theirs late before it.
    fn take_cold(&mut self) -> (usize, Option<usize>) {
        let (slot, index, slab) = self.slabs.take().expect("a promised stack exists");
        let (bottom, bit) = (slot + GUARD_SIZE, 1 << index);
        if slab.announced & bit == 0 {
            slab.announced |= bit;
            slab.registrations.extend(Registration::of(Stack { bottom, size: self.size }));
        }
        let first_use = (slab.guarded & bit == 0).then_some(self.guarded_late);
        slab.guarded |= bit;
        self.guarded_late += usize::from(first_use.is_some());
        (bottom, first_use)
    }
}

/// The stacks that no worker has cached. Dropping it unmaps them all, in use or not.
pub(crate) struct StackDepot {
    guard: Guard,
    spare_bytes: usize,
    classes: Mutex<BTreeMap<usize, Class>>,
}

impl StackDepot {
    /// Guard regions that do not hold, as under an emulator that accepts any advice, give way to `mprotect`.
    pub fn new(guard: Guard, workers: usize) -> Self {
        let guard = if guard == Guard::Madvise { Guard::default() } else { guard };
        Self { guard, spare_bytes: SPARE_BYTES.max(workers * SPARE_BYTES_PER_WORKER), classes: Mutex::default() }
    }

    /// The size of the stacks that serve a request. One that no address space could hold fails when it is mapped.
    pub fn size_for(requested: usize) -> usize {
        requested.clamp(MIN_SIZE, 1 << 60).next_multiple_of(page_size())
    }

    fn with_class<R>(&self, size: usize, f: impl FnOnce(&mut Class) -> R) -> R {
        let mut classes = lock(&self.classes);
        if classes.len() >= MAX_CLASSES && !classes.contains_key(&size) {
            classes.retain(|_, class| class.promised > 0 || class.slabs.taken().count() > class.warm.len());
        }
        f(classes.entry(size).or_insert_with(|| Class::new(size, self.spare_bytes)))
    }

    /// Promises between one and `most` stacks, and returns how many.
    pub fn promise(&self, size: usize, most: usize) -> io::Result<usize> {
        self.with_class(size, |class| {
            if class.unpromised() == 0 {
                class.grow(self.guard)?;
            }
            let count = class.unpromised().min(most);
            class.promised += count;
            Ok(count)
        })
    }

    /// Takes back promises that will not be redeemed.
    pub fn release(&self, size: usize, count: usize) {
        self.with_class(size, |class| class.promised -= count);
    }

    /// Trades a promise for the bottom of a guarded stack. Up to `extras` more that are warm and unpromised go to `keep`.
    pub fn redeem(&self, size: usize, extras: usize, keep: impl FnMut(usize)) -> usize {
        let (bottom, first_use) = self.with_class(size, |class| {
            let taken = class.warm.pop().map_or_else(|| class.take_cold(), |bottom| (bottom, None));
            class.promised -= 1;
            // In a burst every warm stack is promised, and could be had only singly. New ones can stand for them.
            if class.spare_limit > 0 && class.warm.len() >= extras && class.unpromised() < extras {
                let _ = class.add_slab(self.guard, class.largest_slab());
            }
            let kept = class.warm.len().saturating_sub(extras.min(class.unpromised()));
            class.warm.drain(kept..).for_each(keep);
            taken
        });
        if let Some(number) = first_use {
            // SAFETY: the guard's place under a stack that is now ours.
            let install = |guard: Guard| unsafe { guard.install(bottom - GUARD_SIZE) };
            if let Err(error) = install(Guard::Madvise).or_else(|_| install(Guard::Mprotect)) {
                eprintln!("roving: a ULT cannot start, because its stack cannot be guarded: {error}");
                std::process::abort();
            }
            // A library may have displaced the handler since. Looking takes a system call, so a burst seldom does.
            if number < MAX_SLOTS || number.is_multiple_of(MAX_SLOTS) {
                faults::rearm_overflow_report();
            }
        }
        bottom
    }

    /// Takes back stacks on which nothing runs any more.
    pub fn put(&self, size: usize, mut bottoms: impl Iterator<Item = usize>) {
        let surplus = self.with_class(size, |class| {
            while class.warm.len() < class.spare_limit && class.warm.try_reserve(1).is_ok() {
                class.warm.push(bottoms.next()?);
            }
            Some(bottoms)
        });
        let mut surplus = surplus.into_iter().flatten();
        loop {
            let mut batch = [0; Handful::CAPACITY];
            let count = batch.iter_mut().zip(&mut surplus).map(|(place, bottom)| *place = bottom).count();
            if count == 0 {
                return;
            }
            self.discard(size, &mut batch[..count]);
        }
    }

    /// Gives the pages of free stacks back, and any slab that they leave empty.
    fn discard(&self, size: usize, bottoms: &mut [usize]) {
        bottoms.sort_unstable();
        for run in bottoms.chunk_by(|lower, upper| upper - lower == stride_for(size)) {
            // SAFETY: the stacks are unused, and still ours alone. Only their guards lie between them.
            unsafe { Mapping::discard(run[0], run[run.len() - 1] + size - run[0]) };
        }
        let mut bottoms = bottoms.iter();
        // Each slab is unmapped outside the lock.
        while let Some(_emptied) = self.with_class(size, |class| {
            let keep = class.promised.saturating_sub(class.warm.len());
            bottoms.find_map(|bottom| class.slabs.put(bottom - GUARD_SIZE, keep))
        }) {}
    }
}
