//! A list that a debugger can follow, as it cannot follow `std`'s collections. The program itself never walks it.
#![allow(unsafe_code)]

use std::mem::offset_of;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use roving_pthread::lock;

/// It starts with the address of its first link. One store adds or removes a link, so a process may stop anywhere.
#[repr(C)]
pub(crate) struct Chain<T> {
    first: AtomicPtr<Link<T>>,
    changing: Mutex<()>,
}

/// It starts with the address of the next link.
#[repr(C)]
struct Link<T> {
    next: AtomicPtr<Link<T>>,
    /// The word that points to this link.
    source: AtomicPtr<AtomicPtr<Link<T>>>,
    value: T,
}

/// A value that is in a chain until it is dropped.
pub(crate) struct Chained<T: 'static> {
    link: NonNull<Link<T>>,
    chain: &'static Chain<T>,
}

// SAFETY: it owns its value, as a box does. Other threads touch only the link's pointers, under the chain's lock.
unsafe impl<T: Send> Send for Chained<T> {}

impl<T> Chain<T> {
    /// Where a link has its value.
    pub const VALUE_OFFSET: usize = offset_of!(Link<T>, value);

    pub const fn new() -> Self {
        Self { first: AtomicPtr::new(ptr::null_mut()), changing: Mutex::new(()) }
    }

    pub fn add(&'static self, value: T) -> Chained<T> {
        let _changing = lock(&self.changing);
        let (next, source) = (self.first.load(Relaxed), ptr::from_ref(&self.first).cast_mut());
        let link = NonNull::from(Box::leak(Box::new(Link { next: next.into(), source: source.into(), value })));
        // SAFETY: a link is freed only after it has left the chain, which takes the lock.
        if let Some(next) = unsafe { next.as_ref() } {
            next.source.store(link.as_ptr().cast(), Relaxed);
        }
        // Release: its partner is a debugger that stops this thread, and must find the link filled in.
        self.first.store(link.as_ptr(), Release);
        Chained { link, chain: self }
    }
}

impl<T> Deref for Chained<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the link lasts until the drop, and nobody writes to its value.
        unsafe { &self.link.as_ref().value }
    }
}

impl<T> Drop for Chained<T> {
    fn drop(&mut self) {
        let changing = lock(&self.chain.changing);
        // SAFETY: the lock keeps both neighbours alive. Once they have let go of the link, the box of `add` is ours alone.
        unsafe {
            let link = self.link.as_ref();
            let (next, source) = (link.next.load(Relaxed), link.source.load(Relaxed));
            (*source).store(next, Relaxed);
            if let Some(next) = next.as_ref() {
                next.source.store(source, Relaxed);
            }
            drop(changing);
            drop(Box::from_raw(self.link.as_ptr()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_finds_the_values_that_are_left_whichever_go_first() {
        static CHAIN: Chain<usize> = Chain::new();
        let walk = || {
            // SAFETY: only this thread changes the chain.
            let follow = |word: &AtomicPtr<Link<usize>>| unsafe { word.load(Relaxed).as_ref::<'static>() };
            Vec::from_iter(
                std::iter::successors(follow(&CHAIN.first), |link| follow(&link.next)).map(|link| link.value),
            )
        };
        let mut values = Vec::from_iter((0..5).map(|value| CHAIN.add(value)));
        for place in [2, 2, 0, 1, 0] {
            values.remove(place);
            assert_eq!(walk(), Vec::from_iter(values.iter().rev().map(|value| **value)));
        }
    }
}
