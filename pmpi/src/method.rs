//! The ways of making a blocking call yield.

use std::ffi::c_int;
use std::sync::Once;

use mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status};
use roving::ThreadLevel;
use roving_mpi::engine::{Ended, Outgoing};
use roving_mpi::gate::callbacks::{Beneficiary, enclosed};
/// Makes a call that does not block. The ULT keeps its thread, even in an MPI call that a callback makes.
pub use roving_mpi::gate::exclusive as at_once;
use roving_mpi::reason::Reason;
use roving_mpi::{engine, gate, offload, raw, watch};
use roving_sync::wait::host::{Host, can_suspend};
use roving_ult::ext::{Rounding, has_worker_to_itself};

use crate::{fail, handlers, threads};

#[inline(always)]
pub fn is_on_worker() -> bool {
    !Host::installed().is_null()
}

/// For a call that would hold an OS thread all the same.
#[inline(always)]
pub fn is_on_worker_or_watched() -> bool {
    is_on_worker() || watch::is_on()
}

/// The one test that a program which the engine does not serve pays for.
#[inline(always)]
pub fn may_be_served() -> bool {
    threads::are_served() || is_on_worker()
}

/// Makes the call by `method` if the engine serves its caller, and otherwise as it stands.
#[inline(always)]
pub fn route(
    stock: impl FnOnce() -> c_int,
    reason: impl FnOnce() -> Reason,
    method: impl FnOnce(&Reason) -> c_int,
) -> c_int {
    if is_served() { admit(reason, method) } else { enclosed(stock) }
}

/// A caller that holds its worker is served too, since the receives of that worker's ULTs depend on it.
#[inline(always)]
fn is_served() -> bool {
    gate::is_open() && (can_suspend() || (may_be_served() && gate::admits_caller()))
}

#[inline(always)]
fn admit(reason: impl FnOnce() -> Reason, method: impl FnOnce(&Reason) -> c_int) -> c_int {
    let call = reason();
    if !gate::admits_caller() {
        refuse(&call);
    }
    method(&call)
}

/// Even raising an MPI error would be a call from a thread that may not make one.
#[cold]
fn refuse(call: &Reason) -> ! {
    fail(format_args!(
        "{call}: MPI runs at the thread level `{}`, so only ULTs on the OS thread that initialised it may call it; \
         keep them on that execution stream, or set ROVING_THREAD_LEVEL=multiple",
        gate::level()
    ))
}

/// Repeats a test until it sets its flag or fails.
///
/// # Safety
///
/// `test` may be called on another OS thread, as though it were `Send`.
#[inline(always)]
pub unsafe fn poll(call: &Reason, mut test: impl FnMut(&mut c_int) -> c_int) -> c_int {
    let caller = Beneficiary::caller();
    // SAFETY: the caller's promise.
    unsafe { engine::poll(call, |flag| caller.served_by(|| test_once(flag, &mut test))) }
}

/// Makes a test that the engine repeats.
#[inline(always)]
pub fn test_once(flag: &mut c_int, test: impl FnOnce(&mut c_int) -> c_int) -> c_int {
    // MPICH 5 returns zero once an error handler has run, and a refused test leaves its flag as it was.
    *flag = 1;
    test(flag)
}

/// `MPI_Test`, or what does as well for some kind of request.
pub trait Test: FnMut(*mut MPI_Request, &mut c_int, *mut MPI_Status) -> c_int {}
impl<F: FnMut(*mut MPI_Request, &mut c_int, *mut MPI_Status) -> c_int> Test for F {}

/// Has `wait` wait for a request of our own, whose errors belong to `comm`, with the test that it is given.
#[inline(always)]
unsafe fn finish_with(
    mut test: impl Test,
    comm: Option<MPI_Comm>,
    status: *mut MPI_Status,
    wait: impl FnOnce(&mut dyn FnMut(*mut MPI_Request, &mut c_int) -> c_int) -> Result<Ended, c_int>,
) -> c_int {
    // SAFETY: the request is active, and the status is the caller's.
    unsafe {
        let mut test = |request, done: &mut _| test_once(done, |done| test(request, done, status));
        match wait(&mut test) {
            Ok(Ended::Alone(0)) => 0,
            Ok(Ended::Alone(code)) => handlers::after_own_test(comm, code),
            Ok(ended) => raise_if_owed(ended, comm, ended.code(status)),
            Err(refusal) => refusal,
        }
    }
}

/// Waits for a request of our own, whose errors belong to `comm`.
#[inline(always)]
pub unsafe fn finish(
    test: impl Test,
    call: &Reason,
    comm: Option<MPI_Comm>,
    mut request: MPI_Request,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the request is active, and ours alone.
    unsafe { finish_with(test, comm, status, |test| Ok(engine::wait_for_request(call, &mut request, test, None))) }
}

/// Has the right handler hear of `code`, if the request failed among others. Returns what the stock call would.
#[inline]
pub fn raise_if_owed(ended: Ended, comm: Option<MPI_Comm>, code: c_int) -> c_int {
    match ended {
        // SAFETY: the request was started on this communicator.
        Ended::Together(completion) if code != 0 => unsafe { handlers::after_joint_test(completion, comm, code) },
        _ => code,
    }
}

/// Whether MPI refuses this status. A twin would hear of that only once it had started.
#[inline]
pub fn is_refused(status: *mut MPI_Status) -> bool {
    status.is_null() && status != raw::status_ignore()
}

#[inline(always)]
pub fn outgoing(
    count: impl Into<i64>,
    datatype: MPI_Datatype,
    peer: c_int,
    comm: MPI_Comm,
    is_synchronous: bool,
) -> Outgoing {
    Outgoing { count: count.into(), datatype, peer, comm, is_synchronous }
}

/// [`twin`], for a send that may have to wait for its turn.
#[inline(always)]
pub unsafe fn send(
    call: &Reason,
    outgoing: Outgoing,
    comm: Option<MPI_Comm>,
    status: *mut MPI_Status,
    start: impl FnOnce(*mut MPI_Request) -> c_int,
) -> c_int {
    // SAFETY: the request is ours alone.
    unsafe { finish_with(raw::transfer_test(), comm, status, |test| engine::send(call, outgoing, start, test)) }
}

/// Starts a call's nonblocking twin, and waits for it.
#[inline(always)]
pub unsafe fn twin(
    call: &Reason,
    comm: Option<MPI_Comm>,
    status: *mut MPI_Status,
    start: impl FnOnce(*mut MPI_Request) -> c_int,
) -> c_int {
    let mut request = raw::request_null();
    let code = at_once(|| start(&mut request));
    if code == 0 && request != raw::request_null() {
        // SAFETY: the request has been started.
        unsafe {
            finish(|request, done: &mut _, status| raw::MPI_Test(request, done, status), call, comm, request, status)
        }
    } else {
        code
    }
}

/// [`twin`], whoever the caller is: a collective's form must be the same on every rank.
#[inline(never)]
pub unsafe fn any_twin(
    call: &Reason,
    comm: Option<MPI_Comm>,
    status: *mut MPI_Status,
    start: impl FnOnce(*mut MPI_Request) -> c_int,
) -> c_int {
    if is_served() {
        // SAFETY: the caller's promise.
        return admit(|| *call, |call| unsafe { twin(call, comm, status, start) });
    }
    let mut request = raw::request_null();
    let code = enclosed(|| start(&mut request));
    if code != 0 || request == raw::request_null() {
        return code;
    }
    // SAFETY: the request has been started, on this communicator.
    unsafe {
        match enclosed(|| raw::MPI_Wait(&mut request, status)) {
            0 => 0,
            code => handlers::after_own_test(comm, code),
        }
    }
}

/// Makes a test that its caller may be spinning on, and yields if it leaves zero in `found`.
#[inline(always)]
pub unsafe fn spun(call: &Reason, test: impl FnOnce() -> c_int, found: *const c_int) -> c_int {
    let code = at_once(test);
    // SAFETY: a test that succeeds has written it, and the level admits the caller.
    unsafe {
        if code == 0 && found.as_ref() == Some(&0) {
            engine::yield_after_miss(call);
        }
    }
    code
}

/// Makes a call that blocks its OS thread: on a service thread, unless there is no need or no way.
#[inline(always)]
pub unsafe fn offloaded(call: &Reason, stock: impl Fn() -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { offload_or_hold(call, &stock) }
}

unsafe fn offload_or_hold(call: &Reason, stock: &dyn Fn() -> c_int) -> c_int {
    if gate::level() < ThreadLevel::Multiple && can_suspend() && !has_worker_to_itself(call) {
        warn_of_holding(call, format_args!("MPI runs at the thread level `{}`, and not `multiple`", gate::level()));
    }
    let (caller, rounding) = (Beneficiary::caller(), Rounding::current());
    let stock = || {
        let _rounding = rounding.impose();
        caller.served_by(stock)
    };
    // SAFETY: MPI's arguments mean the same on any thread.
    unsafe { offload::run(call, stock) }.unwrap_or_else(|cause| {
        // Failing would leave the other ranks in the call for ever.
        warn_of_holding(call, format_args!("{cause}"));
        // SAFETY: the level admits the caller.
        unsafe { offload::in_place(call, || at_once(stock)) }
    })
}

#[cold]
fn warn_of_holding(call: &Reason, cause: std::fmt::Arguments<'_>) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| eprintln!("roving: warning: {call} holds up the other ULTs of its worker: {cause}"));
}
