//! Values of which each ULT has its own.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::{fmt, ptr};

use crate::task::locals::Locals;
use crate::task::{StackKind, Ult};
use crate::worker::Worker;

roving_pthread::shim::thread_local! {
    static OF_THREAD: Locals = Locals::default();
}

/// Declares values of which each ULT has its own, as `thread_local!` does for OS threads.
///
/// A value is made on first use and dropped when its ULT ends. An OS thread that is not running a ULT has one too.
///
/// ```
/// # let _scheduler = roving_ult::Scheduler::start(Default::default()).unwrap();
/// # use roving_ult::{spawn_local, ult_local};
/// use std::cell::Cell;
///
/// ult_local!(static DEPTH: Cell<u32> = Cell::new(0));
///
/// DEPTH.set(3);
/// assert_eq!(spawn_local(|| DEPTH.get()).join().unwrap(), 0);
/// assert_eq!(DEPTH.get(), 3);
/// ```
#[macro_export]
macro_rules! ult_local {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $value:expr);* $(;)?) => {$(
        $(#[$attribute])* $visibility static $name: $crate::LocalKey<$type> = $crate::LocalKey::new(|| $value);
    )*};
}

/// The key to a value that [`ult_local!`] declared.
pub struct LocalKey<T: 'static> {
    make: fn() -> T,
    /// The key's address is its identity. Interior mutability keeps a linker from merging two keys that look alike.
    _unique: std::sync::atomic::AtomicBool,
}

impl<T> LocalKey<T> {
    #[doc(hidden)]
    pub const fn new(make: fn() -> T) -> Self {
        Self { make, _unique: std::sync::atomic::AtomicBool::new(false) }
    }

    /// Calls `f` with the caller's value. `f` may yield and wait.
    pub fn with<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        let key = ptr::from_ref(self).addr();
        let value = with_locals(|locals| locals.get(key)).flatten().unwrap_or_else(|| {
            let value = Rc::new((self.make)());
            with_locals(|locals| locals.insert(key, value.clone()));
            value
        });
        f(value.downcast_ref().expect("a key has one type"))
    }
}

impl<T> LocalKey<Cell<T>> {
    /// A copy of the caller's value.
    pub fn get(&'static self) -> T
    where
        T: Copy,
    {
        self.with(Cell::get)
    }

    /// Sets the caller's value.
    pub fn set(&'static self, value: T) {
        self.with(|cell| cell.set(value));
    }
}

impl<T> LocalKey<RefCell<T>> {
    /// Calls `f` with a borrow of the caller's value.
    pub fn with_borrow<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        self.with(|cell| f(&cell.borrow()))
    }

    /// Calls `f` with a mutable borrow of the caller's value.
    pub fn with_borrow_mut<R>(&'static self, f: impl FnOnce(&mut T) -> R) -> R {
        self.with(|cell| f(&mut cell.borrow_mut()))
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

/// Returns `None` on an OS thread whose values are already gone. A value then lasts for one use.
#[inline(never)]
fn with_locals<R>(f: impl FnOnce(&Locals) -> R) -> Option<R> {
    match Worker::current() {
        Some(worker) => Some(f(&worker.running().locals)),
        None => OF_THREAD.try_with(f).ok(),
    }
}

/// Drops the values of the calling unit, whose closure has returned.
#[inline]
pub(super) fn clear(unit: &Ult) {
    if unit.stack_kind.get() == StackKind::OsStack {
        with_locals(Locals::clear);
    } else {
        unit.locals.clear();
    }
}
