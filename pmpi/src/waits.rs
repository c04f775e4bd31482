//! The waits that can be polled. Each takes its reason, the stock call, and then MPI's own arguments.

use std::ffi::c_int;

use mpi::ffi::{MPI_Request, MPI_Status, MPI_Win};
use roving::diagnosis::RequestList;
use roving_mpi::reason::Reason;
use roving_mpi::{engine, raw, stock};

use crate::method::{at_once, poll, raise_if_owed, test_once};
use crate::requests::{comm_of, described, waiting_for};

/// The call as the program made it, to the real MPI.
pub trait Stock: Fn() -> c_int {}
impl<F: Fn() -> c_int> Stock for F {}

#[inline]
pub unsafe fn wait(call: &Reason, _: impl Stock, request: *mut MPI_Request, status: *mut MPI_Status) -> c_int {
    // SAFETY: the test takes the same arguments as the wait, and they mean the same on any thread.
    unsafe {
        let call = waiting_for!(call, "MPI_Wait", 1, request);
        let test = |request, done: &mut _| test_once(done, |done| raw::MPI_Test(request, done, status));
        let ended = engine::wait_for_request(&call, request, test, None);
        raise_if_owed(ended, comm_of(&call), ended.code(status))
    }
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
        let mut list = RequestList::new(true);
        let code = poll(&call, |done| {
            list.offer(|| described(count, requests));
            stock!(PMPI_Testany(count, requests, index, done, status))
        });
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
    let mut list = RequestList::new(true);
    // SAFETY: as in `wait`. A call that succeeds has written `completed`.
    unsafe {
        poll(&waiting_for!(call, "MPI_Waitsome, first", count, requests), |done| {
            list.offer(|| described(count, requests));
            completed.as_mut().into_iter().for_each(|completed| *completed = raw::undefined());
            let code = raw::MPI_Testsome(count, requests, completed, indices, statuses);
            *done = (code == 0 && completed.as_ref() != Some(&0)).into();
            code
        })
    }
}

pub unsafe fn win_wait(call: &Reason, _: impl Stock, window: MPI_Win) -> c_int {
    // SAFETY: as in `wait`, and the engine tests where MPI may be called.
    unsafe {
        poll(call, |done| {
            // The test of Open MPI's shared windows does not, and the peer may be waiting for a receive of ours.
            engine::drive_progress();
            stock!(PMPI_Win_test(window, done))
        })
    }
}
