//! The MPI's own functions, as the interposer reaches them: it defines their `PMPI_*` names too.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Message, MPI_Request, MPI_Status};

/// Calls the MPI's own function of a name that the interposer defines, as in `stock!(PMPI_Barrier(comm))`.
#[doc(hidden)]
#[macro_export]
macro_rules! stock {
    (@inferred $argument:expr) => { _ };
    ($name:ident($($argument:expr),* $(,)?)) => {{
        static NEXT: $crate::raw::Next = $crate::raw::Next::new(concat!(stringify!($name), "\0"));
        let declared = || -> unsafe extern "C" fn($($crate::stock!(@inferred $argument)),*) -> _ {
            $crate::rsmpi::ffi::$name
        };
        NEXT.like(declared)($($argument),*)
    }};
}

/// The definition of a function that the dynamic linker finds after ours.
#[derive(Debug)]
pub struct Next {
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Next {
    /// The name ends with a NUL.
    pub const fn new(name: &'static str) -> Self {
        assert!(matches!(name.as_bytes(), [.., 0]));
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    /// Its address. If there is none, the process ends.
    #[inline(always)]
    pub fn address(&self) -> *mut c_void {
        let address = self.address.load(Relaxed);
        if address.is_null() { self.find() } else { address }
    }

    #[cold]
    fn find(&self) -> *mut c_void {
        // SAFETY: `new` has checked the NUL.
        let address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr().cast()) };
        if address.is_null() {
            let name = self.name.trim_end_matches('\0');
            eprintln!("roving: no library after the interposer defines {name}: start the program with `roving run`");
            std::process::abort();
        }
        self.address.store(address, Relaxed);
        address
    }

    /// The function, with the type of what `_declared` would return.
    ///
    /// # Safety
    ///
    /// That must be a pointer to such a function.
    #[inline(always)]
    pub unsafe fn like<F>(&self, _declared: impl FnOnce() -> F) -> F {
        // SAFETY: the caller's promise.
        unsafe { mem::transmute_copy(&self.address()) }
    }
}

macro_rules! engine_calls {
    ($($plain:ident $profiled:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("`", stringify!($profiled), "`.")]
        #[allow(non_snake_case, clippy::missing_safety_doc, reason = "it is MPI's")]
        #[inline(always)]
        pub unsafe fn $plain($($argument: $type),*) -> c_int {
            // SAFETY: it is the caller's call.
            unsafe { stock!($profiled($($argument),*)) }
        }
    )*};
}

// Those of the engine's calls that the interposer defines. `make test-pmpi` fails if one is missing here.
engine_calls! {
    MPI_Cancel PMPI_Cancel(request: *mut MPI_Request);
    MPI_Grequest_start PMPI_Grequest_start(query: ffi::MPI_Grequest_query_function, free: ffi::MPI_Grequest_free_function,
        cancel: ffi::MPI_Grequest_cancel_function, state: *mut c_void, request: *mut MPI_Request);
    MPI_Improbe PMPI_Improbe(source: c_int, tag: c_int, comm: MPI_Comm, flag: *mut c_int, message: *mut MPI_Message,
        status: *mut MPI_Status);
    MPI_Imrecv PMPI_Imrecv(buffer: *mut c_void, count: c_int, datatype: MPI_Datatype, message: *mut MPI_Message,
        request: *mut MPI_Request);
    MPI_Iprobe PMPI_Iprobe(source: c_int, tag: c_int, comm: MPI_Comm, flag: *mut c_int, status: *mut MPI_Status);
    MPI_Irecv PMPI_Irecv(buffer: *mut c_void, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request);
    MPI_Recv_init PMPI_Recv_init(buffer: *mut c_void, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int,
        comm: MPI_Comm, request: *mut MPI_Request);
    MPI_Request_get_status PMPI_Request_get_status(request: MPI_Request, flag: *mut c_int, status: *mut MPI_Status);
    MPI_Test PMPI_Test(request: *mut MPI_Request, flag: *mut c_int, status: *mut MPI_Status);
    MPI_Testsome PMPI_Testsome(count: c_int, requests: *mut MPI_Request, completed: *mut c_int, indices: *mut c_int,
        statuses: *mut MPI_Status);
    MPI_Wait PMPI_Wait(request: *mut MPI_Request, status: *mut MPI_Status);
}
