//! Lends a communicator to rsmpi.
//!
//! rsmpi ignores error codes, and after a failed call goes on with memory that MPI has not written. So while it has a
//! communicator, its errors end the job. Those of other threads' calls on that communicator still return.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::{ManuallyDrop, transmute};
use std::sync::Mutex;

use mpi::ffi::MPI_Comm;
use mpi::raw::{AsRaw, FromRaw};
use mpi::topology::SimpleCommunicator;
use roving_pthread::lock;

use crate::engine::matching::{self, Envelope};
use crate::reason::number;
use crate::{Any, Comm, Error, Result, engine, gate, raw, reason};

/// How many loans each communicator is under that has ever been lent. Others have inherited the handler inside rsmpi.
static LOANS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

thread_local!(static IS_IN_RSMPI: Cell<bool> = const { Cell::new(false) });

impl Comm {
    /// Lends the communicator to rsmpi, whose blocking calls hold up the whole worker.
    ///
    /// rsmpi cannot report an error, so a call that fails on this communicator inside `calls` ends the job, with its cause.
    pub fn with_rsmpi<R>(&self, calls: impl FnOnce(&SimpleCommunicator) -> R) -> Result<R> {
        let (comm, call) = (self.as_raw(), reason!("Comm::with_rsmpi", self.as_raw()));
        let _pass = gate::enter(&call)?;
        // SAFETY: we hold a pass. Its calls could otherwise overtake earlier receives, or keep them from advancing.
        unsafe {
            engine::before_holding(&call);
            matching::make_way(comm, Envelope::new(Any, Any));
        }
        Ok(gate::exclusive(|| {
            // At `serialized`, a neighbour that cannot yield would wait for the turn for ever.
            let _ban = roving::no_suspend();
            // SAFETY: the pass and the turn outlast it.
            let _loan = unsafe { Loan::begin(comm) };
            calls(&ManuallyDrop::new(match comm {
                raw if raw == raw::comm_world() => SimpleCommunicator::world(),
                raw if raw == raw::comm_self() => SimpleCommunicator::self_comm(),
                // SAFETY: it is a valid intracommunicator, not a predefined one, and the wrapper is never dropped.
                raw => unsafe { SimpleCommunicator::from_raw(raw) },
            }))
        }))
    }
}

/// Call this before a communicator is freed.
pub(crate) fn forget(comm: MPI_Comm) {
    lock(&LOANS).remove(&number(comm));
}

struct Loan {
    comm: MPI_Comm,
    was_in_rsmpi: bool,
}

impl Loan {
    /// The caller must be allowed to call MPI until the result is dropped, and stay on its OS thread.
    unsafe fn begin(comm: MPI_Comm) -> Self {
        type Handler = unsafe extern "C" fn(*mut MPI_Comm, *mut i32);
        type Variadic = unsafe extern "C" fn(*mut MPI_Comm, *mut i32, ...);

        let (mut loans, mut handler) = (lock(&LOANS), raw::errors_return());
        *loans.entry(number(comm)).or_default() += 1;
        // SAFETY: the caller's promise. Linux passes a variadic function its first arguments as it does any other's.
        unsafe {
            raw::MPI_Comm_create_errhandler(Some(transmute::<Handler, Variadic>(on_error)), &mut handler);
            raw::MPI_Comm_set_errhandler(comm, handler);
            raw::MPI_Errhandler_free(&mut handler);
        }
        Self { comm, was_in_rsmpi: IS_IN_RSMPI.replace(true) }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        IS_IN_RSMPI.set(self.was_in_rsmpi);
        let mut loans = lock(&LOANS);
        let count = loans.entry(number(self.comm)).and_modify(|count| *count -= 1).or_default();
        if *count == 0 {
            // SAFETY: as in `begin`.
            unsafe { raw::MPI_Comm_set_errhandler(self.comm, raw::errors_return()) };
        }
    }
}

unsafe extern "C" fn on_error(comm: *mut MPI_Comm, code: *mut i32) {
    // SAFETY: MPI passes both.
    let (comm, code) = unsafe { (*comm, *code) };
    // MPICH 5 returns zero once a handler has run, so there no error can be let through.
    let keeps_code = raw::is_open_mpi() || raw::is_before_mpich_5();
    if IS_IN_RSMPI.get() || !keeps_code || !lock(&LOANS).contains_key(&number(comm)) {
        crate::abort(1, Error::from_code(code, &reason!("a call through rsmpi", comm)));
    }
}
