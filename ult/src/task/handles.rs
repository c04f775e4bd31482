//! The two owning pointers to a descriptor.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::likely_some;

use super::current::Current;
use super::{Ult, allocator};

/// A counted reference, which keeps a descriptor from being reused.
#[repr(transparent)]
pub struct UltRef(NonNull<Ult>);

/// The sole right to run a ULT, in one pointer. Dropping it leaks the ULT, which may hold C frames or a queued waiter.
#[must_use = "a ULT whose `Runnable` is dropped never runs again"]
#[repr(transparent)]
pub struct Runnable(NonNull<Ult>);

macro_rules! pointer_to_ult {
    ($($handle:ident)*) => {$(
        // SAFETY: a descriptor is `Send` and `Sync`.
        unsafe impl Send for $handle {}
        // SAFETY: as above.
        unsafe impl Sync for $handle {}

        impl $handle {
            /// Gives up the handle but not what it owns.
            #[inline]
            pub fn into_raw(self) -> NonNull<Ult> {
                ManuallyDrop::new(self).0
            }

            /// Takes back what `into_raw` gave up.
            ///
            /// # Safety
            ///
            /// The caller must own what this kind of handle stands for, and passes it on.
            #[inline]
            pub unsafe fn from_raw(ult: NonNull<Ult>) -> Self {
                Self(ult)
            }
        }

        impl Deref for $handle {
            type Target = Ult;

            #[inline]
            fn deref(&self) -> &Ult {
                // SAFETY: a reference keeps the descriptor, and so does a ULT that is not done.
                unsafe { self.0.as_ref() }
            }
        }
    )*};
}

pointer_to_ult!(UltRef Runnable);

impl Runnable {
    /// A descriptor that `assign` fills in before anything else can see it. `None` if memory has run out.
    ///
    /// If it `has_handle`, the caller also owns one reference.
    #[inline(always)]
    pub(crate) fn create(current: Option<&Current>, has_handle: bool, assign: impl FnOnce(&Ult)) -> Option<Self> {
        let runnable = Self(allocator::allocate(current.map(|current| &current.descriptors))?);
        runnable.guest.store(std::ptr::null_mut(), Relaxed);
        assign(&runnable);
        runnable.state.begin(has_handle);
        Some(runnable)
    }
}

impl UltRef {
    /// Like [`Runnable::create`], with a handle.
    #[inline(always)]
    pub(crate) fn create(current: Option<&Current>, assign: impl FnOnce(&Ult)) -> Option<(UltRef, Runnable)> {
        Runnable::create(current, true, assign).map(|runnable| (UltRef(runnable.0), runnable))
    }

    /// Another reference to a descriptor that is in use.
    #[inline]
    pub fn to(ult: &Ult) -> Self {
        ult.state.add_ref();
        Self(NonNull::from(ult))
    }

    /// # Safety
    ///
    /// The last reference must just have gone.
    #[inline]
    pub(crate) unsafe fn free(ult: NonNull<Ult>) {
        // SAFETY: the descriptor is the caller's alone.
        unsafe {
            if ult.as_ref().named.load(Relaxed) {
                roving_pthread::cold_path();
                ult.as_ref().set_name(None);
            }
            allocator::free(likely_some(Current::get()).map(|current| &current.descriptors), ult);
        }
    }
}

/// Every ULT in the process that has not finished. It works while every worker is stuck.
pub fn all_ults() -> Vec<UltRef> {
    allocator::gather(|ult| ult.state.add_ref_if_alive().then(|| UltRef(NonNull::from(ult))))
}

impl Clone for UltRef {
    #[inline]
    fn clone(&self) -> Self {
        Self::to(self)
    }
}

impl Drop for UltRef {
    #[inline]
    fn drop(&mut self) {
        if self.state.drop_ref() {
            // SAFETY: that was the last.
            unsafe { Self::free(self.0) };
        }
    }
}
