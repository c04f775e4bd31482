//! Result parameters, and C's booleans and counts.

use std::ffi::c_int;

use super::{Error, Handle, Object, Status};

/// An `ABT_bool`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Bool(c_int);

impl From<bool> for Bool {
    #[inline]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    #[inline]
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

/// A count or a size. One that is negative is `ABT_ERR_INV_ARG`.
#[inline]
pub fn non_negative(count: c_int) -> Result<usize, Error> {
    usize::try_from(count).map_err(|_| Error::INV_ARG)
}

/// Where the caller wants a result. Null is `ABT_ERR_INV_ARG`, unless the result is optional.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    #[inline]
    pub fn is_given(&self) -> bool {
        !self.0.is_null()
    }

    #[inline]
    pub fn set(&self, value: T) -> Status {
        self.fill([value])
    }

    /// Sets a result that the caller may decline.
    #[inline]
    pub fn set_if_given(&self, value: T) {
        if self.is_given() {
            let _ = self.set(value);
        }
    }

    /// Sets the first elements of an array. The caller of the entry point has said that they fit.
    #[inline]
    pub fn fill(&self, values: impl IntoIterator<Item = T>) -> Status {
        for (index, value) in values.into_iter().enumerate() {
            Error::INV_ARG.unless(self.is_given())?;
            // SAFETY: C gave us this pointer to write that many results through.
            unsafe { self.0.add(index).write(value) };
        }
        Ok(())
    }

    /// Reads a parameter that is an argument as well as a result.
    #[inline]
    pub fn get(&self) -> Result<T, Error> {
        Error::INV_ARG.unless(self.is_given())?;
        // SAFETY: C gave us this pointer to read an argument through.
        Ok(unsafe { self.0.read() })
    }

    /// One element of an array, which is not given if the array is not.
    #[inline]
    pub fn at(&self, index: usize) -> Self {
        Self(if self.is_given() { self.0.wrapping_add(index) } else { self.0 })
    }

    /// Reads an array that is an argument. The caller of the entry point has said that it is so long.
    pub fn slice<'a>(&self, len: usize) -> Result<&'a [T], Error> {
        if len == 0 {
            return Ok(&[]);
        }
        Error::INV_ARG.unless(self.is_given())?;
        // SAFETY: C gave us this pointer to read that many arguments through.
        Ok(unsafe { std::slice::from_raw_parts(self.0, len) })
    }

    /// Gives a `void *` result the type that another argument has chosen.
    #[inline]
    pub fn cast<U>(&self) -> Out<U> {
        Out(self.0.cast())
    }
}

impl<T: Object> Out<Handle<T>> {
    /// Sets the handle of a new object on the heap, or the null handle if there is an error.
    pub fn create(&self, make: impl FnOnce() -> Result<T, Error>) -> Status {
        self.set(Handle::NULL)?;
        crate::reserve::check()?;
        self.set(Handle::boxed(make()?)?)
    }

    /// Drops an object that [`create`](Self::create) or [`Handle::boxed`] made, and sets its handle to null.
    pub fn free(&self) -> Status {
        let object = self.get()?.pointer()?;
        // The handle may itself be stored in something that the object owns.
        self.set(Handle::NULL)?;
        // SAFETY: `Handle::boxed` allocates as a `Box` does, and C frees an object once, after its last use.
        drop(unsafe { Box::from_raw(object.as_ptr()) });
        Ok(())
    }
}
