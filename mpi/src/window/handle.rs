//! MPI's window, and the calls on it that can block.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;

use mpi::Rank;
use mpi::ffi::{self, MPI_Aint, MPI_Win};
use mpi::raw::AsRaw;

use crate::reason::Reason;
use crate::{Comm, Error, Result, gate, offload, raw};

/// A window that is locked for all ranks throughout its life. Displacements in it are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    pub raw: MPI_Win,
    /// This rank's memory.
    pub own: *mut u8,
    /// The length of each rank's memory.
    bytes: usize,
    /// In a shared window, rank 0's memory, which the others' follows.
    shared: Option<*mut u8>,
}

// SAFETY: a handle means the same on every thread, and the memory is accessed only by MPI or atomically.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    /// Makes a window of zeros. It is collective, and peers must wait for a barrier before they use ours.
    pub fn allocate(comm: &Comm, bytes: usize, is_shared: bool, call: &Reason) -> Result<Self> {
        let _pass = gate::enter(call)?;
        let allocate = if is_shared { raw::MPI_Win_allocate_shared } else { raw::MPI_Win_allocate };
        let (mut window, mut own, mut first) = (raw::win_null(), ptr::null_mut::<u8>(), ptr::null_mut::<u8>());
        let place = |pointer: &mut *mut u8| ptr::from_mut(pointer).cast::<c_void>();
        // SAFETY: the calls write only these locals, and then so many bytes of the memory that they gave.
        unsafe {
            blocking(call, || {
                allocate(bytes as MPI_Aint, 1, raw::info_null(), comm.as_raw(), place(&mut own), &mut window)
            })?;
            let checked = |make: &mut dyn FnMut() -> i32| Error::check(gate::exclusive(make), call);
            checked(&mut || raw::MPI_Win_set_errhandler(window, raw::errors_return()))?;
            if is_shared {
                checked(&mut || raw::MPI_Win_shared_query(window, 0, &mut 0, &mut 0, place(&mut first)))?;
            }
            checked(&mut || raw::MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as i32, window))?;
            assert!(own.cast::<u64>().is_aligned(), "MPI gave a window memory that is not aligned");
            blocking(call, || {
                own.write_bytes(0, bytes);
                raw::MPI_Win_sync(window)
            })?;
        }
        Ok(Self { raw: window, own, bytes, shared: is_shared.then_some(first) })
    }

    /// # Safety
    ///
    /// MPI must be initialised, the level must admit this thread, and no copy of the handle may be used again.
    pub unsafe fn free(mut self, call: &Reason) -> Result<()> {
        // SAFETY: the window is live and locked.
        unsafe {
            let unlocked = blocking(call, || raw::MPI_Win_unlock_all(self.raw));
            unlocked.and(blocking(call, || raw::MPI_Win_free(&mut self.raw)))
        }
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// Whether an operation may wait until its target calls MPI. MPICH's atomics do so even in shared memory.
    #[inline]
    pub fn needs_target(&self) -> bool {
        !self.is_shared() || !raw::is_open_mpi()
    }

    /// Where a rank's memory is, if it can be loaded from and stored to.
    #[inline]
    pub fn memory_of(&self, rank: Rank) -> Option<*mut u8> {
        self.shared.map(|first| first.wrapping_add(rank as usize * self.bytes))
    }

    /// Completes every operation at its target. With `only_stores`, none that MPI made is outstanding.
    ///
    /// # Safety
    ///
    /// The window must not be freed meanwhile, which keeps MPI initialised too.
    #[inline]
    pub unsafe fn flush(&self, only_stores: bool, call: &Reason) -> Result<()> {
        if !gate::admits_caller() {
            gate::enter(call)?;
        }
        // SAFETY: the window is live and locked, and the level admits this thread.
        unsafe {
            let flush = || raw::MPI_Win_flush_all(self.raw);
            if only_stores { Error::check(gate::exclusive(flush), call) } else { self.await_target(call, flush) }
        }
    }

    /// Makes calls that last until an operation has reached its target.
    ///
    /// # Safety
    ///
    /// As for [`blocking`].
    #[inline]
    pub unsafe fn await_target(&self, call: &Reason, calls: impl FnMut() -> i32) -> Result<()> {
        // SAFETY: the caller vouches for it.
        if self.needs_target() { unsafe { blocking(call, calls) } } else { Error::check(gate::exclusive(calls), call) }
    }
}

/// Offloads `calls`.
///
/// # Safety
///
/// They may run on another OS thread, as though they were `Send`. MPI must stay initialised meanwhile.
unsafe fn blocking(call: &Reason, calls: impl FnMut() -> i32) -> Result<()> {
    // SAFETY: the caller vouches for it.
    Error::check(unsafe { offload::run_anyhow(call, calls) }, call)
}
