//! A blocking send, through the throttle, and a blocking receive, through the matching.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Request};
use roving::diagnosis::RequestSpan;

use super::lane::Lane;
use super::matching::{Answer, Begun, Envelope, Leave, Place, Receiver, Want};
use super::throttle::{Admission, Peer};
use super::wait::{Ended, test_flag, wait_for_pending};
use crate::reason::{Reason, number};
use crate::{gate, raw};

/// Well below the size at which an MPI starts to wait for the matching receive.
const SMALL_BYTES: i64 = 512;

/// What the throttle needs to know of a send.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "they are MPI's arguments")]
pub struct Outgoing {
    pub count: i64,
    pub datatype: MPI_Datatype,
    pub peer: i32,
    pub comm: MPI_Comm,
    /// Whether it ends only once its receive has begun.
    pub is_synchronous: bool,
}

impl Outgoing {
    unsafe fn peer(self) -> Peer {
        let (mut size, mut rank) = (0, self.peer);
        // SAFETY: the caller may call MPI. A null handle is left for the send itself to refuse.
        gate::exclusive(|| unsafe {
            if !self.is_synchronous && self.datatype != ffi::RSMPI_DATATYPE_NULL && self.comm != raw::comm_null() {
                raw::MPI_Type_size(self.datatype, &mut size);
                raw::MPI_Comm_rank(self.comm, &mut rank);
            }
        });
        // MPICH's send to the same rank does wait for the receive.
        let is_small = rank != self.peer && (0..=SMALL_BYTES).contains(&i64::from(size).saturating_mul(self.count));
        Peer { comm: number(self.comm), rank: self.peer, is_small }
    }
}

/// Makes a blocking send of the nonblocking one that `start` makes. It may first have to wait for its turn.
///
/// A start that fails gives its code as an error.
///
/// # Safety
///
/// As for [`wait_for_request`](super::wait_for_request), which takes the same `test`.
#[inline(always)]
pub unsafe fn send(
    reason: &Reason,
    outgoing: Outgoing,
    start: impl FnOnce(*mut MPI_Request) -> i32,
    mut test: impl FnMut(*mut MPI_Request, &mut i32) -> i32,
) -> Result<Ended, i32> {
    let (_traced, lane, mut request) = (RequestSpan::begin(reason), Lane::current(), raw::request_null());
    let throttle = &lane.throttle;
    // SAFETY: the caller's promise.
    unsafe {
        let admission = if throttle.is_in_use() {
            throttle.admit(reason, outgoing.peer(), lane.may_sleep())
        } else {
            Admission::Free
        };
        let code = gate::exclusive(|| start(&mut request));
        if code != 0 || request == raw::request_null() {
            return Err(code);
        }
        // A test that fails makes Open MPI walk every send that it has had to keep aside.
        if !matches!(admission, Admission::Beyond)
            && let Some(code) = test_flag(|done| test(&mut request, done))
        {
            drop(admission);
            Lane::current().share_worker(reason);
            return Ok(Ended::Alone(code));
        }
        let turn = if let Admission::Turn(turn) = admission { turn } else { throttle.join(outgoing.peer()) };
        let mut widen = || {
            turn.widen_if_still();
            false
        };
        Ok(wait_for_pending(reason, &mut request, test, Some(&mut widen)))
    }
}

/// A receive that MPI has. It is to be kept until the request has been waited for.
#[derive(Debug)]
pub struct Incoming {
    /// Null, if the receive was given up before MPI heard of it.
    pub request: MPI_Request,
    _leave: Option<Leave>,
}

/// Begins a receive, calls `meanwhile`, and waits until MPI has the receive. An error is the code that refused it.
///
/// If the receive is not posted at once, `check` may first be asked to check its arguments as MPI would. It gives
/// the code that refuses them, or else whether the datatype's handle is valid whenever it is given again. If `meanwhile`
/// returns `false`, the receive is cancelled.
///
/// # Safety
///
/// The caller must be allowed to call MPI, and lend the place, until the request is done. The source must not be
/// `MPI_PROC_NULL`, and `meanwhile` must not unwind.
#[inline(always)]
pub unsafe fn receive(
    reason: &Reason,
    mut place: Place,
    wanted: Envelope,
    comm: MPI_Comm,
    check: impl FnOnce() -> Result<bool, i32>,
    meanwhile: impl FnOnce() -> bool,
) -> Result<Incoming, i32> {
    let (buffer, mut request, mut leave) = (place, raw::request_null(), None);
    let receiver = Receiver::new(comm, wanted, Want::Data(NonNull::from(&mut place)));
    // SAFETY: the caller's promise. A receiver that is queued is waited for before it, or the place, is gone.
    unsafe {
        match receiver.begin(buffer) {
            Begun::ToPost(granted) => {
                let code = gate::exclusive(|| buffer.post(wanted, comm, &mut request));
                if request == raw::request_null() {
                    return Err(code);
                }
                leave = Some(granted);
            }
            Begun::Queued => {}
            Begun::Unchecked => {
                receiver.note_accepted(check()?.then_some(buffer.2));
                receiver.queue();
            }
        }
        let goes_on = meanwhile();
        if leave.is_none() {
            if !goes_on {
                receiver.withdraw();
            }
            match receiver.wait(reason) {
                Answer::Matched(started) | Answer::Posted(started) => request = started,
                Answer::Failed(code) => return Err(code),
                _ => {}
            }
        }
        if !goes_on && request != raw::request_null() {
            gate::exclusive(|| raw::MPI_Cancel(&mut request));
        }
    }
    Lane::current().streak.note_receive();
    Ok(Incoming { request, _leave: leave })
}
