//! A worker's own stacks and promises, so that spawning and starting take no lock.

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use roving_pthread::{likely, likely_some};

use super::bounds::{Stack, class_number};
use super::class::Free;
use super::global::{GlobalStacks, SLAB_BYTES};
use crate::slabs::Handful;

const BATCH: usize = 32;
/// Larger stacks are cached only if they are the default.
const LARGEST_OTHER: usize = SLAB_BYTES / 2;

/// The stacks and promises of one size.
#[derive(Default)]
struct Shelf {
    /// Zero until the shelf is used.
    size: Cell<usize>,
    promises: Cell<usize>,
    /// How many stacks it may hold, as it last heard from the global pool.
    room: Cell<usize>,
    hot: Handful<{ 2 * BATCH }>,
}

impl Shelf {
    #[inline(always)]
    fn take_promise(&self) -> Option<usize> {
        self.promises.set(likely_some(self.promises.get().checked_sub(1))?);
        Some(self.size.get())
    }

    #[inline(always)]
    fn redeem_hot(&self) -> Option<Stack> {
        if !likely(self.promises.get() < 4 * BATCH) {
            return None;
        }
        let bottom = self.hot.pop()?;
        // The stack was not the global pool's, so the promise is still good.
        self.promises.set(self.promises.get() + 1);
        Some(Stack { bottom, size: self.size.get() })
    }

    /// Returns `false` if there is no room.
    #[inline(always)]
    fn put(&self, bottom: usize) -> bool {
        likely(self.hot.len() < self.room.get()) && self.hot.push(bottom)
    }

    /// Gives the global pool all but `kept` promises.
    fn trim_promises(&self, global: &GlobalStacks, kept: usize) {
        if let Some(surplus @ 1..) = self.promises.get().checked_sub(kept) {
            self.promises.set(kept);
            global.release(self.size.get(), surplus);
        }
    }

    fn clear(&self, global: &GlobalStacks) {
        self.trim_promises(global, 0);
        if self.hot.is_stocked() {
            global.put(self.size.get(), self.hot.drain(usize::MAX).map(Free::guarded));
        }
    }
}

pub(crate) struct StackCache {
    default: Shelf,
    global: Arc<GlobalStacks>,
    /// One for each class of size.
    others: Box<[Shelf]>,
    has_others: Cell<bool>,
}

impl StackCache {
    pub fn new(global: Arc<GlobalStacks>, size: usize) -> Self {
        let others = (0..=class_number(LARGEST_OTHER)).map(|_| Shelf::default()).collect();
        Self { default: Shelf { size: size.into(), ..Shelf::default() }, global, others, has_others: false.into() }
    }

    #[inline(always)]
    pub fn default_size(&self) -> usize {
        self.default.size.get()
    }

    /// The shelf for a size, and how many promises pass between that and the global pool at once. It holds twice as many
    /// stacks, unless the program has set a limit.
    #[inline]
    fn shelf_of(&self, size: usize) -> Option<(&Shelf, usize)> {
        let (shelf, batch) = if size == self.default.size.get() {
            (&self.default, BATCH)
        } else {
            let shelf = self.others.get(class_number(size))?;
            shelf.size.set(size);
            self.has_others.set(true);
            (shelf, BATCH.min(LARGEST_OTHER >> size.ilog2()))
        };
        shelf.room.set(self.global.most_kept().min(2 * batch));
        Some((shelf, batch))
    }

    /// Gets the promise of a stack, which any worker of the runtime can redeem. The size is the default or a class's.
    #[inline(always)]
    pub fn promise(&self, size: usize) -> io::Result<()> {
        if likely(size == self.default_size()) && self.default.take_promise().is_some() {
            return Ok(());
        }
        self.promise_slowly(size)
    }

    #[cold]
    fn promise_slowly(&self, size: usize) -> io::Result<()> {
        let shelf = self.shelf_of(size);
        if shelf.is_some_and(|(shelf, _)| shelf.take_promise().is_some()) {
            return Ok(());
        }
        let count = self.global.promise(size, shelf.map_or(1, |(_, batch)| batch)).or_else(|_| {
            self.clear();
            self.global.promise(size, 1)
        })?;
        if let Some((shelf, _)) = shelf {
            shelf.promises.set(count - 1);
        }
        Ok(())
    }

    /// Redeems a promise, if that can be done without the global pool. The stack has a guard.
    #[inline(always)]
    pub fn redeem_hot(&self, size: usize) -> Option<Stack> {
        #[cold]
        fn other(cache: &StackCache, size: usize) -> Option<usize> {
            let (shelf, batch) = cache.shelf_of(size)?;
            if shelf.promises.get() < 4 * batch { shelf.redeem_hot().map(|stack| stack.bottom) } else { None }
        }
        if likely(size == self.default_size()) {
            self.default.redeem_hot()
        } else {
            other(self, size).map(|bottom| Stack { bottom, size })
        }
    }

    /// Takes back the promise of a ULT that has got its stack from another, if there is room for it here.
    #[inline(always)]
    pub fn spare_promise(&self, size: usize) -> bool {
        let shelf =
            if likely(size == self.default_size()) { Some((&self.default, BATCH)) } else { self.shelf_of(size) };
        let Some((shelf, _)) = shelf.filter(|(shelf, batch)| shelf.promises.get() < 4 * batch) else { return false };
        shelf.promises.set(shelf.promises.get() + 1);
        true
    }

    /// Redeems a promise. This may make system calls, and needs a few kilobytes of stack.
    #[cold]
    pub fn redeem(&self, size: usize) -> Free {
        let Some((shelf, batch)) = self.shelf_of(size) else { return self.global.redeem(size, 0, |_| ()) };
        if shelf.promises.get() >= 2 * batch {
            shelf.trim_promises(&self.global, batch);
        }
        match shelf.redeem_hot() {
            Some(stack) => Free::guarded(stack.bottom),
            None => self.global.redeem(size, shelf.room.get() / 2, |bottom| _ = shelf.hot.push(bottom)),
        }
    }

    /// Takes back a guarded stack on which nothing runs any more.
    #[inline(always)]
    pub fn put(&self, stack: Stack) {
        if !likely(stack.size == self.default_size()) || !self.default.put(stack.bottom) {
            self.put_slowly(stack);
        }
    }

    #[cold]
    fn put_slowly(&self, Stack { bottom, size }: Stack) {
        match self.shelf_of(size) {
            Some((shelf, _)) if shelf.put(bottom) => {}
            Some((shelf, _)) => {
                let surplus = shelf.hot.drain(shelf.hot.len() - shelf.room.get() / 2);
                self.global.put(size, surplus.chain([bottom]).map(Free::guarded));
            }
            None => self.global.put(size, [Free::guarded(bottom)].into_iter()),
        }
    }

    /// Like [`put`](Self::put), for one that has only a canary.
    #[cold]
    pub fn put_unguarded(&self, Stack { bottom, size }: Stack) {
        self.global.put(size, [Free { bottom, is_guarded: false }].into_iter());
    }

    /// Leaves all but the stacks of the default size to the global pool, where they can age.
    pub fn clear_others(&self) {
        if self.has_others.take() {
            self.others.iter().for_each(|shelf| shelf.clear(&self.global));
        }
    }

    fn clear(&self) {
        self.default.clear(&self.global);
        self.clear_others();
    }
}

impl Drop for StackCache {
    fn drop(&mut self) {
        self.clear();
    }
}
