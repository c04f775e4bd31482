//! A communicator that any thread may use.
#![allow(unsafe_code)]

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

use mpi::Rank;
use mpi::ffi::{MPI_Comm, MPI_MAX_OBJECT_NAME};
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;

use crate::engine::matching;
use crate::order::Order;
use crate::receive::Ledger;
use crate::watch::{self, Origin};
use crate::{Error, Result, gate, lending, raw, reason};

/// A communicator, whose blocking calls suspend only their caller.
///
/// Clones are the same communicator, and may be used from any number of ULTs and OS threads at once. As in MPI, each
/// rank must start the collectives of one communicator in the same order, so ULTs that run them side by side each
/// need a [`duplicate`](Self::duplicate).
#[derive(Clone)]
pub struct Comm(Arc<Handle>);

struct Handle {
    raw: MPI_Comm,
    rank: Rank,
    size: Rank,
    ledger: Ledger,
    order: Order,
}

// SAFETY: a handle means the same on every thread, and the gate decides which of them may call MPI with it.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Comm {
    /// Takes over a communicator, frees it in the end unless it is predefined, and makes its errors return.
    ///
    /// # Safety
    ///
    /// The handle must be a valid intracommunicator that nothing else frees.
    pub(crate) unsafe fn from_raw(raw: MPI_Comm) -> Result<Self> {
        /// They can be taken over again and again, and must have one ledger each.
        static PREDEFINED: [OnceLock<Comm>; 2] = [const { OnceLock::new() }; _];

        let call = reason!("MPI_Comm_set_errhandler", raw);
        let _pass = gate::enter(&call)?;
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the caller vouches for the handle.
        let code = gate::exclusive(|| unsafe {
            raw::MPI_Comm_rank(raw, &mut rank);
            raw::MPI_Comm_size(raw, &mut size);
            raw::MPI_Comm_set_errhandler(raw, raw::errors_return())
        });
        Error::check(code, &call)?;
        let new = || Self(Arc::new(Handle { raw, rank, size, ledger: Ledger::default(), order: Order::default() }));
        let predefined = [raw::comm_world(), raw::comm_self()].iter().position(|&each| each == raw);
        Ok(predefined.map_or_else(new, |index| PREDEFINED[index].get_or_init(new).clone()))
    }

    /// Takes over one of rsmpi's communicators. Its errors return from now on, where they used to abort the job.
    pub fn from_rsmpi(comm: SimpleCommunicator) -> Result<Self> {
        // SAFETY: rsmpi's handle is valid while MPI is initialised, which `from_raw` checks, and it will not free it.
        let comm = unsafe { Self::from_raw(ManuallyDrop::new(comm).as_raw()) }?;
        let (raw, mut name, mut length) = (comm.as_raw(), [0_u8; MPI_MAX_OBJECT_NAME as usize], 0);
        if raw != raw::comm_world() && raw != raw::comm_self() {
            let _pass = gate::enter(&reason!("MPI_Comm_get_name", raw))?;
            // SAFETY: we hold a pass, and the name has the length that MPI asks for.
            unsafe {
                Origin::of_group("rsmpi").assign(raw);
                gate::exclusive(|| raw::MPI_Comm_get_name(raw, name.as_mut_ptr().cast(), &mut length));
            }
            // Open MPI makes up such names, from numbers that differ between ranks.
            if !name.starts_with(b"MPI COMM") {
                watch::set_name(raw, &String::from_utf8_lossy(&name[..length as usize]));
            }
        }
        Ok(comm)
    }

    /// Names it, on this rank, for error messages and stall reports. Without a name they say how it was made.
    pub fn set_name(&self, name: &str) {
        watch::set_name(self.as_raw(), name);
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.0.rank
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> Rank {
        self.0.size
    }

    #[inline]
    pub(crate) fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    #[inline]
    pub(crate) fn order(&self) -> &Order {
        &self.0.order
    }
}

// SAFETY: the handle is valid for as long as `self` is, and MPI is initialised.
unsafe impl AsRaw for Comm {
    type Raw = MPI_Comm;

    #[inline]
    fn as_raw(&self) -> MPI_Comm {
        self.0.raw
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Where the call is refused, finalising frees the communicator.
        if let Ok(_pass) = gate::enter(&reason!("MPI_Comm_free", self.raw)) {
            // SAFETY: the handle is ours, and MPI keeps the object for the requests that still use it.
            unsafe {
                matching::forget(self.raw);
                lending::forget(self.raw);
                watch::forget(self.raw);
                gate::exclusive(|| raw::MPI_Comm_free(&mut self.raw));
            }
        }
    }
}
