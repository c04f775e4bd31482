//! `MPI_Sendrecv` and `MPI_Sendrecv_replace`, as two requests each. MPICH's `MPI_Isendrecv` gives a wrong status.
#![allow(clippy::too_many_arguments, reason = "they are MPI's")]

use std::ffi::{c_int, c_void};

use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Status};
use roving_mpi::engine::Trial;
use roving_mpi::engine::matching::{Envelope, Place};
use roving_mpi::reason::Reason;
use roving_mpi::{raw, reason, stock};

use crate::messages::{make_way, receive};
use crate::method::{at_once, is_refused, offloaded, outgoing, send};
use crate::waits::Stock;

/// One of the two messages.
#[derive(Clone, Copy)]
struct Half {
    buffer: *mut c_void,
    count: c_int,
    datatype: MPI_Datatype,
    peer: c_int,
    tag: c_int,
}

pub unsafe fn sendrecv(
    call: &Reason,
    stock: impl Stock,
    data: *mut c_void,
    send_count: impl TryInto<c_int>,
    send_type: MPI_Datatype,
    destination: c_int,
    send_tag: c_int,
    buffer: *mut c_void,
    count: impl TryInto<c_int>,
    datatype: MPI_Datatype,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the halves are the caller's arguments.
    unsafe {
        let (Ok(send_count), Ok(count)) = (send_count.try_into(), count.try_into()) else {
            return whole(call, stock, source, tag, comm);
        };
        let out = Half { buffer: data, count: send_count, datatype: send_type, peer: destination, tag: send_tag };
        let back = Half { buffer, count, datatype, peer: source, tag };
        out.refusal(comm, status, stock).unwrap_or_else(|| exchange(call, out, back, comm, status))
    }
}

pub unsafe fn sendrecv_replace(
    call: &Reason,
    stock: impl Stock,
    buffer: *mut c_void,
    count: impl TryInto<c_int>,
    datatype: MPI_Datatype,
    destination: c_int,
    send_tag: c_int,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the halves are the caller's arguments, but for the copy, which outlives the exchange.
    unsafe {
        let Ok(count) = count.try_into() else { return whole(call, stock, source, tag, comm) };
        let out = Half { buffer, count, datatype, peer: destination, tag: send_tag };
        if let Some(code) = out.refusal(comm, status, &stock) {
            return code;
        }
        let Some(mut copy) = at_once(|| out.pack(comm)) else { return whole(call, stock, source, tag, comm) };
        let packed =
            Half { buffer: copy.as_mut_ptr().cast(), count: copy.len() as c_int, datatype: raw::PACKED, ..out };
        let code = exchange(call, packed, Half { peer: source, tag, ..out }, comm, status);
        // MPICH writes this field too, in this call alone.
        if raw::is_mpich() && code == 0 && status != raw::status_ignore() {
            (*status).MPI_ERROR = 0;
        }
        code
    }
}

/// Makes an exchange that is too large to be split.
unsafe fn whole(call: &Reason, stock: impl Stock, source: c_int, tag: c_int, comm: MPI_Comm) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe {
        make_way(source, tag, comm);
        offloaded(call, stock)
    }
}

impl Half {
    /// Has MPI refuse it as a send, if it is going to. Nothing can be undone once the receive has started.
    unsafe fn refusal(self, comm: MPI_Comm, status: *mut MPI_Status, stock: impl Stock) -> Option<c_int> {
        if is_refused(status) {
            return Some(at_once(stock));
        }
        let Self { buffer, count, datatype, peer, tag } = self;
        // SAFETY: the request is never started.
        unsafe { Trial::new(|request| stock!(PMPI_Send_init(buffer, count, datatype, peer, tag, comm, request))) }.err()
    }

    /// A copy of a half that has been checked, unless it is too large for MPI's integers or for memory.
    unsafe fn pack(self, comm: MPI_Comm) -> Option<Vec<u8>> {
        let (mut element, mut bound, mut length, mut copy) = (0, 0, 0, Vec::<u8>::new());
        // SAFETY: the copy has room for `bound` bytes, of which MPI writes the first `length`.
        unsafe {
            ffi::PMPI_Type_size(self.datatype, &mut element);
            // The bound may be somewhat more than the data.
            element.checked_mul(self.count).filter(|bytes| (0..c_int::MAX / 2).contains(bytes))?;
            ffi::PMPI_Pack_size(self.count, self.datatype, comm, &mut bound);
            copy.try_reserve_exact(bound as usize + 1).ok()?;
            if bound > 0 {
                // MPICH refuses to pack from `MPI_BOTTOM`, so the data is given by its distance from another address.
                let (origin, mut shifted) = (&raw const bound, ffi::RSMPI_DATATYPE_NULL);
                let (mut data, mut count, mut datatype) = (self.buffer.cast_const(), self.count, self.datatype);
                if data.is_null() {
                    let distance = (origin.addr() as ffi::MPI_Aint).wrapping_neg();
                    ffi::PMPI_Type_create_hindexed(1, &count, &distance, datatype, &mut shifted);
                    ffi::PMPI_Type_commit(&mut shifted);
                    (data, count, datatype) = (origin.cast(), 1, shifted);
                }
                ffi::PMPI_Pack(data, count, datatype, copy.as_mut_ptr().cast(), bound, &mut length, comm);
                if self.buffer.is_null() {
                    ffi::PMPI_Type_free(&mut shifted);
                }
            }
            copy.set_len(length as usize);
        }
        Some(copy)
    }
}

/// `out` must have been checked.
unsafe fn exchange(sending: &Reason, out: Half, back: Half, comm: MPI_Comm, status: *mut MPI_Status) -> c_int {
    let (receiving, mut sent) = (reason!("MPI_Sendrecv from", back.peer, back.tag, comm), 0);
    // SAFETY: each half that starts is finished before this returns.
    let received = unsafe {
        let start = |request| stock!(PMPI_Isend(out.buffer, out.count, out.datatype, out.peer, out.tag, comm, request));
        let meanwhile = || {
            let outgoing = outgoing(out.count, out.datatype, out.peer, comm, false);
            sent = send(sending, outgoing, Some(comm), raw::status_ignore(), start);
            sent == 0
        };
        let wanted = Envelope { source: back.peer, tag: back.tag };
        receive(&receiving, Place(back.buffer, back.count, back.datatype), wanted, comm, status, meanwhile)
    };
    if sent != 0 { sent } else { received }
}
