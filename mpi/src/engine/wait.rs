//! The blocking waits for a request and for a condition.
#![allow(unsafe_code)]

use std::mem::transmute;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

use mpi::ffi::{MPI_Request, MPI_Status};
use roving::diagnosis::RequestSpan;
use roving_pthread::shim::has_passed;
use roving_sync::WaitSync;

use super::lane::{Condition, Lane};
use super::line::{Completion, Task};
use super::{Lock, deliver};
use crate::reason::Reason;
use crate::{gate, raw};

/// Waits until `test` gives a value. Only the caller waits, and `test` is not called again after that.
///
/// `test` should be brief, and should make an MPI call, inside [`gate::exclusive`], since nothing else drives MPI's
/// progress. Among thousands it may go untested for a few milliseconds, so it should stay true. A panic in it may
/// abort the process.
///
/// # Safety
///
/// `test` may be called by another ULT, or on another OS thread that the level admits, as though it and its result
/// were `Send`. MPI must stay initialised until this returns, as a pass from the gate ensures.
#[inline(always)]
pub unsafe fn wait_until<T>(reason: &Reason, mut test: impl FnMut() -> Option<T>) -> T {
    let (_traced, lane, mut result) = (RequestSpan::begin(reason), Lane::current(), test());
    // SAFETY: the caller vouches for it.
    unsafe {
        match result {
            Some(_) => lane.share_worker(reason),
            None => lane.wait_until(reason, &mut || {
                result = test();
                result.is_some()
            }),
        }
    }
    result.expect("a wait ends only when its condition holds")
}

/// Like [`wait_until`], but it gives up at the deadline, if there is one.
pub(crate) unsafe fn wait_until_by<T>(
    reason: &Reason,
    deadline: Option<Instant>,
    mut test: impl FnMut() -> Option<T>,
) -> Option<T> {
    // SAFETY: the caller vouches for it. The condition is taken back before this returns, and a wait does not unwind.
    unsafe {
        let Some(deadline) = deadline else { return Some(wait_until(reason, test)) };
        deliver();
        let mut result = test();
        if result.is_none() && !has_passed(Some(deadline)) {
            let mut condition = || {
                result = test();
                result.is_some()
            };
            let condition = transmute::<Condition<'_>, NonNull<dyn FnMut() -> bool>>(&mut condition);
            let loan = Arc::new(Loan { condition: Lock::new(Some(Lent(condition))), sync: WaitSync::new(1) });
            let lane = Lane::current();
            lane.add(Box::new(loan.clone()));
            lane.wait_for_sync(reason, &loan.sync, deadline);
            loan.condition.lock().take();
        }
        result
    }
}

/// A condition in a line, which its waiter can take back.
struct Loan {
    condition: Lock<Option<Lent>>,
    sync: WaitSync,
}

struct Lent(NonNull<dyn FnMut() -> bool>);

// SAFETY: its waiter vouches that it may be called on another thread.
unsafe impl Send for Lent {}

impl Task for Arc<Loan> {
    fn test(&mut self) -> bool {
        // The turn comes first, since its holder may be waiting for the lock.
        let is_over = gate::exclusive(|| {
            let mut condition = self.condition.lock();
            // SAFETY: it lives until its waiter has taken it back.
            condition.take_if(|Lent(holds)| unsafe { holds.as_mut()() });
            condition.is_none()
        });
        if is_over {
            self.sync.completers().for_each(|completer| completer.complete(0));
        }
        is_over
    }
}

/// Repeats an MPI call until it sets its flag or fails, and returns its code.
///
/// # Safety
///
/// As for [`wait_until`], but the call is made inside [`gate::exclusive`] here.
#[inline(always)]
pub unsafe fn poll(reason: &Reason, mut call: impl FnMut(&mut i32) -> i32) -> i32 {
    // SAFETY: the caller vouches for it.
    unsafe { wait_until(reason, || test_flag(&mut call)) }
}

#[inline(always)]
pub(super) fn test_flag(call: impl FnOnce(&mut i32) -> i32) -> Option<i32> {
    let mut flag = 0;
    let code = gate::exclusive(|| call(&mut flag));
    (flag != 0 || code != 0).then_some(code)
}

/// How a wait for a request has ended.
#[derive(Clone, Copy, Debug)]
pub enum Ended {
    /// The caller's own test has set its flag or failed, with this code.
    Alone(i32),
    /// It was tested together with others.
    Together(Completion),
    /// The chore has returned `true`, and the request is still under way.
    Early,
}

impl Ended {
    /// The request's code. A status that the caller's own test has not written is written here, as `MPI_Test` would.
    ///
    /// # Safety
    ///
    /// `status` must be `MPI_STATUS_IGNORE`, or valid.
    #[inline(always)]
    pub unsafe fn code(self, status: *mut MPI_Status) -> i32 {
        match self {
            Self::Alone(code) => code,
            Self::Together(Completion { status: found, .. }) => {
                // SAFETY: the caller's promise.
                unsafe { raw::write_status(status, found) };
                found.MPI_ERROR
            }
            Self::Early => 0,
        }
    }
}

/// Waits for a request, which `test` tests as `MPI_Test` does. A `chore` is called now and then meanwhile.
///
/// # Safety
///
/// The request must be the caller's alone, who must be allowed to call MPI until this returns. The chore is called as
/// the condition of [`wait_until`] is.
#[inline(always)]
pub unsafe fn wait_for_request(
    reason: &Reason,
    request: *mut MPI_Request,
    mut test: impl FnMut(*mut MPI_Request, &mut i32) -> i32,
    chore: Option<Condition<'_>>,
) -> Ended {
    let _traced = RequestSpan::begin(reason);
    // SAFETY: the caller vouches for it.
    unsafe {
        let Some(code) = test_flag(|done| test(request, done)) else {
            return wait_for_pending(reason, request, test, chore);
        };
        Lane::current().share_worker(reason);
        Ended::Alone(code)
    }
}

/// Like [`wait_for_request`], for one that is known to be active, and that is not worth a test yet.
#[inline(always)]
pub(super) unsafe fn wait_for_pending(
    reason: &Reason,
    request: *mut MPI_Request,
    mut test: impl FnMut(*mut MPI_Request, &mut i32) -> i32,
    mut chore: Option<Condition<'_>>,
) -> Ended {
    let mut test = || test_flag(|done| test(request, done));
    loop {
        let (mut code, mut is_early) = (None, false);
        let own_test = || {
            code = test();
            code.is_some()
        };
        let mut chore = chore.as_mut().map(|chore| {
            || {
                is_early = chore();
                is_early
            }
        });
        // SAFETY: the caller vouches for it.
        let completion =
            unsafe { Lane::current().wait_for_request(reason, request, own_test, chore.as_mut().map(|it| it as _)) };
        if let Some(completion) = completion {
            return Ended::Together(completion);
        } else if is_early {
            return Ended::Early;
        } else if let Some(code) = code.or_else(&mut test) {
            return Ended::Alone(code);
        }
    }
}

/// `MPI_Wait`.
///
/// # Safety
///
/// As for [`wait_for_request`] and [`Ended::code`].
#[inline(always)]
pub(crate) unsafe fn wait(reason: &Reason, request: *mut MPI_Request, status: *mut MPI_Status) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        wait_for_request(reason, request, |request, done| raw::MPI_Test(request, done, status), None).code(status)
    }
}
