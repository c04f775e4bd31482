//! Where ULT descriptors come from.
//!
//! The global pool belongs to the process, because a handle or a waker may outlive its runtime. Every slot in it is a valid,
//! reusable descriptor at all times, so its slabs are also the list of all ULTs, at no cost to spawning.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::Mutex;

use roving_pthread::shim::MODEL;
use roving_pthread::{likely_some, lock};

use super::Ult;
use super::prefetch::prefetch_descriptor;
use crate::chain::{Chain, Chained};
use crate::slabs::{Handful, MAX_SLOTS, Slabs};

/// How many free descriptors are kept ready while a worker exists.
const WARM_LIMIT: usize = 1 << 14;
/// How many pass between a worker and the global pool at once, and how many a worker holds.
const BATCH: usize = 32;
const CACHED: usize = 8 * BATCH;

struct Global {
    slabs: Slabs<(Chained<usize>, Vec<Ult>)>,
    warm: Vec<usize>,
    caches: usize,
}

static GLOBAL: Mutex<Global> = Mutex::new(Global::EMPTY);
/// The address of each slab, for a debugger.
pub(crate) static SLABS: Chain<usize> = Chain::new();

impl Global {
    const EMPTY: Self = Self { slabs: Slabs::new(size_of::<Ult>()), warm: Vec::new(), caches: 0 };

    fn take(&mut self) -> Option<usize> {
        if let Some(slot) = self.warm.pop() {
            return Some(slot);
        }
        if self.slabs.free_slots() == 0 {
            let mut slab = Vec::new();
            slab.try_reserve_exact(MAX_SLOTS).ok()?;
            slab.resize_with(MAX_SLOTS, Ult::blank);
            let base = slab.as_ptr().expose_provenance();
            self.slabs.add(base, MAX_SLOTS, (SLABS.add(base), slab));
        }
        self.slabs.take().map(|(slot, ..)| slot)
    }

    fn put(&mut self, slot: usize) {
        if self.caches > 0 && self.warm.len() < WARM_LIMIT && self.warm.try_reserve(1).is_ok() {
            return self.warm.push(slot);
        }
        self.slabs.put(slot, 0);
        if self.caches == 0 && self.slabs.slab_count() == 0 {
            *self = Self::EMPTY;
        }
    }
}

/// A worker's own free descriptors.
pub(crate) struct DescriptorCache(Handful<CACHED>);

impl DescriptorCache {
    pub fn new() -> Self {
        lock(&GLOBAL).caches += 1;
        Self(Handful::default())
    }
}

impl Drop for DescriptorCache {
    fn drop(&mut self) {
        let mut global = lock(&GLOBAL);
        global.caches -= 1;
        let warm = if global.caches == 0 { std::mem::take(&mut global.warm) } else { Vec::new() };
        warm.into_iter().chain(self.0.drain(usize::MAX)).for_each(|slot| global.put(slot));
    }
}

/// An unused descriptor, or `None` if memory has run out.
#[inline]
pub(crate) fn allocate(cache: Option<&DescriptorCache>) -> Option<NonNull<Ult>> {
    // loom's objects must not outlive an execution.
    if MODEL {
        return Some(NonNull::from(Box::leak(Box::new(Ult::blank()))));
    }
    match likely_some(cache).and_then(|cache| cache.0.pop()) {
        Some(slot) => Some(at(slot)),
        None => refill(cache),
    }
}

#[inline(always)]
fn at(slot: usize) -> NonNull<Ult> {
    // SAFETY: a slot is the address of a descriptor.
    unsafe { NonNull::new_unchecked(ptr::with_exposed_provenance_mut(slot)) }
}

#[cold]
fn refill(cache: Option<&DescriptorCache>) -> Option<NonNull<Ult>> {
    let mut global = lock(&GLOBAL);
    let Some(cache) = cache else { return global.take().map(at) };
    let kept = global.warm.len().saturating_sub(BATCH);
    // A descriptor that has passed through the global pool has probably left the nearest cache.
    cache.0.extend(global.warm.drain(kept..).inspect(|&slot| prefetch_descriptor(slot)));
    if !cache.0.is_stocked() {
        cache.0.extend(std::iter::from_fn(|| global.take()).take(BATCH));
    }
    cache.0.pop().map(at)
}

/// # Safety
///
/// The descriptor must come from [`allocate`], and nothing may refer to it any more.
#[inline]
pub(crate) unsafe fn free(cache: Option<&DescriptorCache>, ult: NonNull<Ult>) {
    if MODEL {
        // SAFETY: the caller's promise.
        return unsafe { free_in_model(ult) };
    }
    let slot = ult.addr().get();
    if !cache.is_some_and(|cache| cache.0.push(slot)) {
        spill(cache, slot);
    }
}

/// An address is a ULT's id. The pool orders each reuse after the last use, but loom cannot see that `malloc` does too,
/// so the memory is held back until the execution is long over.
///
/// # Safety
///
/// As for [`free`].
unsafe fn free_in_model(ult: NonNull<Ult>) {
    const HELD_BACK: usize = 256;
    thread_local!(static FREED: RefCell<VecDeque<Box<MaybeUninit<Ult>>>> = RefCell::default());

    // SAFETY: `allocate` boxed it. The value is moved out, and the box keeps only the memory.
    let (_ult, memory) = unsafe { (ult.read(), Box::from_raw(ult.as_ptr().cast())) };
    FREED.with_borrow_mut(|freed| {
        freed.truncate(HELD_BACK);
        freed.push_front(memory);
    });
    // The pool would reuse it at once, so every use must have come before.
    #[cfg(roving_loom)]
    roving_pthread::shim::atomic::free(_ult);
}

#[cold]
fn spill(cache: Option<&DescriptorCache>, slot: usize) {
    let mut global = lock(&GLOBAL);
    if let Some(cache) = cache
        && global.warm.len() + BATCH <= WARM_LIMIT
        && global.warm.try_reserve(BATCH).is_ok()
    {
        global.warm.extend(cache.0.take_top(BATCH));
        cache.0.push(slot);
        return;
    }
    cache.into_iter().flat_map(|cache| cache.0.drain(BATCH)).chain([slot]).for_each(|slot| global.put(slot));
}

/// What `pick` makes of each descriptor that may be in use. It must not make or free one.
pub(super) fn gather<T>(pick: impl Fn(&Ult) -> Option<T>) -> Vec<T> {
    let global = lock(&GLOBAL);
    // SAFETY: a slot is a valid descriptor for as long as its slab exists, which the lock ensures.
    global.slabs.taken().filter_map(|slot| pick(unsafe { &*ptr::with_exposed_provenance(slot) })).collect()
}
