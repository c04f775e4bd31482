//! Every MPI function that this crate calls. With the `pmpi` feature each name stands for its `PMPI_*` twin.
//!
//! Types and constants come from `mpi::ffi`, but no function does: neither do rsmpi's methods that make a call.
#![allow(unsafe_code)]

use std::ffi::c_void;

use mpi::ffi;

macro_rules! calls {
    ($($plain:ident $profiled:ident;)*) => {
        #[cfg(not(feature = "pmpi"))]
        pub use ffi::{$($plain),*};
        #[cfg(feature = "pmpi")]
        pub use ffi::{$($profiled as $plain),*};
    };
}

calls! {
    MPI_Abort PMPI_Abort;
    MPI_Cancel PMPI_Cancel;
    MPI_Comm_free PMPI_Comm_free;
    MPI_Comm_idup PMPI_Comm_idup;
    MPI_Comm_rank PMPI_Comm_rank;
    MPI_Comm_set_errhandler PMPI_Comm_set_errhandler;
    MPI_Comm_size PMPI_Comm_size;
    MPI_Error_class PMPI_Error_class;
    MPI_Error_string PMPI_Error_string;
    MPI_Finalize PMPI_Finalize;
    MPI_Get_count PMPI_Get_count;
    MPI_Iallreduce PMPI_Iallreduce;
    MPI_Ibarrier PMPI_Ibarrier;
    MPI_Ibcast PMPI_Ibcast;
    MPI_Iexscan PMPI_Iexscan;
    MPI_Improbe PMPI_Improbe;
    MPI_Imrecv PMPI_Imrecv;
    MPI_Init_thread PMPI_Init_thread;
    MPI_Initialized PMPI_Initialized;
    MPI_Iprobe PMPI_Iprobe;
    MPI_Irecv PMPI_Irecv;
    MPI_Ireduce PMPI_Ireduce;
    MPI_Ireduce_scatter_block PMPI_Ireduce_scatter_block;
    MPI_Is_thread_main PMPI_Is_thread_main;
    MPI_Iscan PMPI_Iscan;
    MPI_Isend PMPI_Isend;
    MPI_Issend PMPI_Issend;
    MPI_Query_thread PMPI_Query_thread;
    MPI_Test PMPI_Test;
    MPI_Testall PMPI_Testall;
    MPI_Testany PMPI_Testany;
    MPI_Testsome PMPI_Testsome;
}

// SAFETY: constants.c defines it with this type, and never writes it.
unsafe extern "C" {
    /// `MPI_IN_PLACE`.
    #[link_name = "roving_mpi_in_place"]
    pub safe static IN_PLACE: *mut c_void;
}

/// Gives `mpi-sys`'s constants, which are foreign statics and so unsafe to read, as safe functions.
macro_rules! constants {
    ($($name:ident: $type:ty = $symbol:ident;)*) => {$(
        #[doc = concat!("`", stringify!($symbol), "`.")]
        #[inline]
        pub fn $name() -> $type {
            // SAFETY: it is a C constant.
            unsafe { ffi::$symbol }
        }
    )*};
}

constants! {
    any_source: i32 = RSMPI_ANY_SOURCE;
    any_tag: i32 = RSMPI_ANY_TAG;
    comm_null: ffi::MPI_Comm = RSMPI_COMM_NULL;
    comm_self: ffi::MPI_Comm = RSMPI_COMM_SELF;
    comm_world: ffi::MPI_Comm = RSMPI_COMM_WORLD;
    errors_return: ffi::MPI_Errhandler = RSMPI_ERRORS_RETURN;
    message_null: ffi::MPI_Message = RSMPI_MESSAGE_NULL;
    request_null: ffi::MPI_Request = RSMPI_REQUEST_NULL;
    status_ignore: *mut ffi::MPI_Status = RSMPI_STATUS_IGNORE;
    thread_funneled: i32 = RSMPI_THREAD_FUNNELED;
    thread_multiple: i32 = RSMPI_THREAD_MULTIPLE;
    thread_serialized: i32 = RSMPI_THREAD_SERIALIZED;
    thread_single: i32 = RSMPI_THREAD_SINGLE;
    undefined: i32 = RSMPI_UNDEFINED;
}

/// A status for MPI to fill.
#[inline]
pub fn empty_status() -> ffi::MPI_Status {
    // SAFETY: a status holds only integers.
    unsafe { std::mem::zeroed() }
}
