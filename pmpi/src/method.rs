//! The ways of making a blocking call yield.

use std::ffi::c_int;
use std::sync::Once;

use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status};
use roving::ThreadLevel;
use roving_mpi::engine::Turn;
use roving_mpi::reason::Reason;
use roving_mpi::{engine, gate, offload, raw};
use roving_sync::wait::host::{Host, can_suspend};
use roving_ult::no_suspend;
use roving_ult::raw::has_worker_to_itself;

pub use crate::lifecycle::wants_twins;
use crate::{fail, handlers};

#[inline(always)]
pub fn is_on_worker() -> bool {
    !Host::installed().is_null()
}

/// Makes a ULT's call by `method`, and anybody else's as it stands.
#[inline(always)]
pub fn route(
    stock: impl FnOnce() -> c_int,
    reason: impl FnOnce() -> Reason,
    method: impl FnOnce(&Reason) -> c_int,
) -> c_int {
    if is_ult() { admit(reason, method) } else { stock() }
}

#[inline(always)]
fn is_ult() -> bool {
    can_suspend() && gate::is_open()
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

/// Makes a call that does not block.
///
/// MPI may hold its locks while it calls the program back, so the ULT keeps its thread. An MPI call that such a
/// callback makes then goes straight through.
#[inline(always)]
pub fn at_once<R>(call: impl FnOnce() -> R) -> R {
    gate::exclusive(|| {
        let _ban = no_suspend();
        call()
    })
}

/// Repeats a test until it sets its flag or fails.
///
/// # Safety
///
/// `test` may be called on another OS thread, as though it were `Send`.
#[inline(always)]
pub unsafe fn poll(call: &Reason, test: impl FnMut(&mut c_int) -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { poll_in_turn(call, None, test) }
}

#[inline(always)]
unsafe fn poll_in_turn(call: &Reason, turn: Option<Turn<'_>>, mut test: impl FnMut(&mut c_int) -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        engine::poll(call, turn, |flag| {
            let _ban = no_suspend();
            // MPICH 5 returns zero once an error handler has run, and a refused test leaves its flag as it was.
            *flag = 1;
            test(flag)
        })
    }
}

/// Waits for a request of our own, whose errors belong to `comm`.
#[inline(always)]
pub unsafe fn finish(
    call: &Reason,
    turn: Option<Turn<'_>>,
    comm: Option<MPI_Comm>,
    mut request: MPI_Request,
    status: *mut MPI_Status,
) -> c_int {
    let mut raiser = handlers::Raiser::on(comm);
    // SAFETY: the request is active, and it and the status mean the same on any thread.
    let code = unsafe { poll_in_turn(call, turn, |done| raiser.catch(|| ffi::PMPI_Test(&mut request, done, status))) };
    if code == 0 { code } else { at_once(|| raiser.raise(code)) }
}

/// Whether MPI refuses this status. A twin would hear of that only once it had started.
#[inline]
pub fn is_refused(status: *mut MPI_Status) -> bool {
    status.is_null() && status != raw::status_ignore()
}

/// Among thousands of senders, waits for a turn, which is held until the send is done.
#[inline(always)]
pub unsafe fn pace(
    call: &Reason,
    count: c_int,
    datatype: MPI_Datatype,
    peer: c_int,
    comm: MPI_Comm,
) -> Option<Turn<'static>> {
    // SAFETY: the first is a C constant. A null handle is left for the send itself to refuse.
    unsafe {
        let is_valid = datatype != ffi::RSMPI_DATATYPE_NULL && comm != raw::comm_null();
        is_valid.then(|| engine::pace_send(call, count, datatype, peer, comm))?
    }
}

/// Starts a call's nonblocking twin, and waits for it.
#[inline(always)]
pub unsafe fn twin(
    call: &Reason,
    turn: Option<Turn<'_>>,
    comm: Option<MPI_Comm>,
    status: *mut MPI_Status,
    start: impl FnOnce(*mut MPI_Request) -> c_int,
) -> c_int {
    let mut request = raw::request_null();
    let code = at_once(|| start(&mut request));
    if code == 0 && request != raw::request_null() {
        // SAFETY: the request has been started.
        unsafe { finish(call, turn, comm, request, status) }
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
    if is_ult() {
        // SAFETY: the caller's promise.
        return admit(|| *call, |call| unsafe { twin(call, None, comm, status, start) });
    }
    let (mut request, mut raiser) = (raw::request_null(), handlers::Raiser::on(comm));
    match start(&mut request) {
        0 => {
            // SAFETY: the request has been started.
            let code = raiser.catch(|| unsafe { ffi::PMPI_Wait(&mut request, status) });
            raiser.raise(code)
        }
        refused => refused,
    }
}

/// Makes a test that its caller may be spinning on, and yields if it leaves zero in `found`.
#[inline(always)]
pub unsafe fn spun(call: &Reason, test: impl FnOnce() -> c_int, found: *const c_int) -> c_int {
    let code = at_once(test);
    // SAFETY: a test that succeeds has written it.
    if code == 0 && unsafe { found.as_ref() } == Some(&0) {
        engine::yield_after_miss(call);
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
    let stock = || {
        let _ban = no_suspend();
        stock()
    };
    if gate::level() < ThreadLevel::Multiple && !has_worker_to_itself(call) {
        warn_of_holding(call, format_args!("MPI runs at the thread level `{}`, and not `multiple`", gate::level()));
    }
    // SAFETY: MPI's arguments mean the same on any thread.
    unsafe { offload::run(call, stock) }.unwrap_or_else(|cause| {
        // Failing would leave the other ranks in the call for ever.
        warn_of_holding(call, format_args!("{cause}"));
        offload::in_place(call, stock)
    })
}

#[cold]
fn warn_of_holding(call: &Reason, cause: std::fmt::Arguments<'_>) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| eprintln!("roving: warning: {call} holds up the other ULTs of its worker: {cause}"));
}
