//! `MPI_Waitall`, as a wait for one request after another, which takes linear time.
//!
//! `MPI_Testall` would not do. MPICH's lacks partitioned and persistent collective requests, and after a failure it
//! waits longer than `MPI_Waitall`, or reports otherwise.

use std::cell::RefCell;
use std::ffi::c_int;
use std::iter;
use std::ops::Range;
use std::time::Instant;

use mpi::ffi::{self, MPI_Request, MPI_Status};
use roving::diagnosis::RequestList;
use roving_mpi::engine::{self, Ended};
use roving_mpi::gate::callbacks::Beneficiary;
use roving_mpi::raw;
use roving_mpi::reason::{Reason, WaitClass};
use roving_sync::TimeShare;

use crate::method::{at_once, raise_if_owed, test_once};
use crate::requests::{comm_of, described, origin, waiting_for};
use crate::waits::Stock;

const IN_STATUS: c_int = ffi::MPI_ERR_IN_STATUS as c_int;

/// The call's arrays, which are ours until it returns.
struct All {
    caller: Beneficiary,
    count: usize,
    requests: *mut MPI_Request,
    statuses: Option<*mut MPI_Status>,
    found: RefCell<Found>,
}

#[derive(Default)]
struct Found {
    /// Which requests have ended ahead of their turn. It is empty until one has.
    is_early: Vec<bool>,
    /// For looking ahead, which takes as long as the rest of the array is.
    time_share: TimeShare,
    /// The code to return, once a request has failed. After an error handler has run, MPICH 5's is zero.
    failure: Option<c_int>,
}

pub unsafe fn waitall(
    call: &Reason,
    stock: impl Stock,
    count: c_int,
    requests: *mut MPI_Request,
    statuses: *mut MPI_Status,
) -> c_int {
    // SAFETY: it is a C constant.
    let statuses = Some(statuses).filter(|&statuses| statuses != unsafe { ffi::RSMPI_STATUSES_IGNORE });
    if count <= 0 || requests.is_null() || statuses.is_some_and(<*mut _>::is_null) {
        return at_once(stock);
    }
    let all =
        All { caller: Beneficiary::caller(), count: count as usize, requests, statuses, found: RefCell::default() };
    // From version 5, MPICH goes on after a failure if there is no status to say so in.
    let stops = statuses.is_some() || !raw::is_from_mpich_5();
    let mut next = 0;
    // SAFETY: both arrays have that length.
    unsafe {
        while next < all.count && !(stops && all.found.borrow().failure.is_some()) {
            next += usize::from(all.is_early(next) || all.wait_for(call, next));
        }
        if next < all.count {
            all.leave_pending(next);
        }
    }
    all.found.into_inner().failure.unwrap_or(0)
}

impl All {
    fn is_early(&self, index: usize) -> bool {
        self.found.borrow().is_early.get(index) == Some(&true)
    }

    fn fail(&self, code: c_int) {
        self.found.borrow_mut().failure.get_or_insert(code);
    }

    /// Returns `false` if a later request has failed first.
    #[inline]
    unsafe fn wait_for(&self, call: &Reason, index: usize) -> bool {
        let mut unwanted = raw::empty_status();
        // SAFETY: the index is in range. The chore leaves this request alone, and runs only while we do not.
        unsafe {
            let request = self.requests.add(index);
            let status = self.statuses.map_or(&raw mut unwanted, |statuses| statuses.add(index));
            // MPICH leaves that field of a null request's status as it is.
            if !raw::is_mpich() || *request != raw::request_null() {
                (*status).MPI_ERROR = 0;
            }
            let (call, mut completed) = (waiting_for!(call, "MPI_Waitall", 1, request), 0);
            let test = |request, done: &mut _| {
                test_once(done, |done| {
                    completed = 1;
                    let code = raw::MPI_Testsome(1, request, &mut completed, &mut 0, status);
                    *done = (completed != 0).into();
                    code
                })
            };
            let (mut list, later) = (RequestList::new(false), (self.count - index - 1) as c_int);
            let current = origin(1, request).unwrap_or(call);
            let mut chore = || {
                list.offer(|| iter::once(current).chain(described(later, request.add(1))));
                self.look_ahead(index + 1)
            };
            let chore: Option<&mut dyn FnMut() -> bool> = if index + 1 < self.count { Some(&mut chore) } else { None };
            match engine::wait_for_request(&call, request, test, chore) {
                Ended::Early => return false,
                // It is null or inactive, and this gives it the empty status.
                Ended::Alone(0) if completed == raw::undefined() => _ = at_once(|| raw::MPI_Wait(request, status)),
                Ended::Alone(code) if code != 0 || (*status).MPI_ERROR != 0 => self.fail(code),
                Ended::Alone(_) => {}
                ended => {
                    (*status).MPI_ERROR = ended.code(status);
                    if (*status).MPI_ERROR != 0 {
                        let (comm, code) =
                            if raw::is_mpich() { (None, IN_STATUS) } else { (comm_of(&call), (*status).MPI_ERROR) };
                        self.fail(if raise_if_owed(ended, comm, code) == 0 { 0 } else { IN_STATUS });
                    }
                }
            }
        }
        true
    }

    /// Does for the later requests what the stock call would, and returns whether one has failed.
    ///
    /// Open MPI returns at the first failure, wherever it is. MPICH goes in order, but its file requests move only when
    /// they are tested themselves.
    unsafe fn look_ahead(&self, start: usize) -> bool {
        let (now, had_failed) = (Instant::now(), self.found.borrow().failure.is_some());
        if !self.found.borrow().time_share.is_due(now) {
            return false;
        }
        // SAFETY: the caller's promise.
        unsafe {
            if raw::is_mpich() {
                // Collective ones must end in order, so none is tested behind another that may be under way.
                for index in start - 1..self.count {
                    let request = self.requests.add(index);
                    if *request == raw::request_null() {
                        continue;
                    }
                    let class = origin(1, request).map(|origin| origin.kind.class);
                    if index >= start && class.is_none_or(|class| class == WaitClass::Other) {
                        self.test(index..index + 1);
                    }
                    if class == Some(WaitClass::Other) && !self.is_early(index) {
                        break;
                    }
                }
            } else {
                self.test(start..self.count);
            }
        }
        let mut found = self.found.borrow_mut();
        found.time_share.charge(now);
        !had_failed && found.failure.is_some()
    }

    /// Tests some requests ahead of their turn.
    unsafe fn test(&self, range: Range<usize>) {
        let (mut indices, mut statuses) = (vec![0; range.len()], vec![raw::empty_status(); range.len()]);
        let (count, mut completed) = (range.len() as c_int, 0);
        // SAFETY: the range is within the arrays, and ours are as long as it is.
        unsafe {
            let requests = self.requests.add(range.start);
            let test =
                || raw::MPI_Testsome(count, requests, &mut completed, indices.as_mut_ptr(), statuses.as_mut_ptr());
            let code = at_once(|| self.caller.served_by(test));
            for (&index, &status) in indices.iter().zip(&statuses).take(completed.try_into().unwrap_or(0)) {
                let index = range.start + index as usize;
                let mut found = self.found.borrow_mut();
                found.is_early.resize(self.count, false);
                found.is_early[index] = true;
                found.failure = found.failure.or((status.MPI_ERROR != 0).then_some(code));
                if let Some(statuses) = self.statuses {
                    *statuses.add(index) = status;
                }
            }
            if code != 0 {
                self.fail(code);
            }
        }
    }

    /// Reports the requests that a failure has cut off.
    #[cold]
    unsafe fn leave_pending(&self, start: usize) {
        // SAFETY: the caller's promise. MPI has accepted each request, and getting its status leaves it as it is.
        unsafe {
            // Open MPI reports whatever else has completed by then.
            if !raw::is_mpich() {
                self.test(start..self.count);
            }
            let Some(statuses) = self.statuses else { return };
            for index in (start..self.count).filter(|&index| !self.is_early(index)) {
                let (request, status) = (*self.requests.add(index), &mut *statuses.add(index));
                let (mut is_over, mut found) = (0, raw::empty_status());
                if !raw::is_mpich() {
                    at_once(|| raw::MPI_Request_get_status(request, &mut is_over, &mut found));
                }
                // Open MPI gives the empty status to a request that is null or inactive.
                let is_empty = is_over != 0 && found.MPI_SOURCE == raw::any_source();
                if is_empty {
                    *status = found;
                }
                status.MPI_ERROR =
                    if is_empty || request == raw::request_null() { 0 } else { ffi::MPI_ERR_PENDING as c_int };
            }
        }
    }
}
