//! A worker's own stacks and promises, so that spawning and starting take no lock.

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use super::slabs::Handful;
use super::stacks::{Stack, StackDepot};

const BATCH: usize = Handful::CAPACITY / 2;
/// How many sizes are cached beside the default one, and the largest of them.
const OTHER_SIZES: usize = 3;
const LARGEST_OTHER: usize = 1 << 20;

/// The stacks and promises of one size, or of none.
struct Shelf {
    size: Cell<usize>,
    promises: Cell<usize>,
    hot: Handful,
}

impl Shelf {
    fn new(size: usize) -> Self {
        Self { size: Cell::new(size), promises: Cell::new(0), hot: Handful::new() }
    }

    #[inline(always)]
    fn take_promise(&self) -> Option<usize> {
        self.promises.set(self.promises.get().checked_sub(1)?);
        Some(self.size.get())
    }

    #[inline(always)]
    fn redeem_hot(&self, size: usize) -> Option<Stack> {
        if size != self.size.get() || self.promises.get() >= 4 * BATCH {
            return None;
        }
        let bottom = self.hot.pop()?;
        // The stack was not the depot's, so the promise is still good.
        self.promises.set(self.promises.get() + 1);
        Some(Stack { bottom, size })
    }

    /// Gives the depot all but `kept` promises.
    fn trim_promises(&self, depot: &StackDepot, kept: usize) {
        if let Some(surplus @ 1..) = self.promises.get().checked_sub(kept) {
            self.promises.set(kept);
            depot.release(self.size.get(), surplus);
        }
    }

    fn clear(&self, depot: &StackDepot) {
        self.trim_promises(depot, 0);
        if self.hot.is_stocked() {
            depot.put(self.size.get(), self.hot.drain(usize::MAX));
        }
    }
}

pub(crate) struct StackCache {
    default: Shelf,
    depot: Arc<StackDepot>,
    others: [Shelf; OTHER_SIZES],
    /// How many times one of those has been given to a new size.
    changes: Cell<usize>,
}

impl StackCache {
    pub fn new(depot: Arc<StackDepot>, size: usize) -> Self {
        Self { default: Shelf::new(size), depot, others: std::array::from_fn(|_| Shelf::new(0)), changes: Cell::new(0) }
    }

    fn shelves(&self) -> impl Iterator<Item = &Shelf> {
        std::iter::once(&self.default).chain(&self.others)
    }

    fn shelf_of(&self, size: usize) -> Option<&Shelf> {
        self.shelves().find(|shelf| shelf.size.get() == size)
    }

    /// The shelf of that size, which displaces the oldest other if need be.
    fn make_shelf(&self, size: usize) -> Option<&Shelf> {
        self.shelf_of(size).or_else(|| {
            (size <= LARGEST_OTHER).then(|| {
                let oldest = &self.others[self.changes.replace(self.changes.get() + 1) % OTHER_SIZES];
                oldest.clear(&self.depot);
                oldest.size.set(size);
                oldest
            })
        })
    }

    /// Gets the promise of a stack, which any worker of the runtime can redeem.
    #[inline]
    pub fn promise(&self, size: usize) -> io::Result<()> {
        if size == self.default.size.get() && self.default.take_promise().is_some() {
            return Ok(());
        }
        self.promise_slowly(size)
    }

    /// Gets the promise of a stack of the default size, which it returns, if that can be done without the depot.
    #[inline(always)]
    pub fn promise_at_hand(&self) -> Option<usize> {
        self.default.take_promise()
    }

    #[cold]
    fn promise_slowly(&self, size: usize) -> io::Result<()> {
        let shelf = self.make_shelf(size);
        if shelf.and_then(Shelf::take_promise).is_some() {
            return Ok(());
        }
        let count = self.depot.promise(size, if shelf.is_some() { BATCH } else { 1 }).or_else(|error| {
            self.shelves().for_each(|shelf| shelf.clear(&self.depot));
            self.depot.promise(size, 1).map_err(|_| error)
        })?;
        shelf.inspect(|shelf| shelf.promises.set(count - 1));
        Ok(())
    }

    /// Redeems a promise of the default size, if that can be done without the depot.
    #[inline]
    pub fn redeem_hot(&self, size: usize) -> Option<Stack> {
        self.default.redeem_hot(size)
    }

    /// Redeems a promise. This may make system calls, and needs a few kilobytes of stack.
    #[cold]
    pub fn redeem(&self, size: usize) -> Stack {
        let Some(shelf) = self.make_shelf(size) else {
            return Stack { bottom: self.depot.redeem(size, 0, |_| ()), size };
        };
        if shelf.promises.get() >= 2 * BATCH {
            shelf.trim_promises(&self.depot, BATCH);
        }
        shelf.redeem_hot(size).unwrap_or_else(|| Stack {
            bottom: self.depot.redeem(size, BATCH, |bottom| _ = shelf.hot.push(bottom)),
            size,
        })
    }

    /// Takes back a stack on which nothing runs any more.
    #[inline]
    pub fn put(&self, stack: Stack) {
        if stack.size != self.default.size.get() || !self.default.hot.push(stack.bottom) {
            self.put_slowly(stack);
        }
    }

    /// Like [`put`](Self::put), for one that came from [`redeem_hot`](Self::redeem_hot).
    #[inline(always)]
    pub fn put_hot(&self, bottom: usize) {
        if !self.default.hot.push(bottom) {
            self.put_slowly(Stack { bottom, size: self.default.size.get() });
        }
    }

    #[cold]
    fn put_slowly(&self, Stack { bottom, size }: Stack) {
        let shelf = self.shelf_of(size);
        if !shelf.is_some_and(|shelf| shelf.hot.push(bottom)) {
            self.depot.put(size, shelf.into_iter().flat_map(|shelf| shelf.hot.drain(BATCH)).chain([bottom]));
        }
    }
}

impl Drop for StackCache {
    fn drop(&mut self) {
        self.shelves().for_each(|shelf| shelf.clear(&self.depot));
    }
}
