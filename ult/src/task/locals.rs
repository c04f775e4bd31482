//! The values that one ULT, or one OS thread, keeps for itself.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

type Entries = Vec<(usize, Rc<dyn Any>)>;

/// Values by key. Nearly every ULT has none, so it is one word.
#[derive(Default)]
#[allow(clippy::box_collection, reason = "a descriptor has no room for a vector")]
pub(crate) struct Locals(Cell<Option<Box<Entries>>>);

impl Locals {
    pub fn get(&self, key: usize) -> Option<Rc<dyn Any>> {
        let entries = self.0.take()?;
        let value = entries.iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone());
        self.0.set(Some(entries));
        value
    }

    pub fn insert(&self, key: usize, value: Rc<dyn Any>) {
        let mut entries = self.0.take().unwrap_or_default();
        entries.push((key, value));
        self.0.set(Some(entries));
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        // SAFETY: no reference into the cell exists, and this one ends at once.
        unsafe { (*self.0.as_ptr()).is_none() }
    }

    /// Drops the values, newest first. A destructor may block, read the older values, and make new ones.
    #[inline]
    pub fn clear(&self) {
        while !self.is_empty() {
            self.drop_newest();
        }
    }

    #[cold]
    fn drop_newest(&self) {
        let mut entries = self.0.take().unwrap_or_default();
        if let Some(_newest) = entries.pop() {
            self.0.set(Some(entries));
        }
    }
}
