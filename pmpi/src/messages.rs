//! Receives and probes, which wait in the engine's matching, and the calls that must not overtake them.
#![allow(clippy::too_many_arguments, reason = "they are MPI's")]

use std::ffi::{c_int, c_void};
use std::slice;

use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Message, MPI_Request, MPI_Status};
use roving_mpi::engine::Trial;
use roving_mpi::engine::matching::{self, Answer, Envelope, Place, Receiver, Want};
use roving_mpi::reason::{self, Reason, WaitClass};
use roving_mpi::{engine, raw, stock};

use crate::method::{at_once, finish, is_refused, offloaded, spun, twin};
use crate::requests::origin;
use crate::waits::Stock;

#[inline(always)]
pub unsafe fn recv(
    call: &Reason,
    stock: impl Stock,
    buffer: *mut c_void,
    count: impl TryInto<c_int>,
    datatype: MPI_Datatype,
    source: c_int,
    tag: c_int,
    comm: Option<MPI_Comm>,
    status: *mut MPI_Status,
    start: impl FnOnce(*mut MPI_Request) -> c_int,
) -> c_int {
    let Some(comm) = comm.filter(|_| source != raw::proc_null() && !is_refused(status)) else { return at_once(stock) };
    // SAFETY: these are the caller's arguments.
    unsafe {
        let Ok(count) = count.try_into() else {
            make_way(source, tag, comm);
            return twin(call, Some(comm), status, start);
        };
        receive(call, Place(buffer, count, datatype), Envelope { source, tag }, comm, status, || true)
    }
}

/// Calls `meanwhile` once the receive has begun, unless it is refused. If that returns `false` it is cancelled.
#[inline(always)]
pub unsafe fn receive(
    call: &Reason,
    place: Place,
    wanted: Envelope,
    comm: MPI_Comm,
    status: *mut MPI_Status,
    meanwhile: impl FnOnce() -> bool,
) -> c_int {
    let mut trial = None;
    // SAFETY: these are the caller's arguments, and the request is finished before this returns.
    unsafe {
        if wanted.source == raw::proc_null() {
            // MPICH 4.0 gives a twin that receives from nobody a wrong status.
            return Trial::of_receive(place, wanted, comm).err().unwrap_or_else(|| {
                meanwhile();
                at_once(|| stock!(PMPI_Recv(place.0, place.1, place.2, wanted.source, wanted.tag, comm, status)))
            });
        }
        let check = || {
            trial = Some(Trial::of_receive(place, wanted, comm)?);
            Ok(is_predefined(place.2))
        };
        match engine::receive(call, place, wanted, comm, check, meanwhile) {
            Ok(incoming) => finish(raw::transfer_test(), call, Some(comm), incoming.request, status),
            Err(code) => code,
        }
    }
}

/// The datatype must be valid.
unsafe fn is_predefined(datatype: MPI_Datatype) -> bool {
    let mut combiner = 0;
    // SAFETY: the caller's promise.
    at_once(|| unsafe { ffi::PMPI_Type_get_envelope(datatype, &mut 0, &mut 0, &mut 0, &mut combiner) });
    combiner == raw::COMBINER_NAMED
}

pub unsafe fn probe(
    call: &Reason,
    stock: impl Stock,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe { await_message(call, stock, Envelope { source, tag }, comm, None, status) }
}

pub unsafe fn mprobe(
    call: &Reason,
    stock: impl Stock,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    message: *mut MPI_Message,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe {
        let Some(message) = message.as_mut() else { return at_once(stock) };
        await_message(call, stock, Envelope { source, tag }, comm, Some(message), status)
    }
}

unsafe fn await_message(
    call: &Reason,
    stock: impl Stock,
    wanted: Envelope,
    comm: MPI_Comm,
    message: Option<&mut MPI_Message>,
    status: *mut MPI_Status,
) -> c_int {
    if wanted.source == raw::proc_null() || is_refused(status) || matching::is_inside_round(comm) {
        return at_once(stock);
    }
    let _traced = roving::diagnosis::RequestSpan::begin(call);
    let receiver = Receiver::new(comm, wanted, if message.is_some() { Want::Message } else { Want::Status });
    // SAFETY: MPI has accepted the arguments before the receiver is queued, and it is waited for.
    unsafe {
        let _trial = match Trial::of_receive(Place::nothing(), wanted, comm) {
            Ok(trial) => trial,
            Err(code) => return code,
        };
        engine::before_probe(call);
        receiver.queue();
        match (receiver.wait(call), message) {
            (Answer::Seen(found), _) => report(status, found),
            (Answer::Claimed(claimed, found), Some(message)) => {
                *message = claimed;
                raw::write_status(status, found);
            }
            (Answer::Failed(code), _) => return code,
            _ => return ffi::MPI_ERR_INTERN as c_int,
        }
    }
    0
}

/// Gives the status of a message that stays where it is. For these calls alone, MPICH 4 writes `MPI_ERROR` too.
unsafe fn report(status: *mut MPI_Status, found: MPI_Status) {
    // SAFETY: it is the caller's argument.
    unsafe {
        if raw::is_before_mpich_5() && status != raw::status_ignore() {
            *status = found
        } else {
            raw::write_status(status, found)
        }
    }
}

#[inline]
pub unsafe fn iprobe(
    call: &Reason,
    stock: impl Stock,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    flag: *mut c_int,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe {
        engine::before_probe(call);
        spun(call, || look(stock, Envelope { source, tag }, comm, flag, None, status), flag)
    }
}

#[inline]
pub unsafe fn improbe(
    call: &Reason,
    stock: impl Stock,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    flag: *mut c_int,
    message: *mut MPI_Message,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe { spun(call, || look(stock, Envelope { source, tag }, comm, flag, Some(message), status), flag) }
}

/// A probe that passes over the messages which earlier receives are waiting for.
#[inline]
unsafe fn look(
    stock: impl Stock,
    wanted: Envelope,
    comm: MPI_Comm,
    flag: *mut c_int,
    message: Option<*mut MPI_Message>,
    status: *mut MPI_Status,
) -> c_int {
    if !matching::has_receivers() || flag.is_null() || message.is_some_and(<*mut _>::is_null) || is_refused(status) {
        return stock();
    }
    // SAFETY: these are the caller's arguments, and none is null that may not be.
    unsafe {
        match matching::probe(comm, wanted, message.map(|message| &mut *message)) {
            Ok(found) => {
                *flag = found.is_some().into();
                if let Some(found) = found {
                    if message.is_some() { raw::write_status(status, found) } else { report(status, found) }
                }
                0
            }
            Err(code) => code,
        }
    }
}

/// Call this before a receive is posted.
#[inline]
pub unsafe fn make_way(source: c_int, tag: c_int, comm: MPI_Comm) {
    // SAFETY: the level admits the caller.
    unsafe { matching::make_way(comm, Envelope { source, tag }) };
}

#[inline]
pub unsafe fn start(call: &Reason, stock: impl Stock, request: *mut MPI_Request) -> c_int {
    // SAFETY: it is an array of one.
    unsafe { startall(call, stock, 1, request) }
}

#[inline]
pub unsafe fn startall(_: &Reason, stock: impl Stock, count: c_int, requests: *mut MPI_Request) -> c_int {
    roving::diagnosis::note_progress();
    if matching::has_receivers() && !requests.is_null() {
        // SAFETY: the array has that length, and the level admits the caller.
        unsafe {
            for request in slice::from_raw_parts(requests, count.try_into().unwrap_or(0)) {
                match origin(1, request) {
                    Some(origin) if origin.kind.class == WaitClass::Receive => {
                        let (source, tag, comm) = reason::parts(origin.details);
                        make_way(source, tag, comm);
                    }
                    Some(_) => {}
                    None => matching::post_all(),
                }
            }
        }
    }
    at_once(stock)
}

pub unsafe fn cancel(_: &Reason, stock: impl Stock, _: *mut MPI_Request) -> c_int {
    engine::without_service_thread(stock)
}

pub unsafe fn comm_set_info(call: &Reason, stock: impl Stock, comm: MPI_Comm, _: ffi::MPI_Info) -> c_int {
    // SAFETY: the level admits the caller. A receive that begins during the call may read the old hints.
    unsafe {
        matching::forget(comm);
        let code = offloaded(call, stock);
        matching::forget(comm);
        code
    }
}

/// Call this before a communicator is freed.
pub unsafe fn forget(comm: Option<MPI_Comm>) {
    if let Some(comm) = comm {
        // SAFETY: the level admits the caller.
        unsafe { matching::forget(comm) };
    }
}
