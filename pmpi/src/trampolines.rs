//! Numbered copies of one function, each of which stands for one of the program's: MPI passes a callback no data of ours.

use std::sync::OnceLock;

/// A program with more distinct functions of one kind than this has the later ones called directly.
pub const COUNT: usize = 64;

/// A slice of [`COUNT`] copies of a function that is generic in its slot.
macro_rules! trampolines {
    ($function:ident: $type:ty) => { <[[$type; 8]]>::as_flattened(&trampolines!(@rows $function 0 1 2 3 4 5 6 7)) };
    (@rows $function:ident $($row:literal)*) => { [$(trampolines!(@row $function $row: 0 1 2 3 4 5 6 7)),*] };
    (@row $function:ident $row:literal: $($column:literal)*) => { [$($function::<{ 8 * $row + $column }>),*] };
}
pub(crate) use trampolines;

/// The slot that holds `new`, which takes the first free one if it has none.
pub fn slot<T: Clone>(slots: &[OnceLock<T>], new: T, is_same: impl Fn(&T) -> bool) -> Option<usize> {
    slots.iter().position(|slot| is_same(slot.get_or_init(|| new.clone())))
}
