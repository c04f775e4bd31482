//! Counts some of this process's MPI calls as they begin, by the profiling interface.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use roving_mpi::rsmpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Request};

macro_rules! counters {
    ($($counter:ident: $name:ident $real:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub static $counter: AtomicUsize = AtomicUsize::new(0);

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            $counter.fetch_add(1, Relaxed);
            // SAFETY: the arguments are the caller's, for this very function.
            unsafe { ffi::$real($($argument),*) }
        }
    )*};
}

counters! {
    POSTED: MPI_Irecv PMPI_Irecv(
        to: *mut c_void, count: i32, of: MPI_Datatype, rank: i32, tag: i32, comm: MPI_Comm, request: *mut MPI_Request
    );
    CANCELLED: MPI_Cancel PMPI_Cancel(request: *mut MPI_Request);
    SPLITS: MPI_Comm_split PMPI_Comm_split(comm: MPI_Comm, colour: i32, key: i32, made: *mut MPI_Comm);
}
