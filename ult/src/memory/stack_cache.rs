//! A worker's own stacks and promises of the default size, so that spawning and starting take no lock.

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use super::slabs::Handful;
use super::stacks::{Stack, StackDepot};

const BATCH: usize = Handful::CAPACITY / 2;

pub(crate) struct StackCache {
    size: usize,
    promises: Cell<usize>,
    hot: Handful,
    depot: Arc<StackDepot>,
}

impl StackCache {
    pub fn new(depot: Arc<StackDepot>, size: usize) -> Self {
        Self { size, promises: Cell::new(0), hot: Handful::new(), depot }
    }

    /// Gets the promise of a stack, which any worker of the runtime can redeem.
    #[inline]
    pub fn promise(&self, size: usize) -> io::Result<()> {
        match self.promises.get().checked_sub(1) {
            Some(left) if size == self.size => self.promises.set(left),
            _ => self.promise_from_depot(size)?,
        }
        Ok(())
    }

    /// Gets the promise of a stack of the default size, which it returns, if that can be done without the depot.
    #[inline(always)]
    pub fn promise_at_hand(&self) -> Option<usize> {
        self.promises.set(self.promises.get().checked_sub(1)?);
        Some(self.size)
    }

    #[cold]
    fn promise_from_depot(&self, size: usize) -> io::Result<()> {
        if size != self.size {
            return self.depot.promise(size, 1).map(drop);
        }
        let count = self.depot.promise(size, BATCH).or_else(|error| {
            self.depot.put(size, self.hot.drain(usize::MAX));
            self.depot.promise(size, 1).map_err(|_| error)
        })?;
        self.promises.set(count - 1);
        Ok(())
    }

    /// Redeems a promise if that can be done without the depot.
    #[inline]
    pub fn redeem_hot(&self, size: usize) -> Option<Stack> {
        if size != self.size || self.promises.get() >= 4 * BATCH {
            return None;
        }
        let bottom = self.hot.pop()?;
        // The stack was not the depot's, so the promise is still good.
        self.promises.set(self.promises.get() + 1);
        Some(Stack { bottom, size })
    }

    /// Redeems a promise. This may make system calls, and needs a few kilobytes of stack.
    #[cold]
    pub fn redeem(&self, size: usize) -> Stack {
        if let Some(surplus @ 1..) = self.promises.get().checked_sub(BATCH) {
            self.promises.set(BATCH);
            self.depot.release(self.size, surplus);
        }
        self.redeem_hot(size).unwrap_or_else(|| {
            let extras = if size == self.size { BATCH } else { 0 };
            Stack { bottom: self.depot.redeem(size, extras, |bottom| _ = self.hot.push(bottom)), size }
        })
    }

    /// Takes back a stack on which nothing runs any more.
    #[inline]
    pub fn put(&self, stack: Stack) {
        if stack.size != self.size || !self.hot.push(stack.bottom) {
            self.spill(stack);
        }
    }

    /// Like [`put`](Self::put), for one that came from [`redeem_hot`](Self::redeem_hot).
    #[inline(always)]
    pub fn put_hot(&self, bottom: usize) {
        if !self.hot.push(bottom) {
            self.spill(Stack { bottom, size: self.size });
        }
    }

    #[cold]
    fn spill(&self, stack: Stack) {
        let more = if stack.size == self.size { BATCH } else { 0 };
        self.depot.put(stack.size, self.hot.drain(more).chain([stack.bottom]));
    }
}

impl Drop for StackCache {
    fn drop(&mut self) {
        self.depot.release(self.size, self.promises.get());
        self.depot.put(self.size, self.hot.drain(usize::MAX));
    }
}
