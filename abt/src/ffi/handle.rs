//! Handles: the addresses by which C names our objects.

use std::alloc::{Layout, alloc};
use std::ptr::{self, NonNull};

use roving_pthread::likely_some;

use super::Error;

/// The type of a handle. Its value is that type's null handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Xstream = 0x01,
    XstreamBarrier,
    Sched,
    SchedConfig,
    Pool,
    PoolConfig,
    Unit,
    Thread,
    ThreadAttr,
    Task,
    Key,
    Mutex,
    MutexAttr,
    Cond,
    Rwlock,
    Eventual,
    Future,
    Barrier,
    Timer,
    ToolContext,
    PoolUserDef,
}

/// What a handle can name.
pub trait Object {
    /// Gives the null handle.
    const KIND: Kind;
    /// The error for a null handle where an object is needed.
    const INVALID: Error;
}

/// The address of a `T`, or a null handle. Zero and the null handles of other types count as null too.
#[repr(transparent)]
pub struct Handle<T>(*mut T);

impl<T: Object> Handle<T> {
    /// The null handle that we give out.
    pub const NULL: Self = Self::null_of(T::KIND);

    /// The null handle of another type, as `ABT_TASK_NULL` is for a thread handle.
    pub const fn null_of(kind: Kind) -> Self {
        Self(ptr::without_provenance_mut(kind as usize))
    }

    /// Moves `object` to the heap, where it stays until [`Out::free`](super::Out::free).
    pub fn boxed(object: T) -> Result<Self, Error> {
        const { assert!(size_of::<T>() > 0) };
        // SAFETY: the size is not zero.
        let memory = NonNull::new(unsafe { alloc(Layout::new::<T>()) }).ok_or(Error::MEM)?.cast::<T>();
        // SAFETY: the memory is fresh, and laid out for a `T`.
        unsafe { memory.write(object) };
        Ok(Self(memory.as_ptr()))
    }

    /// The handle of an object that something else owns. The object must outlive the handle's use.
    #[inline]
    pub fn of(object: &T) -> Self {
        Self(ptr::from_ref(object).cast_mut())
    }

    /// Like [`of`](Self::of), or else the null handle.
    #[inline]
    pub fn maybe(object: Option<&T>) -> Self {
        object.map_or(Self::NULL, Self::of)
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.0.addr() <= Kind::PoolUserDef as usize
    }

    /// The address, unless the handle is null.
    #[inline]
    pub fn pointer(self) -> Result<NonNull<T>, Error> {
        NonNull::new(self.0).filter(|_| !self.is_null()).ok_or(T::INVALID)
    }

    /// The object, which the C caller keeps alive for as long as `abt.h` says that we use it.
    #[inline]
    pub fn get<'a>(self) -> Result<&'a T, Error> {
        likely_some(self.optional()).ok_or(T::INVALID)
    }

    /// Like [`get`](Self::get), for an argument that may be null.
    #[inline]
    pub fn optional<'a>(self) -> Option<&'a T> {
        // SAFETY: a handle that is not null names a live object.
        (!self.is_null()).then(|| unsafe { &*self.0 })
    }
}

impl<T> From<NonNull<T>> for Handle<T> {
    #[inline]
    fn from(object: NonNull<T>) -> Self {
        Self(object.as_ptr())
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

/// All null handles are equal.
impl<T: Object> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.pointer() == other.pointer()
    }
}
