//! Boxes within a multidimensional array, and views of a slice through them.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;

use mpi::Count;
use mpi::datatype::{AsDatatype, Buffer, BufferMut, Collection, DatatypeRef, Pointer, PointerMut};
use mpi::ffi::{self, MPI_Datatype};
use mpi::raw::FromRaw;

use crate::element::{Element, check_bytes, datatype};
use crate::{Error, Result, engine, gate, raw, reason};

/// A box within an array in row-major order, such as a face of a rank's cells. It holds an MPI datatype, so make it
/// once and use it on any number of arrays.
///
/// ```standalone_crate
/// # let mpi = roving_mpi::Mpi::init()?;
/// # let (world, me) = (mpi.world(), mpi.world().rank());
/// let middle_column = roving_mpi::Subarray::new([2, 3], [0..2, 1..2])?;
/// let mut received = [0; 2];
/// world.sendrecv(&middle_column.of(&[1, 2, 3, 4, 5, 6])?, me, 0, &mut received, me, 0)?;
/// assert_eq!(received, [2, 5]);
/// # Ok::<(), roving_mpi::Error>(())
/// ```
pub struct Subarray<T> {
    shape: Box<[usize]>,
    ranges: Box<[Range<usize>]>,
    /// MPI has no type for an empty box.
    datatype: Option<Datatype>,
    element: PhantomData<T>,
}

impl<T: Element> Subarray<T> {
    /// The elements whose indices lie in `ranges`, in an array with the lengths in `shape`. The last index varies
    /// fastest. A range may be empty.
    pub fn new<const N: usize>(shape: [usize; N], ranges: [Range<usize>; N]) -> Result<Self> {
        let call = reason!("Subarray::new");
        let bytes = shape.iter().fold(size_of::<T>(), |bytes, &length| bytes.saturating_mul(length.max(1)));
        if N == 0 {
            return Err(Error::invalid(call, "an array needs a dimension"));
        } else if isize::try_from(bytes).is_err() || shape.iter().any(|&length| i32::try_from(length).is_err()) {
            return Err(Error::invalid(call, format_args!("the shape {shape:?} is too large for MPI")));
        } else if ranges.iter().zip(shape).any(|(range, length)| range.start > range.end || range.end > length) {
            return Err(Error::invalid(call, format_args!("{ranges:?} is not within the shape {shape:?}")));
        }
        let mut new = Self { shape: shape.into(), ranges: ranges.clone().into(), datatype: None, element: PhantomData };
        check_bytes(new.len() * size_of::<T>(), &call)?;
        if new.is_empty() {
            return Ok(new);
        }
        let (sizes, lengths) = (shape.map(|size| size as i32), ranges.each_ref().map(|range| range.len() as i32));
        let (starts, order) = (ranges.map(|range| range.start as i32), ffi::MPI_ORDER_C as i32);
        let (_pass, element, mut made) = (gate::enter(&call)?, datatype::<T>(), datatype::<T>());
        // SAFETY: the three arrays have the length that is given, and only a type that was made is committed.
        gate::exclusive(|| unsafe {
            let (sizes, lengths, starts) = (sizes.as_ptr(), lengths.as_ptr(), starts.as_ptr());
            let code = raw::MPI_Type_create_subarray(N as i32, sizes, lengths, starts, order, element, &mut made);
            Error::check(code, &call)?;
            Error::check(raw::MPI_Type_commit(&mut new.datatype.insert(Datatype(made)).0), &call)
        })?;
        Ok(new)
    }

    /// The number of elements in the box.
    pub fn len(&self) -> usize {
        self.ranges.iter().map(Range::len).product()
    }

    /// Whether the box has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// These elements of `array`, to be sent. The array must have exactly the shape's number of elements.
    pub fn of<'a>(&'a self, array: &'a [T]) -> Result<View<'a, T>> {
        self.check_array(array, "Subarray::of")?;
        Ok(View { subarray: self, array: array.as_ptr() })
    }

    /// These elements of `array`, to be received into. The array must have exactly the shape's number of elements.
    pub fn of_mut<'a>(&'a self, array: &'a mut [T]) -> Result<ViewMut<'a, T>> {
        self.check_array(array, "Subarray::of_mut")?;
        Ok(ViewMut { subarray: self, array: array.as_mut_ptr() })
    }

    /// Views of one array, so that some of its boxes are sent while others are received into.
    ///
    /// A box that is `written` must have the same shape as the others, and overlap none of them.
    #[expect(clippy::type_complexity, reason = "an alias would only hide the two arrays")]
    pub fn split<'a, const R: usize, const W: usize>(
        array: &'a mut [T],
        read: [&'a Self; R],
        written: [&'a Self; W],
    ) -> Result<([View<'a, T>; R], [ViewMut<'a, T>; W])> {
        let call = "Subarray::split";
        for subarray in read.iter().chain(&written) {
            subarray.check_array(array, call)?;
        }
        for (nth, one) in written.iter().enumerate() {
            for other in read.iter().chain(&written[..nth]) {
                if one.shape != other.shape {
                    let cause = format!("the shapes {:?} and {:?} differ", one.shape, other.shape);
                    return Err(Error::invalid(call, cause));
                } else if one.ranges.iter().zip(&other.ranges).all(|(a, b)| a.start.max(b.start) < a.end.min(b.end)) {
                    let cause = format!("{:?} is written, but overlaps {:?}", one.ranges, other.ranges);
                    return Err(Error::invalid(call, cause));
                }
            }
        }
        let array = array.as_mut_ptr();
        Ok((read.map(|subarray| View { subarray, array }), written.map(|subarray| ViewMut { subarray, array })))
    }

    /// The number of elements in the whole array.
    pub(crate) fn array_len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The box as MPI takes it: a count, and a datatype that lasts as long as `self`.
    pub(crate) fn layout(&self) -> (Count, MPI_Datatype) {
        self.datatype.as_ref().map_or((0, datatype::<T>()), |datatype| (1, datatype.0))
    }

    fn check_array(&self, array: &[T], call: &str) -> Result<()> {
        let (given, shape, needed) = (array.len(), &self.shape, self.array_len());
        if given == needed {
            return Ok(());
        }
        Err(Error::invalid(call, format_args!("the array has {given} elements, but the shape {shape:?} has {needed}")))
    }
}

impl<T> fmt::Debug for Subarray<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Subarray").field("shape", &self.shape).field("ranges", &self.ranges).finish()
    }
}

struct Datatype(MPI_Datatype);

// SAFETY: a handle means the same on every thread, and the gate decides which of them may call MPI with it.
unsafe impl Send for Datatype {}
// SAFETY: as above.
unsafe impl Sync for Datatype {}

impl Drop for Datatype {
    fn drop(&mut self) {
        let (call, mut last) = (reason!("MPI_Type_free"), ManuallyDrop::new(Self(self.0)));
        // SAFETY: it is called once, where MPI may be. No view is left, and MPI keeps the type for its own requests.
        let mut free = move || Some(gate::exclusive(|| unsafe { raw::MPI_Type_free(&mut last.0) }));
        match gate::enter(&call) {
            Ok(_pass) => _ = free(),
            // The engine frees it on a thread that the level admits, unless MPI has been finalised.
            Err(_) => drop(engine::submit(call, free)),
        }
    }
}

/// The elements of a slice that a [`Subarray`] selects, as a buffer to send.
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T> {
    pub(crate) subarray: &'a Subarray<T>,
    /// Not a reference, since other elements of the array may be written meanwhile.
    array: *const T,
}

/// The elements of a slice that a [`Subarray`] selects, as a buffer to receive into.
#[derive(Debug)]
pub struct ViewMut<'a, T> {
    pub(crate) subarray: &'a Subarray<T>,
    /// Not a reference, since other elements of the array may be in use meanwhile.
    array: *mut T,
}

macro_rules! views {
    ($($view:ident),*) => {$(
        // SAFETY: it stands for a borrow of the elements, which are `Send` and `Sync`.
        unsafe impl<T: Element> Send for $view<'_, T> {}
        // SAFETY: as above.
        unsafe impl<T: Element> Sync for $view<'_, T> {}

        // SAFETY: the datatype selects elements of the array, whose length was checked against the shape.
        unsafe impl<'a, T: Element> AsDatatype for $view<'a, T> {
            type Out = DatatypeRef<'a>;

            fn as_datatype(&self) -> Self::Out {
                // SAFETY: it is committed, and its subarray is borrowed for as long.
                unsafe { DatatypeRef::from_raw(self.subarray.layout().1) }
            }
        }

        // SAFETY: the count is the one that goes with the datatype.
        unsafe impl<T: Element> Collection for $view<'_, T> {
            fn count(&self) -> Count {
                self.subarray.layout().0
            }
        }

        // SAFETY: the datatype's offsets are from the start of the array.
        unsafe impl<T: Element> Pointer for $view<'_, T> {
            fn pointer(&self) -> *const c_void {
                self.array as *const c_void
            }
        }

        // SAFETY: no other view can write these elements while this one lasts.
        unsafe impl<T: Element> Buffer for $view<'_, T> {}
    )*};
}

views!(View, ViewMut);

// SAFETY: it is the same address, and came from a mutable borrow.
unsafe impl<T: Element> PointerMut for ViewMut<'_, T> {
    fn pointer_mut(&mut self) -> *mut c_void {
        self.array.cast()
    }
}

// SAFETY: no other view has these elements, and any bits are a valid element.
unsafe impl<T: Element> BufferMut for ViewMut<'_, T> {}
