//! Objects that outlive their handles, and references between objects.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, Weak};

use roving_pthread::lock;

use super::{Handle, Object};

/// The reference to a counted object that its C handle stands for, kept in the object itself.
pub struct Kept<T> {
    object: Weak<T>,
    for_handle: Mutex<Option<Arc<T>>>,
}

/// An object that others may still use for a moment after C has freed it.
pub trait Counted: Sized {
    fn kept(&self) -> &Kept<Self>;

    /// An object that lives at least until [`release`](Self::release).
    fn counted(make: impl FnOnce(Kept<Self>) -> Self) -> Arc<Self> {
        let object = Arc::new_cyclic(|object| make(Kept { object: object.clone(), for_handle: Mutex::new(None) }));
        *lock(&object.kept().for_handle) = Some(object.clone());
        object
    }

    fn share(&self) -> Arc<Self> {
        self.kept().object.upgrade().expect("a borrowed object is alive")
    }

    /// Drops the handle's reference. Returns whether it was still there.
    fn release(this: &Arc<Self>) -> bool {
        lock(&this.kept().for_handle).take().is_some()
    }
}

/// A changeable reference from one object to another, which `abt.h` has the program keep alive while we follow it.
pub struct Link<T>(AtomicPtr<T>);

impl<T> Link<T> {
    #[inline(always)]
    pub const fn none() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline(always)]
    pub fn get<'a>(&self) -> Option<&'a T> {
        // Acquire: pairs with the release in `set`.
        // SAFETY: the program keeps the object alive.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub fn set(&self, object: Option<&T>) {
        // Release: pairs with the acquire in `get`.
        self.0.store(object.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
    }

    #[inline(always)]
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.0.load(Relaxed) == other.0.load(Relaxed)
    }

    /// Compares addresses, so the linked object need not be alive.
    #[inline(always)]
    pub fn is(&self, object: &T) -> bool {
        ptr::eq(self.0.load(Relaxed), object)
    }
}

impl<T: Object> Link<T> {
    /// The handle, without touching the object.
    pub fn handle(&self) -> Handle<T> {
        ptr::NonNull::new(self.0.load(Relaxed)).map_or(Handle::NULL, Handle::from)
    }
}
