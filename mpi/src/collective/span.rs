//! A collective's buffer, and the checks on its shape.

use std::ffi::c_void;

use mpi::ffi::MPI_Datatype;

/// A buffer as MPI takes it.
pub(super) struct Span {
    pub name: &'static str,
    pub at: *mut c_void,
    pub count: i32,
    pub datatype: MPI_Datatype,
}

impl Span {
    /// Empty slices share a small address, which MPI would take for an overlap or for `MPI_IN_PLACE`. So an empty
    /// buffer gets the address of its name.
    #[inline]
    pub fn new(name: &'static str, at: *const c_void, count: i32, datatype: MPI_Datatype) -> Self {
        Self { name, at: if count == 0 { name.as_ptr().cast() } else { at }.cast_mut(), count, datatype }
    }

    /// The length of each of so many equal blocks.
    pub fn block(&self, blocks: i32) -> Result<i32, String> {
        let length = self.count.checked_div(blocks).unwrap_or(0);
        if length * blocks == self.count {
            return Ok(length);
        }
        Err(format!("the {} has {} elements, which do not make {blocks} equal blocks", self.name, self.count))
    }

    /// Like [`block`](Self::block), where `own` is this rank's block.
    pub fn block_for(&self, own: &Span, blocks: i32) -> Result<i32, String> {
        let length = self.block(blocks)?;
        own.matches(self, length).map(|()| length)
    }

    /// Checks that it is as long as so many of `other`'s elements. Different datatypes are for MPI to match.
    pub fn matches(&self, other: &Span, length: i32) -> Result<(), String> {
        if self.count == length || self.datatype != other.datatype {
            return Ok(());
        }
        Err(format!("the {} has {} elements, but the {} calls for {length}", self.name, self.count, other.name))
    }

    pub fn has_type_of(&self, other: &Span) -> Result<(), String> {
        let is_same = self.datatype == other.datatype;
        is_same.then_some(()).ok_or_else(|| "the data and the result have different datatypes".to_owned())
    }

    /// Checks that it is `blocks` times `result`. A reduction takes one count and one datatype for both.
    pub fn reduces_to(&self, result: &Span, blocks: i32) -> Result<(), String> {
        self.has_type_of(result)?;
        let needed = i64::from(result.count) * i64::from(blocks);
        if i64::from(self.count) == needed {
            return Ok(());
        }
        Err(format!("the data has {} elements, but a result of {} needs {needed}", self.count, result.count))
    }
}
