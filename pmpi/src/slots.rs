//! Tables whose slots are filled once, and are read without a lock.

use std::sync::OnceLock;

const COUNT: usize = 64;

pub struct Slots<T>([OnceLock<T>; COUNT]);

impl<T: Clone> Slots<T> {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; _])
    }

    #[inline]
    pub fn get(&self, slot: usize) -> Option<&T> {
        self.0[slot].get()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map_while(OnceLock::get)
    }

    /// The slot that holds `new`, which takes the first free one if it has none. `None` if the table is full.
    pub fn find_or_fill(&self, new: T, is_same: impl Fn(&T) -> bool) -> Option<usize> {
        self.0.iter().position(|slot| is_same(slot.get_or_init(|| new.clone())))
    }
}

/// A copy for each slot of a function that is generic in it. MPI passes a callback no data of ours, so that is how one
/// knows which of the program's functions it stands for.
macro_rules! trampolines {
    ($function:ident: $type:ty) => { <[[$type; 8]]>::as_flattened(&trampolines!(@rows $function 0 1 2 3 4 5 6 7)) };
    (@rows $function:ident $($row:literal)*) => { [$(trampolines!(@row $function $row: 0 1 2 3 4 5 6 7)),*] };
    (@row $function:ident $row:literal: $($column:literal)*) => { [$($function::<{ 8 * $row + $column }>),*] };
}
pub(crate) use trampolines;
