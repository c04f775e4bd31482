//! The bookkeeping of equal-sized slots, by address. It never touches the memory itself.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use roving_pthread::likely_some;

/// The most slots in one slab.
pub(super) const MAX_SLOTS: usize = u64::BITS as usize;

struct Slab<T> {
    /// A bit for each slot.
    slots: u64,
    free: u64,
    owner: T,
}

/// Which slots of which slabs are free. `T` owns a slab's memory.
pub(super) struct Slabs<T> {
    stride: usize,
    all: BTreeMap<usize, Slab<T>>,
    with_room: BTreeSet<usize>,
    free: usize,
}

impl<T> Slabs<T> {
    pub const fn new(stride: usize) -> Self {
        Self { stride, all: BTreeMap::new(), with_room: BTreeSet::new(), free: 0 }
    }

    pub fn free_slots(&self) -> usize {
        self.free
    }

    pub fn slab_count(&self) -> usize {
        self.all.len()
    }

    /// Adds a slab of `count` free slots at `base`.
    pub fn add(&mut self, base: usize, count: usize, owner: T) {
        let slots = u64::MAX >> (MAX_SLOTS - count);
        self.all.insert(base, Slab { slots, free: slots, owner });
        self.with_room.insert(base);
        self.free += count;
    }

    /// Takes a slot, with its index in its slab and that slab's owner. Always taking from one end lets the rest empty.
    pub fn take(&mut self) -> Option<(usize, usize, &mut T)> {
        let base = *self.with_room.last()?;
        let slab = self.all.get_mut(&base)?;
        let index = slab.free.trailing_zeros() as usize;
        slab.free &= slab.free - 1;
        if slab.free == 0 {
            self.with_room.remove(&base);
        }
        self.free -= 1;
        Some((base + index * self.stride, index, &mut slab.owner))
    }

    /// The index of a slot in its slab, and that slab's owner.
    pub fn find(&mut self, slot: usize) -> (usize, &mut T) {
        let (&base, slab) = self.all.range_mut(..=slot).next_back().expect("the slot came from one of these slabs");
        ((slot - base) / self.stride, &mut slab.owner)
    }

    /// Gives up the slabs that are empty, as long as `keep` slots stay free.
    pub fn remove_empty(&mut self, keep: usize) {
        self.with_room.retain(|base| {
            let slab = &self.all[base];
            let count = slab.slots.count_ones() as usize;
            let stays = slab.free != slab.slots || self.free - count < keep;
            if !stays {
                self.free -= count;
                self.all.remove(base);
            }
            stays
        });
    }

    /// Frees a slot. If that empties its slab and at least `keep` slots are free elsewhere, the slab is given up.
    pub fn put(&mut self, slot: usize, keep: usize) -> Option<T> {
        let (&base, slab) = self.all.range_mut(..=slot).next_back().expect("the slot came from one of these slabs");
        slab.free |= 1 << ((slot - base) / self.stride);
        self.free += 1;
        let count = slab.slots.count_ones() as usize;
        if slab.free != slab.slots || self.free - count < keep {
            self.with_room.insert(base);
            return None;
        }
        self.free -= count;
        self.with_room.remove(&base);
        self.all.remove(&base).map(|slab| slab.owner)
    }

    /// Every slot that is not free.
    pub fn taken(&self) -> impl Iterator<Item = usize> {
        self.all.iter().flat_map(move |(base, slab)| {
            let taken = slab.slots & !slab.free;
            (0..MAX_SLOTS).filter(move |index| taken >> index & 1 == 1).map(move |index| base + index * self.stride)
        })
    }
}

/// A worker's private handful of free slots, the most recently used on top.
pub(super) struct Handful<const CAPACITY: usize> {
    len: Cell<usize>,
    slots: [Cell<usize>; CAPACITY],
}

impl<const CAPACITY: usize> Default for Handful<CAPACITY> {
    fn default() -> Self {
        Self { len: Cell::new(0), slots: [const { Cell::new(0) }; _] }
    }
}

impl<const CAPACITY: usize> Handful<CAPACITY> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len.get()
    }

    #[inline]
    pub fn pop(&self) -> Option<usize> {
        let top = self.len.get().wrapping_sub(1);
        let slot = likely_some(self.slots.get(top))?.get();
        self.len.set(top);
        Some(slot)
    }

    #[inline]
    pub fn is_stocked(&self) -> bool {
        self.len.get().wrapping_sub(1) < CAPACITY
    }

    /// Returns `false` if there is no room.
    #[inline]
    pub fn push(&self, slot: usize) -> bool {
        let Some(place) = likely_some(self.slots.get(self.len.get())) else { return false };
        place.set(slot);
        self.len.set(self.len.get() + 1);
        true
    }

    /// Adds as many of these as fit.
    #[inline]
    pub fn extend(&self, slots: impl Iterator<Item = usize>) {
        let mut len = self.len();
        for (place, slot) in self.slots[len..].iter().zip(slots) {
            place.set(slot);
            len += 1;
        }
        self.len.set(len);
    }

    #[inline]
    pub fn take_top(&self, most: usize) -> impl Iterator<Item = usize> {
        let len = self.len.replace(self.len().saturating_sub(most));
        self.slots[self.len()..len].iter().map(Cell::get)
    }

    /// Takes out up to `most` slots.
    pub fn drain(&self, most: usize) -> impl Iterator<Item = usize> {
        std::iter::from_fn(|| self.pop()).take(most)
    }
}
