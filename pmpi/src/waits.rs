//! The calls that can be polled. Each takes its reason, the stock call, and then MPI's own arguments.

use std::ffi::c_int;
use std::slice;

use mpi::ffi::{self, MPI_Comm, MPI_Message, MPI_Request, MPI_Status, MPI_Win};
use roving_mpi::raw;
use roving_mpi::reason::{Reason, WaitKind, on_comm, with_peer};

use crate::method::{at_once, poll};
use crate::requests::{Shape, origin};

/// The reason for a wait, with what is known of the first of its requests that is not null.
macro_rules! waiting_for {
    ($plain:expr, $name:literal, $count:expr, $requests:expr) => {{
        static WITH_PEER: WaitKind = with_peer($name);
        static ON_COMM: WaitKind = on_comm($name);
        match origin($count, $requests) {
            Some((Shape::WithPeer, details)) => WITH_PEER.with(details),
            Some((Shape::OnComm, details)) => ON_COMM.with(details),
            _ => *$plain,
        }
    }};
}

/// The call as the program made it, to the real MPI.
pub trait Stock: Fn() -> c_int {}
impl<F: Fn() -> c_int> Stock for F {}

#[inline]
pub unsafe fn wait(call: &Reason, _: impl Stock, request: *mut MPI_Request, status: *mut MPI_Status) -> c_int {
    // SAFETY: the test takes the same arguments as the wait, and they mean the same on any thread.
    unsafe { poll(&waiting_for!(call, "MPI_Wait", 1, request), |done| ffi::PMPI_Test(request, done, status)) }
}

pub unsafe fn waitany(
    call: &Reason,
    stock: impl Stock,
    count: c_int,
    requests: *mut MPI_Request,
    index: *mut c_int,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: as in `wait`.
    unsafe {
        let call = waiting_for!(call, "MPI_Waitany, first", count, requests);
        let code = poll(&call, |done| ffi::PMPI_Testany(count, requests, index, done, status));
        // With no active request the stock call returns at once, and unlike MPICH's test it empties the status.
        if code == 0 && index.as_ref() == Some(&raw::undefined()) { at_once(stock) } else { code }
    }
}

pub unsafe fn waitsome(
    call: &Reason,
    _: impl Stock,
    count: c_int,
    requests: *mut MPI_Request,
    completed: *mut c_int,
    indices: *mut c_int,
    statuses: *mut MPI_Status,
) -> c_int {
    // SAFETY: as in `wait`. A call that succeeds has written `completed`.
    unsafe {
        poll(&waiting_for!(call, "MPI_Waitsome, first", count, requests), |done| {
            completed.as_mut().into_iter().for_each(|completed| *completed = raw::undefined());
            let code = ffi::PMPI_Testsome(count, requests, completed, indices, statuses);
            *done = (code == 0 && completed.as_ref() != Some(&0)).into();
            code
        })
    }
}

/// Not a loop on `MPI_Testall`, which after a failure waits longer than `MPI_Waitall`, or reports otherwise.
pub unsafe fn waitall(
    call: &Reason,
    stock: impl Stock,
    count: c_int,
    requests: *mut MPI_Request,
    statuses: *mut MPI_Status,
) -> c_int {
    // SAFETY: it is a C constant.
    let is_ignored = statuses == unsafe { ffi::RSMPI_STATUSES_IGNORE };
    if count <= 0 || requests.is_null() || (statuses.is_null() && !is_ignored) {
        return at_once(stock);
    }
    // SAFETY: both arrays have that length, and are the call's until it returns.
    unsafe {
        let statuses = (!is_ignored).then(|| slice::from_raw_parts_mut(statuses, count as usize));
        let method = if cfg!(mpich) { wait_in_order } else { wait_until_failure };
        method(call, slice::from_raw_parts_mut(requests, count as usize), statuses)
    }
}

/// MPICH's way: it completes the requests in order, and leaves those after the first failure pending.
unsafe fn wait_in_order(call: &Reason, requests: &mut [MPI_Request], mut statuses: Option<&mut [MPI_Status]>) -> c_int {
    let (mut failure, mut unwanted) = (None, raw::empty_status());
    // From version 5 it goes on if there is no status to say so in.
    let stops = statuses.is_some() || cfg!(before_mpich_5);
    for (index, request) in requests.iter_mut().enumerate() {
        let status = statuses.as_mut().map_or(&mut unwanted, |statuses| &mut statuses[index]);
        let is_null = *request == raw::request_null();
        if stops && failure.is_some() && !is_null {
            status.MPI_ERROR = ffi::MPI_ERR_PENDING as c_int;
            continue;
        } else if failure.is_some() || !is_null {
            status.MPI_ERROR = 0;
        }
        // SAFETY: each is an array of one.
        let code = unsafe {
            poll(&waiting_for!(call, "MPI_Waitall", 1, request), |done| ffi::PMPI_Testall(1, request, done, status))
        };
        // Once an error handler has run, the code may be zero.
        if code != 0 || (!is_null && status.MPI_ERROR != 0) {
            failure = failure.or(Some(code));
        }
    }
    failure.unwrap_or(0)
}

/// Open MPI's way: it returns at the first failure, with whatever else has completed by then.
unsafe fn wait_until_failure(
    call: &Reason,
    requests: &mut [MPI_Request],
    mut statuses: Option<&mut [MPI_Status]>,
) -> c_int {
    let (count, array) = (requests.len() as c_int, requests.as_mut_ptr());
    let (mut indices, mut found) = (vec![0; requests.len()], vec![raw::empty_status(); requests.len()]);
    let (mut is_reported, mut code, mut completed) = (vec![false; requests.len()], 0, 0);
    while code == 0 && completed != raw::undefined() {
        completed = 0;
        // SAFETY: the three arrays have that length.
        code = unsafe {
            poll(&waiting_for!(call, "MPI_Waitall, first", count, array), |done| {
                let code = ffi::PMPI_Testsome(count, array, &mut completed, indices.as_mut_ptr(), found.as_mut_ptr());
                *done = (completed != 0).into();
                code
            })
        };
        let Some(statuses) = &mut statuses else { continue };
        for (&index, status) in indices.iter().zip(&found).take(completed.try_into().unwrap_or(0)) {
            (statuses[index as usize], is_reported[index as usize]) = (*status, true);
        }
    }
    let Some(statuses) = statuses.filter(|_| code == 0 || code == ffi::MPI_ERR_IN_STATUS as c_int) else { return code };
    // The rest are null, inactive, or pending after a failure. The first two get the empty status.
    for index in (0..statuses.len()).filter(|&index| !is_reported[index]) {
        let (mut is_over, mut status) = (0, raw::empty_status());
        // SAFETY: MPI has accepted the request, and this call leaves it as it is.
        unsafe {
            at_once(|| ffi::PMPI_Request_get_status(*array.add(index), &mut is_over, &mut status));
            if is_over != 0 && status.MPI_SOURCE == raw::any_source() {
                statuses[index] = status;
                statuses[index].MPI_ERROR = 0;
            } else {
                statuses[index].MPI_ERROR = ffi::MPI_ERR_PENDING as c_int;
            }
        }
    }
    code
}

pub unsafe fn probe(
    call: &Reason,
    _: impl Stock,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: as in `wait`.
    unsafe { poll(call, |found| ffi::PMPI_Iprobe(source, tag, comm, found, status)) }
}

pub unsafe fn mprobe(
    call: &Reason,
    _: impl Stock,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    message: *mut MPI_Message,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: as in `wait`.
    unsafe { poll(call, |found| ffi::PMPI_Improbe(source, tag, comm, found, message, status)) }
}

pub unsafe fn win_wait(call: &Reason, _: impl Stock, window: MPI_Win) -> c_int {
    // SAFETY: as in `wait`.
    unsafe { poll(call, |done| ffi::PMPI_Win_test(window, done)) }
}
