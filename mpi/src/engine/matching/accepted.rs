//! The arguments that MPI is known to accept in a communicator's receives.
//!
//! MPI sees a receiver's arguments only once its message has come, but must refuse bad ones at once. Asking it costs
//! as much as the receive, so what it has accepted is remembered.

use mpi::ffi::MPI_Datatype;

use super::{Envelope, Place};
use crate::raw;

#[derive(Default)]
pub(super) struct Accepted {
    /// It accepts every source and tag from zero up to these.
    source: i32,
    tag: i32,
    datatype: Option<MPI_Datatype>,
}

impl Accepted {
    #[inline]
    pub fn covers(&self, Place(buffer, count, datatype): Place, Envelope { source, tag }: Envelope) -> bool {
        self.datatype == Some(datatype)
            && (count == 0 || count > 0 && !buffer.is_null())
            && ((0..=self.source).contains(&source) || source == raw::any_source())
            && ((0..=self.tag).contains(&tag) || tag == raw::any_tag())
    }

    pub fn widen(&mut self, datatype: Option<MPI_Datatype>, accepted: Envelope) {
        (self.source, self.tag) = (self.source.max(accepted.source), self.tag.max(accepted.tag));
        self.datatype = datatype.or(self.datatype);
    }
}
