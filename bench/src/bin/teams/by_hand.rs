//! The same workloads on MPI's C functions alone, at the same thread level.
#![allow(unsafe_code)]

use std::ptr;
use std::time::{Duration, Instant};

use roving_mpi::Rank;
use roving_mpi::rsmpi::ffi::{self, RSMPI_COMM_WORLD as WORLD, RSMPI_DOUBLE as DOUBLE};

pub fn put(rank: Rank, is_shared: bool, flushes_all: bool) -> f64 {
    let allocate = if is_shared { ffi::MPI_Win_allocate_shared } else { ffi::MPI_Win_allocate };
    // SAFETY: MPI is initialised, each value outlives the flush after its operation, and the window has room for it.
    unsafe {
        let (mut window, mut memory, mut sample) = (ffi::RSMPI_WIN_NULL, ptr::null_mut::<f64>(), 0.0);
        assert_eq!(allocate(64, 1, ffi::RSMPI_INFO_NULL, WORLD, (&raw mut memory).cast(), &mut window), 0);
        ffi::MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as i32, window);
        if rank == 0 {
            let (last, mut found);
            (sample, last) = crate::repeat(|number| {
                let value = number as f64;
                ffi::MPI_Put((&raw const value).cast(), 1, DOUBLE, 1, 0, 1, DOUBLE, window);
                assert_eq!(if flushes_all { ffi::MPI_Win_flush_all(window) } else { ffi::MPI_Win_flush(1, window) }, 0);
            });
            found = 0.0;
            ffi::MPI_Get((&raw mut found).cast(), 1, DOUBLE, 1, 0, 1, DOUBLE, window);
            ffi::MPI_Win_flush(1, window);
            assert_eq!(found, last as f64);
        }
        ffi::MPI_Barrier(WORLD);
        ffi::MPI_Win_unlock_all(window);
        ffi::MPI_Win_free(&mut window);
        sample
    }
}

/// Freeing is not timed.
pub fn split(rank: Rank) -> f64 {
    const SPLITS: u32 = 2000;

    let mut spent = Duration::ZERO;
    for _ in 0..SPLITS {
        // SAFETY: MPI is initialised, and the new communicator is ours to free.
        unsafe {
            let (mut comm, mut new_rank, began) = (ffi::RSMPI_COMM_NULL, 0, Instant::now());
            assert_eq!(ffi::MPI_Comm_split(WORLD, 0, -rank, &mut comm), 0);
            spent += began.elapsed();
            ffi::MPI_Comm_rank(comm, &mut new_rank);
            assert_eq!(new_rank, 1 - rank);
            ffi::MPI_Comm_free(&mut comm);
        }
    }
    spent.as_nanos() as f64 / f64::from(SPLITS)
}
