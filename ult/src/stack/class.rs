//! The slabs and free stacks of one size.
//!
//! ```text
//! a slab:  | guard | stack 0 | guard | stack 1 | ...      stacks grow to the left
//! ```
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::bounds::Stack;
use super::guard::{GUARD_SIZE, Guard, Mapping, page_size};
use super::limits::{Permit, Share};
use super::valgrind::Registration;
use crate::slabs::{MAX_SLOTS, Slabs};

static MAPPED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The address space that the process has mapped for stacks and their guards.
pub(crate) fn mapped_bytes() -> usize {
    MAPPED_BYTES.load(Relaxed)
}

/// How far apart stacks lie in a slab. An odd number of pages spreads their tops over all the sets of the TLB.
pub(super) fn stride_for(size: usize) -> usize {
    (size + GUARD_SIZE) | page_size()
}

/// A stack on which nothing runs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Free {
    pub bottom: usize,
    pub is_guarded: bool,
}

impl Free {
    pub fn guarded(bottom: usize) -> Self {
        Self { bottom, is_guarded: true }
    }
}

/// How slabs are made.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    pub guard: Guard,
    pub allows_canaries: bool,
    /// The most address space in one slab, unless a single stack is larger.
    pub most_bytes: usize,
    /// Whether the address space is limited. A slab is then refused unless it leaves the heap room to grow.
    pub is_limited: bool,
}

struct Slab {
    /// A bit for each stack that has its guard, and one for each that valgrind knows of.
    guarded: u64,
    announced: u64,
    registrations: Vec<Registration>,
    bytes: usize,
    mapping: Mapping,
    permit: Permit,
}

impl Slab {
    /// Its lowest stack gets a guard now. That shows whether the rest can wait, and stops an overflow that only canaries
    /// would not. `mprotect` may run out at any stack, so without canaries it guards them all while a spawn can fail.
    fn new(recipe: Recipe, stride: usize, count: usize) -> io::Result<Self> {
        let bytes = count * stride;
        let headroom = if recipe.is_limited { (mapped_bytes() / 16).next_multiple_of(1 << 20).max(1 << 20) } else { 0 };
        let mapping = Mapping::leaving(bytes, headroom)?;
        // SAFETY: parts of a new mapping, at multiples of the page size.
        let install = |guard: Guard, index| unsafe { guard.install(mapping.base + index * stride) };
        let protect = |count| {
            let permit = Permit::new(count, Share::Most).ok_or_else(Permit::refusal)?;
            (0..count).try_for_each(|index| install(Guard::Mprotect, index))?;
            io::Result::Ok((u64::MAX >> (MAX_SLOTS - count), permit))
        };
        let (guarded, permit) = if recipe.guard == Guard::Madvise && install(Guard::Madvise, 0).is_ok() {
            (1, Permit::new(1, Share::Few).filter(|_| install(Guard::Mprotect, 0).is_ok()).unwrap_or_default())
        } else if recipe.allows_canaries {
            protect(1).unwrap_or_default()
        } else {
            protect(count)?
        };
        MAPPED_BYTES.fetch_add(bytes, Relaxed);
        Ok(Self { guarded, announced: 0, registrations: Vec::new(), bytes, mapping, permit })
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        MAPPED_BYTES.fetch_sub(self.bytes, Relaxed);
    }
}

/// `warm.len() + slabs.free_slots()` is never below `promised`.
pub(super) struct Class {
    size: usize,
    stride: usize,
    slabs: Slabs<Slab>,
    /// Free stacks that still have their pages. They are reused from the back, and given up from the front.
    warm: VecDeque<Free>,
    /// How many at the front have lain there since the last sweep, and how many of those are to be given up.
    old: usize,
    expired: usize,
    pub promised: usize,
}

impl Class {
    pub fn new(size: usize) -> Self {
        let stride = stride_for(size);
        Self { size, stride, slabs: Slabs::new(stride), warm: VecDeque::new(), old: 0, expired: 0, promised: 0 }
    }

    pub fn unpromised(&self) -> usize {
        self.warm.len() + self.slabs.free_slots() - self.promised
    }

    /// The address space that nobody uses or has been promised.
    pub fn spare_bytes(&self) -> usize {
        self.unpromised() * self.stride
    }

    /// How many of those stacks have pages.
    pub fn warm_spares(&self) -> usize {
        self.unpromised().min(self.warm.len())
    }

    pub fn warm_bytes(&self) -> usize {
        self.warm_spares() * self.stride
    }

    /// Adds a slab. They start small and double, so that a size that is used once takes little.
    pub fn grow(&mut self, recipe: Recipe) -> io::Result<()> {
        let count = (recipe.most_bytes / self.stride).clamp(1, 4 << self.slabs.slab_count().min(4));
        let slab = Slab::new(recipe, self.stride, count)?;
        self.slabs.add(slab.mapping.base, count, slab);
        Ok(())
    }

    /// Trades a promise for a stack, a warm one if there is any.
    pub fn redeem(&mut self) -> Free {
        self.promised -= 1;
        if let Some(warm) = self.take_warm_if(|_| true) {
            return warm;
        }
        let (slot, index, slab) = self.slabs.take().expect("a promised stack exists");
        let (bottom, bit) = (slot + GUARD_SIZE, 1 << index);
        if slab.announced & bit == 0 {
            slab.announced |= bit;
            slab.registrations.extend(Registration::of(Stack { bottom, size: self.size }));
        }
        Free { bottom, is_guarded: slab.guarded & bit != 0 }
    }

    fn take_warm_if(&mut self, is_wanted: impl Fn(&Free) -> bool) -> Option<Free> {
        self.warm.back().filter(|last| is_wanted(last))?;
        self.old = self.old.min(self.warm.len() - 1);
        self.expired = self.expired.min(self.old);
        self.warm.pop_back()
    }

    /// Whether a batch of `count` warm stacks could be had, were they not promised.
    pub fn withholds(&self, count: usize) -> bool {
        self.unpromised() < count && self.warm.len() >= count
    }

    /// The bottom of a stack that is warm, guarded and not promised.
    pub fn take_spare(&mut self) -> Option<usize> {
        let is_spare = self.unpromised() > 0;
        self.take_warm_if(|last| is_spare && last.is_guarded).map(|free| free.bottom)
    }

    pub fn note_guard(&mut self, bottom: usize, permit: Permit) {
        let (index, slab) = self.slabs.find(bottom - GUARD_SIZE);
        slab.guarded |= 1 << index;
        slab.permit.absorb(permit);
    }

    /// Takes a stack back. One that has no guard is the last to be reused.
    pub fn put(&mut self, free: Free) {
        match self.warm.try_reserve(1) {
            Ok(()) if free.is_guarded => self.warm.push_back(free),
            Ok(()) => self.warm.push_front(free),
            Err(_) => self.put_cold(free.bottom),
        }
    }

    /// Takes back one whose pages have been given up, and unmaps its slab if nobody needs that.
    pub fn put_cold(&mut self, bottom: usize) {
        self.slabs.put(bottom - GUARD_SIZE, self.promised.saturating_sub(self.warm.len()));
    }

    pub fn unmap_empty_slabs(&mut self) {
        self.slabs.remove_empty(self.promised.saturating_sub(self.warm.len()));
    }

    /// Marks the stacks that nobody has used since the last sweep, to be given up.
    pub fn sweep(&mut self) {
        self.expired = std::mem::replace(&mut self.old, self.warm.len());
    }

    /// Marks all but one in `kept_one_in` of the stacks, or all of them. Those that stay lie together, in few slabs.
    pub fn expire(&mut self, kept_one_in: Option<usize>) {
        self.warm.make_contiguous().sort_unstable();
        self.expired = self.warm.len() - kept_one_in.map_or(0, |one_in| self.warm.len() / one_in);
        self.old = self.old.max(self.expired);
    }

    /// Takes out marked stacks, as many as fit in `batch`, and returns how many.
    pub fn take_expired(&mut self, batch: &mut [Free]) -> usize {
        self.expired = self.expired.min(self.unpromised());
        let count = self.expired.min(batch.len());
        for (place, free) in batch.iter_mut().zip(self.warm.drain(..count)) {
            *place = free;
        }
        self.expired -= count;
        self.old -= count;
        if self.warm.is_empty() {
            self.warm = VecDeque::new();
        }
        count
    }
}
