//! Every MPI function that this crate calls. With the `pmpi` feature each name stands for its `PMPI_*` twin.
//!
//! Types and constants come from `mpi::ffi`, but no function does: neither do rsmpi's methods that make a call.
#![allow(unsafe_code)]

#[cfg(feature = "pmpi")]
mod stock;
mod vendor;

use std::ffi::c_void;

use mpi::ffi;

#[cfg(feature = "pmpi")]
pub use stock::*;
pub use vendor::*;

const _: () = {
    let (version, subversion, longest_error) = (ffi::MPI_VERSION, ffi::MPI_SUBVERSION, ffi::MPI_MAX_ERROR_STRING);
    include!(concat!(env!("OUT_DIR"), "/same_mpi.rs"));
};

macro_rules! calls {
    ($($plain:ident $profiled:ident;)*) => {
        #[cfg(not(feature = "pmpi"))]
        pub use ffi::{$($plain),*};
        #[cfg(feature = "pmpi")]
        pub use ffi::{$($profiled as $plain),*};
    };
}

#[cfg(not(feature = "pmpi"))]
pub use ffi::{
    MPI_Cancel, MPI_Grequest_start, MPI_Improbe, MPI_Imrecv, MPI_Iprobe, MPI_Irecv, MPI_Recv_init,
    MPI_Request_get_status, MPI_Test, MPI_Testsome, MPI_Wait,
};

calls! {
    MPI_Abort PMPI_Abort;
    MPI_Cart_create PMPI_Cart_create;
    MPI_Cart_get PMPI_Cart_get;
    MPI_Cartdim_get PMPI_Cartdim_get;
    MPI_Comm_create_errhandler PMPI_Comm_create_errhandler;
    MPI_Comm_create_group PMPI_Comm_create_group;
    MPI_Comm_dup PMPI_Comm_dup;
    MPI_Comm_free PMPI_Comm_free;
    MPI_Comm_get_attr PMPI_Comm_get_attr;
    MPI_Comm_get_info PMPI_Comm_get_info;
    MPI_Comm_get_name PMPI_Comm_get_name;
    MPI_Comm_get_parent PMPI_Comm_get_parent;
    MPI_Comm_group PMPI_Comm_group;
    MPI_Comm_idup PMPI_Comm_idup;
    MPI_Comm_rank PMPI_Comm_rank;
    MPI_Comm_remote_group PMPI_Comm_remote_group;
    MPI_Comm_remote_size PMPI_Comm_remote_size;
    MPI_Comm_set_errhandler PMPI_Comm_set_errhandler;
    MPI_Comm_size PMPI_Comm_size;
    MPI_Comm_split PMPI_Comm_split;
    MPI_Comm_split_type PMPI_Comm_split_type;
    MPI_Comm_test_inter PMPI_Comm_test_inter;
    MPI_Compare_and_swap PMPI_Compare_and_swap;
    MPI_Dist_graph_create_adjacent PMPI_Dist_graph_create_adjacent;
    MPI_Dist_graph_neighbors_count PMPI_Dist_graph_neighbors_count;
    MPI_Errhandler_free PMPI_Errhandler_free;
    MPI_Error_class PMPI_Error_class;
    MPI_Error_string PMPI_Error_string;
    MPI_File_close PMPI_File_close;
    MPI_File_get_size PMPI_File_get_size;
    MPI_File_open PMPI_File_open;
    MPI_File_read_at PMPI_File_read_at;
    MPI_File_read_at_all PMPI_File_read_at_all;
    MPI_File_set_size PMPI_File_set_size;
    MPI_File_set_view PMPI_File_set_view;
    MPI_File_sync PMPI_File_sync;
    MPI_File_write_at PMPI_File_write_at;
    MPI_File_write_at_all PMPI_File_write_at_all;
    MPI_Finalize PMPI_Finalize;
    MPI_Get_count PMPI_Get_count;
    MPI_Get_library_version PMPI_Get_library_version;
    MPI_Grequest_complete PMPI_Grequest_complete;
    MPI_Group_free PMPI_Group_free;
    MPI_Group_incl PMPI_Group_incl;
    MPI_Group_size PMPI_Group_size;
    MPI_Group_translate_ranks PMPI_Group_translate_ranks;
    MPI_Iallgather PMPI_Iallgather;
    MPI_Iallgatherv PMPI_Iallgatherv;
    MPI_Iallreduce PMPI_Iallreduce;
    MPI_Ialltoall PMPI_Ialltoall;
    MPI_Ialltoallv PMPI_Ialltoallv;
    MPI_Ibarrier PMPI_Ibarrier;
    MPI_Ibcast PMPI_Ibcast;
    MPI_Iexscan PMPI_Iexscan;
    MPI_Igather PMPI_Igather;
    MPI_Igatherv PMPI_Igatherv;
    MPI_Ineighbor_allgather PMPI_Ineighbor_allgather;
    MPI_Ineighbor_allgatherv PMPI_Ineighbor_allgatherv;
    MPI_Ineighbor_alltoall PMPI_Ineighbor_alltoall;
    MPI_Ineighbor_alltoallv PMPI_Ineighbor_alltoallv;
    MPI_Info_free PMPI_Info_free;
    MPI_Info_get PMPI_Info_get;
    MPI_Ireduce PMPI_Ireduce;
    MPI_Ireduce_scatter PMPI_Ireduce_scatter;
    MPI_Ireduce_scatter_block PMPI_Ireduce_scatter_block;
    MPI_Is_thread_main PMPI_Is_thread_main;
    MPI_Iscan PMPI_Iscan;
    MPI_Iscatter PMPI_Iscatter;
    MPI_Iscatterv PMPI_Iscatterv;
    MPI_Isend PMPI_Isend;
    MPI_Issend PMPI_Issend;
    MPI_Query_thread PMPI_Query_thread;
    MPI_Raccumulate PMPI_Raccumulate;
    MPI_Request_free PMPI_Request_free;
    MPI_Rget PMPI_Rget;
    MPI_Rget_accumulate PMPI_Rget_accumulate;
    MPI_Rput PMPI_Rput;
    MPI_Send_init PMPI_Send_init;
    MPI_Sendrecv PMPI_Sendrecv;
    MPI_Test_cancelled PMPI_Test_cancelled;
    MPI_Topo_test PMPI_Topo_test;
    MPI_Type_commit PMPI_Type_commit;
    MPI_Type_create_hindexed PMPI_Type_create_hindexed;
    MPI_Type_create_subarray PMPI_Type_create_subarray;
    MPI_Type_free PMPI_Type_free;
    MPI_Type_get_contents PMPI_Type_get_contents;
    MPI_Type_get_envelope PMPI_Type_get_envelope;
    MPI_Type_get_extent PMPI_Type_get_extent;
    MPI_Type_size PMPI_Type_size;
    MPI_Win_allocate PMPI_Win_allocate;
    MPI_Win_allocate_shared PMPI_Win_allocate_shared;
    MPI_Win_flush_all PMPI_Win_flush_all;
    MPI_Win_flush_local PMPI_Win_flush_local;
    MPI_Win_free PMPI_Win_free;
    MPI_Win_lock_all PMPI_Win_lock_all;
    MPI_Win_set_errhandler PMPI_Win_set_errhandler;
    MPI_Win_shared_query PMPI_Win_shared_query;
    MPI_Win_sync PMPI_Win_sync;
    MPI_Win_unlock_all PMPI_Win_unlock_all;
}

// SAFETY: constants.c defines them with these types, and never writes them. The function only compares handles.
unsafe extern "C" {
    /// `MPI_IN_PLACE`.
    #[link_name = "roving_mpi_in_place"]
    pub safe static IN_PLACE: *mut c_void;
    /// `MPI_PACKED`.
    #[link_name = "roving_mpi_packed"]
    pub safe static PACKED: ffi::MPI_Datatype;
    /// `MPI_COMBINER_NAMED`.
    #[link_name = "roving_mpi_combiner_named"]
    pub safe static COMBINER_NAMED: i32;
    /// `MPI_COMBINER_CONTIGUOUS`.
    #[link_name = "roving_mpi_combiner_contiguous"]
    pub safe static COMBINER_CONTIGUOUS: i32;
    /// `MPI_COMBINER_DUP`.
    #[link_name = "roving_mpi_combiner_dup"]
    pub safe static COMBINER_DUP: i32;
    /// `MPI_COMBINER_RESIZED`.
    #[link_name = "roving_mpi_combiner_resized"]
    pub safe static COMBINER_RESIZED: i32;
    /// `MPI_COMBINER_STRUCT`.
    #[link_name = "roving_mpi_combiner_struct"]
    pub safe static COMBINER_STRUCT: i32;
    /// `MPI_TAG_UB`.
    #[link_name = "roving_mpi_tag_ub"]
    pub safe static TAG_UB: i32;
    /// `MPI_NO_OP`.
    #[link_name = "roving_mpi_no_op"]
    pub safe static NO_OP: ffi::MPI_Op;
    /// `MPI_REPLACE`.
    #[link_name = "roving_mpi_replace"]
    pub safe static REPLACE: ffi::MPI_Op;
    /// Whether a reduction is known to give one result, however the processor rounds.
    #[link_name = "roving_mpi_is_exact"]
    pub safe fn is_exact(operation: ffi::MPI_Op, datatype: ffi::MPI_Datatype) -> bool;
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
    cart: i32 = RSMPI_CART;
    comm_null: ffi::MPI_Comm = RSMPI_COMM_NULL;
    comm_self: ffi::MPI_Comm = RSMPI_COMM_SELF;
    comm_type_shared: i32 = RSMPI_COMM_TYPE_SHARED;
    comm_world: ffi::MPI_Comm = RSMPI_COMM_WORLD;
    dist_graph: i32 = RSMPI_DIST_GRAPH;
    errors_return: ffi::MPI_Errhandler = RSMPI_ERRORS_RETURN;
    group_null: ffi::MPI_Group = RSMPI_GROUP_NULL;
    info_null: ffi::MPI_Info = RSMPI_INFO_NULL;
    message_null: ffi::MPI_Message = RSMPI_MESSAGE_NULL;
    proc_null: i32 = RSMPI_PROC_NULL;
    request_null: ffi::MPI_Request = RSMPI_REQUEST_NULL;
    status_ignore: *mut ffi::MPI_Status = RSMPI_STATUS_IGNORE;
    thread_funneled: i32 = RSMPI_THREAD_FUNNELED;
    thread_multiple: i32 = RSMPI_THREAD_MULTIPLE;
    thread_serialized: i32 = RSMPI_THREAD_SERIALIZED;
    thread_single: i32 = RSMPI_THREAD_SINGLE;
    undefined: i32 = RSMPI_UNDEFINED;
    win_null: ffi::MPI_Win = RSMPI_WIN_NULL;
}

/// A status for MPI to fill.
#[inline]
pub fn empty_status() -> ffi::MPI_Status {
    // SAFETY: a status holds only integers.
    unsafe { std::mem::zeroed() }
}

/// `MPI_Test`, for one send or receive that is not persistent.
///
/// MPICH 4's reads the network even for one that is done. That piles up messages faster than they are received, in the
/// one queue that every receive and probe then has to walk. So there, the first test asks only for the status.
///
/// # Safety
///
/// The result is to be called as that call is, with the same request each time.
#[inline(always)]
pub unsafe fn transfer_test() -> impl FnMut(*mut ffi::MPI_Request, &mut i32, *mut ffi::MPI_Status) -> i32 {
    let mut asks_for_status = is_before_mpich_5();
    // SAFETY: the caller's promise.
    move |request, done, status| unsafe {
        if !std::mem::take(&mut asks_for_status) || *request == request_null() {
            return MPI_Test(request, done, status);
        }
        *done = 0;
        let code = MPI_Request_get_status(*request, done, status);
        match (*done, code) {
            (0, _) => {}
            (_, 0) => _ = MPI_Wait(request, status_ignore()),
            // A wait would raise the error again.
            _ => _ = MPI_Request_free(request),
        }
        code
    }
}

/// Gives a status to a caller as MPI does, which leaves `MPI_ERROR` as it is.
///
/// # Safety
///
/// `place` must be `MPI_STATUS_IGNORE`, or valid.
#[inline]
pub unsafe fn write_status(place: *mut ffi::MPI_Status, status: ffi::MPI_Status) {
    if place != status_ignore() {
        // SAFETY: the caller's promise.
        unsafe { *place = ffi::MPI_Status { MPI_ERROR: (*place).MPI_ERROR, ..status } };
    }
}
